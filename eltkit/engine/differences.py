"""Counting how one table differs from another."""

from collections.abc import Sequence

from eltkit.engine.engine import Engine
from eltkit.results import Difference
from eltkit.sql.exact import row_hash
from eltkit.sql.text import listed, quote
from eltkit.sql.types import TEXT, Column


def column_changes(before: Sequence[Column], after: Sequence[Column]) -> Difference:
    was, now = ({column.name.lower(): column for column in columns} for columns in (before, after))
    retyped = (name for name in now if name in was and now[name].type != was[name].type)
    return Difference(
        columns_added=[now[name].name for name in now if name not in was],
        columns_removed=[was[name].name for name in was if name not in now],
        columns_retyped=[f"{now[name].name}: {was[name].type} to {now[name].type}" for name in retyped],
    )


def difference(engine: Engine, old: str, new: str, key: Sequence[str]) -> Difference:
    """Rows are compared on the columns that both have, and as text where their types differ."""
    before, after = engine.describe(old), engine.describe(new)
    diff, types = column_changes(before, after), {name.lower(): type for name, type in before}
    shared = [
        Column(name.lower(), type if type == types[name.lower()] else TEXT)
        for name, type in after
        if name.lower() in types
    ]
    names = [name for name, _ in shared]
    picked = ", ".join(f"{quote(name)}{'::VARCHAR' if type == TEXT else ''} AS {quote(name)}" for name, type in shared)
    keyed = bool(key) and all(name.lower() in names for name in key)
    # Hashes stand for the rows, which would otherwise all be held in memory.
    hashes = f"{row_hash(shared)} AS content, {f'hash({listed(key)})' if keyed else 0} AS key"
    new, old = (f"(SELECT {hashes} FROM (SELECT {picked or 1} FROM {rows}))" for rows in (new, old))
    # Equal rows cancel out, and most stand in the same place in both. Only the others need be grouped.
    pairs = f"SELECT n AS new, o AS old FROM {new} n POSITIONAL JOIN {old} o WHERE n.content IS DISTINCT FROM o.content"
    sides = " UNION ALL ".join(
        f"SELECT {side}.*, {sign} AS n FROM pairs WHERE {side}.content NOT NULL"
        for side, sign in (("new", 1), ("old", -1))
    )
    uneven = f"SELECT key, sum(n) AS n FROM ({sides}) GROUP BY content, key HAVING sum(n) <> 0"
    changed = "sum(n) FILTER (n > 0 AND key IN (SELECT key FROM uneven WHERE n < 0))" if keyed else "0"
    counts = f"SELECT sum(n) FILTER (n > 0), -sum(n) FILTER (n < 0), {changed} FROM uneven"
    (found,) = engine.rows(f"WITH pairs AS MATERIALIZED ({pairs}), uneven AS ({uneven}) {counts}")
    more, fewer, diff.rows_changed = (count or 0 for count in found)
    diff.rows_added, diff.rows_removed = more - diff.rows_changed, fewer - diff.rows_changed
    return diff
