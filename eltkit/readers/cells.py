"""What every reader does to text values: trimming, NULLs, and finding bytes that aren't text."""

import re
import unicodedata
from functools import reduce

import pyarrow as pa
import pyarrow.compute as pc

from eltkit.project.layout import Layout

SPACES = " \t\r\n\v\f\u00a0"
NO_TEXT = pa.scalar(None, pa.string())
NOT_TEXT = re.compile("[\x00\ud800-\udfff]")
BELOW_LETTERS = bytes(range(ord("A")))
# For fewer values than this, a call into Arrow costs more than Python's own work on their bytes.
_FEW_VALUES = 2_000
_TEXTS = (pa.string(), pa.large_string())
_NO_DATA = pa.py_buffer(b"")
_LARGE = (pa.large_string(), pa.large_binary())
_ACCENT = "[\u0300-\u036f\u1161-\u11c2\u3099\u309a]"
_ACCENTED = re.compile(f".{_ACCENT}{{1,8}}")


class ExactFloat(float):
    """A number for XlsxWriter, which prints 16 digits where a double can need 17."""

    def __format__(self, _: str) -> str:
        return repr(self).upper()


def is_text(data: bytes) -> bool:
    if b"\0" in data:
        return False
    try:
        if not data.isascii():
            # Unlike `decode`, this makes no copy and lets other threads run.
            as_one_value(data, pa.large_string()).validate(full=True)
    except pa.ArrowInvalid:
        return False
    return True


def shown_bytes(value: str) -> str:
    data = value.encode(errors="surrogateescape")
    # Another encoding's forbidden byte has been recoded as a surrogate.
    data = re.sub(rb"\xed[\xb2\xb3][\x80-\xbf]", _as_first_written, data)
    return data.decode(errors="backslashreplace").replace("\0", "\\x00")


def _as_first_written(surrogate: re.Match[bytes]) -> bytes:
    return rb"\x%02x" % (ord(surrogate[0].decode(errors="surrogatepass")) & 0xFF)


def bytes_of(column: pa.Array) -> bytes:
    """A text column's values, end to end."""
    return bytes(_data_of(column).to_pybytes())


def _data_of(column: pa.Array) -> pa.Buffer:
    """The part of a text column's buffer that is its own, since a slice shares its parent's."""
    _, offsets, data = column.buffers()
    if not data or not len(column):
        return _NO_DATA
    ends = memoryview(offsets).cast("B").cast("q" if column.type in _LARGE else "i")
    return data[ends[column.offset] : ends[column.offset + len(column)]]


def as_bytes(data: bytes | pa.Buffer) -> pa.Array:
    return pa.Array.from_buffers(pa.uint8(), len(data), [None, pa.py_buffer(data)])


def as_one_value(data: bytes | pa.Buffer, type: pa.DataType) -> pa.Array:
    """An array of a large text or binary type, whose only value is these bytes."""
    return pa.Array.from_buffers(type, 1, [None, pa.array([0, len(data)], pa.int64()).buffers()[1], pa.py_buffer(data)])


def byte_range(column: pa.Array) -> tuple[int, int]:
    """The lowest and highest of a text column's bytes, or 255 and 0 if it has none."""
    ends = pc.min_max(as_bytes(_data_of(column)))
    return (ends[0].as_py(), ends[1].as_py()) if ends[0].is_valid else (255, 0)


def may_have_letters(column: pa.Array) -> bool:
    """A quick look at a text column's bytes, which rules out one that holds only numbers and dates."""
    if column.type not in _TEXTS:
        return False
    if len(column) < _FEW_VALUES:
        return bool(bytes_of(column).translate(None, BELOW_LETTERS))
    return byte_range(column)[1] >= ord("A")


def why_not_text(value: str, layout: Layout) -> str:
    if value.startswith(("\udcff\udcfe", "\udcfe\udcff")):
        return "the text is utf-16: set encoding to utf-16 in rules.csv"
    if not re.search("[\ud800-\udfff]", value):
        return "holds a NUL byte (in rules.csv, set encoding if the file is utf-16, or else clean to nul)"
    other = "cp1252" if layout.encoding == "utf-8" else "utf-8"
    return f"not valid {layout.encoding} (set encoding in rules.csv, such as {other} or utf-16)"


def trimmed(column: pa.Array, layout: Layout) -> pa.Array:
    """A text column with its values trimmed and their accents composed, if the layout says so."""
    data = column.buffers()[2]
    # Taken as signed, the bytes beyond ASCII are the lowest, and then come the spaces.
    lowest = pc.min(pa.Array.from_buffers(pa.int8(), data.size, [None, data])).as_py() if data else None
    if lowest is None or lowest > ord(" "):
        return column
    if lowest < 0:
        column = composed(column) if layout.compose else column
        if layout.trim and b"\xa0" in bytes_of(column):
            return emptied(pc.utf8_trim(column, SPACES))
    return emptied(pc.ascii_trim_whitespace(column)) if layout.trim else column


def composed(column: pa.Array) -> pa.Array:
    """Each letter joined with the accents that follow it, as one character. The same array if there are none.

    NFC of a whole value would also swap some characters that stand alone, such as variants of Japanese names.
    """
    data = bytes_of(column)
    if not any(lead in data for lead in (b"\xcc", b"\xcd", b"\xe1", b"\xe3")):
        return column
    apart = pc.match_substring_regex(column, _ACCENT).fill_null(False)
    if not apart.true_count:
        return column
    values = [_ACCENTED.sub(_compose, value) for value in column.filter(apart).to_pylist()]
    return pc.replace_with_mask(column, apart, pa.array(values, pa.string()))


def _compose(letter: re.Match[str]) -> str:
    return unicodedata.normalize("NFC", letter[0])


def emptied(column: pa.Array) -> pa.Array:
    empty = pc.equal(pc.binary_length(column), _ZERO)
    return pc.if_else(empty, NO_TEXT, column) if empty.true_count else column


def nulled(column: pa.Array, layout: Layout) -> pa.Array:
    """A text column with the feed's words for NULL as NULL."""
    if not layout.null:
        return column
    return pc.if_else(pc.is_in(column, pa.array(layout.null, pa.string())), NO_TEXT, column)


def without_blank_rows(batch: pa.RecordBatch, columns: list[pa.Array]) -> pa.RecordBatch:
    """The rows for which one of `columns` has a value."""
    if not columns or not all(column.null_count for column in columns):
        return batch
    filled = reduce(pc.or_, (column.is_valid() for column in columns))
    return batch if filled.true_count == len(filled) else batch.filter(filled)


def tidied(column: pa.Array, layout: Layout) -> pa.Array:
    return nulled(trimmed(emptied(column), layout), layout)


_ZERO = pa.scalar(0, pa.int32())
