"""Making each character of a fixed-width line take as many positions as its sender gave it."""

from collections import defaultdict

import pyarrow as pa
import pyarrow.compute as pc

from eltkit.errors import DataError
from eltkit.project.layout import Layout
from eltkit.readers.cells import bytes_of, composed

# It stands for each further byte of a character. No line that is read has one of its own.
FILLER = "\0"
_ASCII = bytes(range(128))
_FEW = 100
_NEARLY_ALL = 0.8


def aligned(lines: pa.Array, own: pa.Array | None, last: int, layout: Layout, *, accepted: bool) -> pa.Array:
    """Lines that are not all ASCII, ready to be cut. If there is a mask of the feed's `own`, those are gone by."""
    if "bytes" in layout.clean:
        return by_bytes(lines, layout.encoding)
    if (joined := composed(lines)) is lines:
        return lines
    sample = lines.filter(own) if own is not None and own.true_count else lines
    apart, together = _common_length(sample), _common_length(composed(sample))
    if apart == last and together not in (None, last):
        if not layout.compose:
            return lines
        if accepted:
            return joined
        cause = "its separate accents may or may not have positions of their own, and no other line shows which."
        raise DataError(cause, advice="If they do, set compose to N in rules.csv. If not, pad the line with spaces.")
    return lines if _accents_take_places(sample) else joined


def with_accents_aligned(lines: pa.Array) -> pa.Array:
    return lines if _accents_take_places(lines) else composed(lines)


def _accents_take_places(lines: pa.Array) -> bool:
    """A letter and its separate accent take one place, unless the lines only line up when they take two."""
    return bool(_common_length(lines) and not _common_length(composed(lines)))


def _common_length(lines: pa.Array) -> int | None:
    low, high = (bound.as_py() for bound in pc.min_max(pc.utf8_length(lines)).values())
    return int(low) if low is not None and low == high else None


def by_bytes(lines: pa.Array, encoding: str) -> pa.Array:
    """The lines with as many characters as they had bytes. In UTF-16 and the like, no sender counts those."""
    if "a".encode(encoding) != b"a":
        return lines
    by_size = defaultdict[int, str](str)
    for character in set(bytes_of(lines).translate(None, _ASCII).decode()):
        by_size[len(character.encode(encoding, "replace"))] += character
    for size in by_size.keys() - {1}:
        lines = pc.replace_substring_regex(lines, f"[{by_size[size]}]", "\\0" + FILLER * (size - 1))
    return lines


def padded_by_bytes(lines: pa.Array, last: int, layout: Layout) -> pa.Array | None:
    """If nearly all lines have one count of bytes, and characters don't explain that: a mask of those that have it."""
    characters, few = _common_length(lines), lines[:_FEW]
    # A few lines rule out most files.
    if not lines or (characters and characters >= last) or not _usual(pc.utf8_length(by_bytes(few, layout.encoding))):
        return None
    sizes, lengths = pc.utf8_length(by_bytes(lines, layout.encoding)), pc.utf8_length(lines)
    if not (size := _usual(sizes)) or (characters and size != last):
        return None
    by_characters = pc.and_(pc.equal(lengths, size), pc.greater(sizes, size))
    return None if by_characters.true_count else pc.equal(sizes, size)


def _usual(sizes: pa.Array) -> int | None:
    most = pc.mode(sizes)[0].as_py()
    return int(most["mode"]) if most["count"] >= _NEARLY_ALL * len(sizes) else None


def without_filler(column: pa.Array, layout: Layout) -> pa.Array:
    return pc.replace_substring(column, FILLER, "") if "bytes" in layout.clean else column
