"""Splitting a chunk of regular JSON objects all at once, with Arrow.

Arrow would respell numbers, so they are put in quotes first. Each edit made here, if it lands inside a string or a
list, leaves text that is not JSON. Arrow then refuses the chunk, as it does for a repeated key or an unknown one.
"""

import re
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import json

from eltkit.project.names import squashed
from eltkit.readers.base import NEXT_RECORD, counted_from
from eltkit.readers.cells import is_text
from eltkit.readers.nested.records import Flat, ObjectShape

_BARE_VALUE = r'":\s*(-?(?:0|[1-9]\d*)(?:\.\d+)?|true|false)'
# A NUL can't be stored, and half a surrogate pair is no character.
_NO_TEXT = re.compile(rb"\\u(?:0000|[dD][89a-fA-F])")
_LEVELS, _WIDEST = 8, 2000


def widen(shape: ObjectShape, objects: list[Any], depth: int = 0) -> bool:
    """Add the keys of `objects` to `shape`. False if no shape fits them."""
    inner: dict[str, list[Any]] = {}
    for key, value in (pair for record in objects if type(record) is tuple for pair in record):
        if type(value) is tuple:
            inner.setdefault(key, []).append(value)
        elif type(value) is list:
            return False
        else:
            shape.setdefault(key, None)
    for key, values in inner.items():
        shape[key] = own = shape.get(key) or {}
        if depth > _LEVELS or not widen(own, values, depth + 1) or not own:
            return False
    return 0 < len(shape) == len(set(map(squashed, shape))) < _WIDEST and is_text(
        "".join(shape).encode(errors="surrogatepass")
    )


def split_flat(data: bytes, shape: ObjectShape, gap: bytes, position: int) -> Flat | None:
    """`data` is whole objects, with `gap` from the end of each to the start of the next. None if it is irregular."""
    if not is_text(data) or not data.startswith(b"{") or (b"\\" in data and _NO_TEXT.search(data)):
        return None
    # Each gap that is replaced takes a known number of bytes away, which saves counting them.
    bare = data.replace(gap, b"}\n{") if b"," in gap and len(gap) > 3 else data
    count = 1 + (data.count(gap) if bare is data else (len(data) - len(bare)) // (len(gap) - 3))
    breaks = gap.count(b"\n")
    if data.count(b"\n") == (count - 1) * breaks:
        lines = pc.multiply(counted_from(0, count), breaks)
    else:
        pieces = pc.split_pattern(pa.array([data], pa.binary()), gap).values
        own = pc.add(pc.count_substring(pieces, b"\n").cast(pa.int64()), breaks)
        lines = pc.subtract(pc.cumulative_sum(own), own)
    data = data.replace(gap, b"}\n{") if gap == b"},{" else bare
    quoted = pc.replace_substring_regex(pa.scalar(data + b"\n", pa.binary()), _BARE_VALUE, r'":"\1"').as_buffer()
    try:
        table = json.read_json(
            pa.BufferReader(quoted),
            json.ReadOptions(use_threads=False, block_size=len(quoted) + 1),
            json.ParseOptions(explicit_schema=pa.schema(_fields(shape)), unexpected_field_behavior="error"),
        )
    except pa.ArrowException:
        return None
    if table.num_rows != count:
        return None
    columns = {key: column.combine_chunks() for key, column in zip(shape, table.columns, strict=True)}
    return Flat(shape, columns, pc.add(lines, pa.arange(position, position + count * NEXT_RECORD, NEXT_RECORD)))


def _fields(shape: ObjectShape) -> list[tuple[str, pa.DataType]]:
    return [(key, pa.struct(_fields(inner)) if inner else pa.string()) for key, inner in shape.items()]
