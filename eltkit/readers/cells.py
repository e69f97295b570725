"""What every reader does to text values: trimming, NULLs, and finding bytes that aren't text."""

import re

import pyarrow as pa
import pyarrow.compute as pc

from eltkit.project.layout import Layout

SPACES = " \t\u00a0"
NO_TEXT = pa.scalar(None, pa.string())
NOT_TEXT = re.compile("[\x00\ud800-\udfff]")


def is_text(data: bytes) -> bool:
    if b"\0" in data:
        return False
    try:
        if not data.isascii():
            data.decode()
    except UnicodeDecodeError:
        return False
    return True


def why_not_text(value: str, layout: Layout) -> str:
    if not re.search("[\ud800-\udfff]", value):
        return "holds a NUL byte (if the file is UTF-16, set encoding to utf-16 in rules.csv)"
    return f"not valid {layout.encoding} (set encoding in rules.csv, such as cp1252 or utf-16)"


def trimmed(column: pa.Array, layout: Layout) -> pa.Array:
    """A text column with its values trimmed, if the layout says so, and empty ones as NULL."""
    if layout.trim and (buffer := column.buffers()[2]):
        data = buffer.to_pybytes()
        if b"\xa0" in data:
            return emptied(pc.utf8_trim(column, SPACES))
        if b" " in data or b"\t" in data:
            return emptied(pc.ascii_trim(column, " \t"))
    return column


def emptied(column: pa.Array) -> pa.Array:
    empty = pc.equal(pc.binary_length(column), _ZERO)
    return pc.if_else(empty, NO_TEXT, column) if empty.true_count else column


def nulled(column: pa.Array, layout: Layout) -> pa.Array:
    """A text column with the feed's words for NULL as NULL."""
    if not layout.null:
        return column
    return pc.if_else(pc.is_in(column, pa.array(layout.null, pa.string())), NO_TEXT, column)


def tidied(column: pa.Array, layout: Layout) -> pa.Array:
    return nulled(trimmed(emptied(column), layout), layout)


_ZERO = pa.scalar(0, pa.int32())
