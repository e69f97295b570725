"""Splitting a chunk of flat JSON objects all at once.

DuckDB respells numbers, keeps one of two equal keys, and takes text that is not JSON, so it is given only
chunks that a pattern proves free of all three.
"""

import json
import re

import pyarrow as pa
import pyarrow.compute as pc

from eltkit.project.names import squashed
from eltkit.readers.base import NEXT_RECORD, counted_from
from eltkit.readers.cells import is_text
from eltkit.readers.private_duckdb import private_connection
from eltkit.readers.tree import Flat
from eltkit.sql.text import literal

_SPACE = r"[ \t\r\n]*"
_STRING = r'"(?:[^"\\\x00-\x1f]|\\["\\/bfnrt]|\\u[0-9a-fA-F]{4})*"'
_NUMBER = r"0|-?[1-9]\d{0,17}|-?[1-9]\d{0,7}\.(?:0|\d{0,6}[1-9])|0\.0|-?0\.\d{0,5}[1-9]"
_VALUE = f"(?:{_STRING}|{_NUMBER}|true|false|null)"


def _columns(keys: tuple[str, ...], texts: pa.Array) -> dict[str, pa.Array]:
    pointers = ", ".join(literal("/" + key.replace("~", "~0").replace("/", "~1")) for key in keys)
    cells = ", ".join(f"cells[{at}]" for at in range(1, len(keys) + 1))
    with private_connection() as connection:
        connection.register("objects", pa.table({"text": texts}))
        query = f"SELECT {cells} FROM (SELECT json_extract_string(text, [{pointers}]) AS cells FROM objects)"
        found = connection.sql(query).to_arrow_table().columns
    return {key: column.combine_chunks() for key, column in zip(keys, found, strict=True)}


def split_flat(data: bytes, keys: tuple[str, ...], in_array: bool, position: int) -> Flat | None:
    """`data` starts where a record may. None if the chunk needs a closer look."""
    end = b"}," if in_array else b"\n"
    if len(set(map(squashed, keys))) < len(keys):
        return None
    # A NUL can't be stored, and half a surrogate pair is no character.
    if not keys or not data.endswith(end) or not is_text(data) or re.search(rb"\\u(?:0000|[dD][89a-fA-F])", data):
        return None
    pieces = pc.split_pattern(pa.array([data[: -len(end)]], pa.binary()), end).values
    lines = counted_from(0, len(pieces))
    if in_array:
        pieces = pc.binary_join_element_wise(pieces, b"}", b"")
        before_end = pc.cumulative_sum(pc.count_substring(pieces, b"\n").cast(pa.int64()))
        inside = pc.count_substring(pc.ascii_ltrim(pieces.view(pa.string()), " \t\r\n"), "\n")
        lines = pc.subtract(before_end, inside)
    members = "".join(
        rf"(?:{re.escape(json.dumps(key))}{_SPACE}:{_SPACE}{_VALUE}{_SPACE}(?:,{_SPACE}|\}}{_SPACE}\z))?"
        for key in keys
    )
    try:
        if pc.match_substring_regex(pieces, rf"\A{_SPACE}\{{{_SPACE}{members}\z").false_count:
            return None
    except pa.ArrowInvalid:  # Too many keys for one pattern.
        return None
    texts = pieces.view(pa.string())
    if pc.ends_with(pc.ascii_rtrim(texts, " \t\r\n"), "}").false_count:
        return None
    return Flat(
        _columns(keys, texts), pc.add(lines, pa.arange(position, position + len(texts) * NEXT_RECORD, NEXT_RECORD))
    )
