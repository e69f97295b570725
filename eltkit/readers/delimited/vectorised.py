"""Splitting a chunk of delimited text all at once, where that is sure to give what `records` would."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from functools import cache, reduce
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from eltkit.project.layout import Quoting
from eltkit.readers.base import counted_from
from eltkit.readers.cells import as_bytes, byte_range, bytes_of, is_text
from eltkit.readers.content import count_lines
from eltkit.readers.delimited.header import TableShape

# Stands in for a delimiter that Arrow can't take.
_STAND_IN = b"\x1f"
_ESCAPED_STAND_INS = (b"\x1c", b"\x1d", b"\x1e")
_MOST_REPEATS = 1000
_SHORT = 1 << 18


class Cells(NamedTuple):
    """A chunk's columns, the line of each record from 0, and the count of its lines."""

    columns: list[pa.Array]
    starts: pa.Array
    lines: int


class IrregularLines(NamedTuple):
    """The lines of a chunk with too many fields or too few, and their numbers. A `ragged` line ends in a value."""

    texts: pa.Array
    lines: pa.Array
    ragged: pa.Array


def whole_records(data: bytes, quoting: Quoting) -> int:
    """The length of the leading lines that leave no quote open, if quotes come in pairs."""
    end, quote = len(data), (quoting.quote or "").encode()
    odd = quote and quote in data and data.count(quote) % 2
    while odd and end:
        previous = data.rfind(b"\n", 0, data.rfind(quote, 0, end)) + 1
        odd, end = (odd + data.count(quote, previous, end)) % 2, previous
    return end


def split_chunk(data: bytes, delimiter: str, quoting: Quoting, width: int) -> Cells | None:
    """None if the chunk needs a closer look. A blank line gives a record of NULLs."""
    mark, quote = delimiter.encode(errors="surrogateescape"), (quoting.quote or "").encode()
    quote = quote if quote in data else b""
    if quoting.escape and quoting.escape.encode() in data:
        return _split_escaped(data, delimiter, quoting, width)
    if swapped := len(mark) > 1 or not is_text(mark):
        # A lone byte may also be part of a letter, so it is sought in the decoded text.
        if _STAND_IN in data or (quote and (not is_text(mark) or delimiter != delimiter.strip())):
            return None
        text = data.decode(errors="surrogateescape").replace(delimiter, _STAND_IN.decode())
        data, mark = text.encode(errors="surrogateescape"), _STAND_IN
    # Arrow drops a byte order mark at the start of whatever it is given.
    if (
        not data
        or data.startswith(b"\xef\xbb\xbf")
        or not is_text(data)
        or (quote and not _well_quoted(data, mark, quote))
    ):
        return None
    try:
        table = csv.read_csv(pa.BufferReader(data), *_options(mark, width, quote, len(data).bit_length()))
    except pa.ArrowInvalid:
        return None
    columns = [column.chunk(0) if column.num_chunks == 1 else column.combine_chunks() for column in table.columns]
    # In a short chunk, to count the lines is quicker than to see whether a value has a line break.
    broken = quote and (len(data) < _SHORT or any(byte_range(column)[0] <= ord("\r") for column in columns))
    lines = count_lines(data) + (not data.endswith((b"\n", b"\r"))) if broken else table.num_rows
    starts = counted_from(0, table.num_rows)
    if lines != table.num_rows:
        breaks = _count(columns, b"\n")
        if b"\r" in data:
            breaks = pc.add(breaks, pc.subtract(_count(columns, b"\r"), _count(columns, b"\r\n")))
        # Quotes that swallow whole records also swallow their delimiters.
        swallowed = pc.greater_equal(_count(columns, mark), max(width - 1, 1))
        if pc.and_(swallowed, pc.greater(breaks, 0)).true_count and _has_full_lines(data, mark, quote, width):
            return None
        starts = pc.add(starts, pc.subtract(pc.cumulative_sum(breaks), breaks))
    if swapped and quote:
        columns = [_restored(column, (delimiter.encode(), mark)) for column in columns]
    return Cells(columns, starts, lines)


def _split_escaped(data: bytes, delimiter: str, quoting: Quoting, width: int) -> Cells | None:
    """Split with a stand-in for each character that is escaped. None unless every record is on a line of its own."""
    marks = [text.encode(errors="surrogateescape") for text in (quoting.escape, quoting.quote, delimiter) if text]
    escape, swaps = marks[0], list(zip(marks, _ESCAPED_STAND_INS, strict=False))
    if not all(map(is_text, marks)) or any(escape in mark for mark in marks[1:]):
        return None
    if any(stand_in in data for _, stand_in in swaps):
        return None
    # The escape's own pairs go first, so that the second of two escapes nothing.
    for mark, stand_in in swaps:
        data = data.replace(escape + mark, stand_in)
    if escape + b"\n" in data or escape + b"\r" in data:
        return None
    cells = split_chunk(data, delimiter, quoting._replace(escape=None), width)
    if not cells or cells.lines != len(cells.starts):
        return None
    return cells._replace(columns=[reduce(_restored, swaps, column) for column in cells.columns])


def _restored(column: pa.Array, swap: tuple[bytes, bytes]) -> pa.Array:
    mark, stand_in = swap
    return pc.replace_substring(column, stand_in, mark) if stand_in in bytes_of(column) else column


