"""How many of a table's rows to hold in memory at a time."""

from eltkit.sql.text import quote
from eltkit.sql.types import TEXT, is_nested
from eltkit.targets.base import Delivery

_BYTES, _BYTES_A_VALUE, _SAMPLE = 8 << 20, 16, 64


def batch_rows(delivery: Delivery, most: int) -> int:
    """The rows in one batch: fewer than `most` if the table's first rows are wide, or hold long values."""
    unbounded = [
        f"avg(strlen({quote(name)}::VARCHAR))"
        for name, type in delivery.columns
        if (type in (TEXT, "BLOB", "JSON") or is_nested(type)) and name.lower() not in delivery.lengths
    ]
    size = _BYTES_A_VALUE * len(delivery.columns) + sum(delivery.lengths.values())
    if unbounded:
        sample = f"SELECT {', '.join(unbounded)} FROM (FROM ({delivery.everything.sql_query()}) LIMIT {_SAMPLE})"
        size += sum(mean or 0 for mean in delivery.engine.execute(sample).fetchall()[0])
    return max(min(int(_BYTES // size), most), 64)
