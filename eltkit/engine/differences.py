"""Counting exactly how one table differs from another."""

from collections.abc import Sequence

from eltkit.engine.engine import Engine
from eltkit.engine.exchange import alike
from eltkit.results import Difference
from eltkit.sql.exact import beyond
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
    added, removed = (
        beyond(f"(SELECT {picked or 1} FROM {one})", f"(SELECT {picked or 1} FROM {other})", shared, names)
        for one, other in ((new, old), (old, new))
    )
    both = "0"
    if key and all(name.lower() in names for name in key):
        both = f"(SELECT count(*) FROM (SELECT {listed(key)} FROM added) s SEMI JOIN removed t ON {alike(key)})"
    counts = f"SELECT (SELECT count(*) FROM added), (SELECT count(*) FROM removed), {both}"
    more, fewer, diff.rows_changed = engine.rows(f"WITH added AS {added}, removed AS {removed} {counts}")[0]
    diff.rows_added, diff.rows_removed = more - diff.rows_changed, fewer - diff.rows_changed
    return diff