def split_together(split: Callable[[bytes], Cells | None], texts: Sequence[bytes]) -> list[Cells] | None:
    """What `split` gives for each text, from one call. None if that fails, or a quote runs from one into the next."""
    texts = [text if text.endswith(b"\n") else text + b"\n" for text in texts]
    if not (whole := split(b"".join(texts))):
        return None
    starts = memoryview(whole.starts.buffers()[1]).cast("q")[: len(whole.starts)]
    parts, row, line = [], 0, 0
    for text in texts:
        if row == len(starts) or starts[row] != line:
            return None
        lines = count_lines(text)
        end = bisect_left(starts, line + lines)
        own_starts = counted_from(0, lines) if end - row == lines else pc.subtract(whole.starts[row:end], line)
        parts.append(Cells([column.slice(row, end - row) for column in whole.columns], own_starts, lines))
        row, line = end, line + lines
    return parts


def separate_irregular(data: bytes, shape: TableShape, quoting: Quoting) -> tuple[bytes, IrregularLines] | None:
    """The chunk with its odd lines left blank, and those lines. None unless each line is a record by itself."""
    mark, quote = shape.delimiter.encode(errors="surrogateescape"), (quoting.quote or "\0").encode()
    if len(mark) > 1 or shape.padded_width > _MOST_REPEATS or not is_text(mark) or not is_text(data):
        return None
    if quoting.escape and quoting.escape.encode() in data:
        return None
    if b"\r" in data and b"\r" in (data := data.replace(b"\r\n", b"\n")):
        return None
    whole = pc.split_pattern(pa.array([data], pa.binary()), b"\n")
    field, delimiter = _field(mark, quote), _byte(mark)

    def have(lines: pa.Array, delimiters: str) -> pa.Array:
        return pc.match_substring_regex(lines, rf"\A{field}(?:{delimiter}{field}){delimiters}\z")

    is_odd = pc.and_not(
        pc.greater(pc.binary_length(whole.values), 0), have(whole.values, f"{{{shape.padded_width - 1}}}")
    )
    odd = whole.values.filter(is_odd)
    if quote in data and have(odd, "*").false_count:
        return None
    ragged = pc.match_substring_regex(pc.binary_slice(odd, -2), rf"[^\W{delimiter}]{_byte(quote)}?\z")
    if shape.width < shape.padded_width:
        ragged = pc.and_not(ragged, have(odd, f"{{{shape.width - 1}}}"))
    kept = pa.ListArray.from_arrays(whole.offsets, pc.if_else(is_odd, b"", whole.values))
    return pc.binary_join(kept, b"\n")[0].as_py(), IrregularLines(
        odd, pc.indices_nonzero(is_odd).cast(pa.int64()), ragged
    )


def _count(columns: list[pa.Array], part: bytes) -> pa.Array:
    holding = [column for column in columns if part in bytes_of(column)]
    counts = (pc.count_substring(column, part).fill_null(0).cast(pa.int64()) for column in holding)
    return reduce(pc.add, counts, pa.repeat(0, len(columns[0])))


def _well_quoted(data: bytes, mark: bytes, quote: bytes) -> bool:
    """Arrow would join `"a"b` to ab, and let an open quote run to the end."""
    if _strictly_quoted(data, mark, quote):
        return True
    field = _field(mark, quote)
    pattern = rf"\A{field}(?:[\r\n{_byte(mark)}]{field})*\z"
    return bool(pc.match_substring_regex(pa.scalar(data, pa.binary()), pattern).as_py())


def _strictly_quoted(data: bytes, mark: bytes, quote: bytes) -> bool:
    """Whether quotes open and close fields by turns. This looks only beside the quotes, which is much quicker."""
    bytes_, edges = as_bytes(data), mark + quote + b"\r\n"
    is_quote = pc.equal(bytes_, pa.scalar(quote[0], pa.uint8()))
    # A doubled quote counts as one that closes and one that opens.
    before = b"\n"[: data.startswith(quote)] + _picked(bytes_[:-1], is_quote[1:])
    after = _picked(bytes_[1:], is_quote[:-1])
    return not (len(before) % 2 or before[::2].translate(None, edges) or after[1::2].translate(None, edges))


def _picked(bytes_: pa.Array, chosen: pa.Array) -> bytes:
    picked = bytes_.filter(chosen)
    return bytes(picked.buffers()[1][: len(picked)])


def _byte(byte: bytes) -> str:
    return f"\\x{byte[0]:02x}"


def _field(mark: bytes, quote: bytes) -> str:
    delimiter, q = _byte(mark), _byte(quote)
    padding = "[" + " \\t".replace({b" ": " ", b"\t": "\\t"}.get(mark, "!"), "") + "]*"
    plain = rf"{padding}(?:[^{q}\r\n \t{delimiter}][^\r\n{delimiter}]*)?"
    return f"(?:{q}(?:[^{q}]|{q}{q})*{q}|{plain})"


def _has_full_lines(data: bytes, mark: bytes, quote: bytes, width: int) -> bool:
    """Whether some line opens a quote and, quotes aside, has just the fields of a record."""
    lines = pc.split_pattern(pa.array([data.replace(b"\r", b"\n")], pa.binary()), b"\n").values
    full = lines.filter(pc.equal(pc.count_substring(lines, mark), width - 1))
    return bool(pc.any(pc.bit_wise_and(pc.count_substring(full, quote), 1).cast(pa.bool_())).as_py())


@cache
def _options(mark: bytes, width: int, quote: bytes, size_bits: int) -> tuple[object, ...]:
    names = [str(at) for at in range(width)]
    return (
        csv.ReadOptions(use_threads=False, block_size=1 << size_bits, column_names=names),
        csv.ParseOptions(
            delimiter=mark.decode(),
            quote_char=quote.decode() or False,
            newlines_in_values=bool(quote),
            ignore_empty_lines=False,
        ),
        csv.ConvertOptions(
            check_utf8=False, column_types=dict.fromkeys(names, pa.string()), null_values=[""], strings_can_be_null=True
        ),
    )
