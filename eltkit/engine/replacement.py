"""Putting the result of a replay in a feed's table, as an ordinary change of just the rows that differ."""

from collections.abc import Sequence

from eltkit.engine import schema
from eltkit.engine.changes import side_table
from eltkit.engine.differences import column_changes, difference
from eltkit.engine.engine import Engine
from eltkit.engine.table import Table
from eltkit.results import Difference
from eltkit.sql.exact import row_hash
from eltkit.sql.text import listed, qualified, quote, same_key

_DIFFERING = 'temp."#differing"'


def take_over(table: Table, candidate: Table, *, only: str | None, exact_counts: bool) -> Difference:
    """Give `table` the candidate's rows, and drop the candidate. With `only`, that has the rows of just those keys.

    Without `exact_counts`, all the rows of a table whose columns change count as removed and added.
    """
    engine = table.engine
    old, new = engine.state(table.name, change=True), engine.state(candidate.name)
    stored = f"(FROM {table.sql} WHERE {only})" if only else table.sql
    key = new.key if new.unique else ()
    counted = difference(engine, stored, candidate.sql, key) if exact_counts else None
    if only or (engine.describe(table.sql), old.shape) == (engine.describe(candidate.sql), new.shape):
        found = _change_rows(table, candidate, stored, only)
    else:
        found = column_changes(engine.describe(table.sql), engine.describe(candidate.sql))
        found.rows_removed, found.rows_added = table.count(), candidate.count()
        engine.rename(candidate.name, table.name)
        table.log.begin_afresh()
        schema.remember(engine, table.name, engine.describe(table.sql), table.strategy, from_files=True)
    if table.strategy.mode != "replace":
        old.replaced = 0
    elif found != Difference() or not old.replaced:
        old.replaced = old.version
    old.last_scd_id = max(old.last_scd_id, new.last_scd_id)
    _take_side_tables(table, candidate, only)
    engine.drop(candidate.name)
    engine.forget(candidate.name)
    return counted or found


def _change_rows(table: Table, candidate: Table, stored: str, only: str | None) -> Difference:
    engine, state = table.engine, table.engine.state(table.name)
    key, row = f"hash({listed(state.key)})", row_hash(engine.describe(table.sql))
    old, new = (f"(SELECT {key} AS key, {row} AS hash FROM {rows})" for rows in (stored, candidate.sql))
    if len({engine.rows(f"SELECT count(*), sum(hash) FROM {rows}")[0] for rows in (old, new)}) == 1:
        return Difference()
    if state.unique:
        # Most keys have the same row in both, and a join finds those with far less memory than grouping does.
        old, new = (f"(FROM {one} ANTI JOIN {other} USING (hash))" for one, other in ((old, new), (new, old)))
    both = f"SELECT key, hash, 1 AS old, 0 AS new FROM {old} UNION ALL SELECT key, hash, 0, 1 FROM {new}"
    uneven = "true" if state.unique else "sum(hash::HUGEINT * (new - old)) <> 0 OR sum(new - old) <> 0"
    engine.execute(
        f"CREATE OR REPLACE TEMP TABLE {_DIFFERING} AS "
        f"SELECT key, count(*) FILTER (old = 1) AS went, count(*) FILTER (new = 1) AS came FROM ({both}) "
        f"GROUP BY key HAVING {uneven}"
    )
    differing = f"{key} IN (SELECT key FROM {_DIFFERING})"
    gone, added = f"FROM {stored} WHERE {differing}", f"FROM {candidate.sql} WHERE {differing}"
    # Where the key is a file, most of that file's rows may be the same.
    found = _counted_by_key(engine) if state.unique else difference(engine, f"({gone})", f"({added})", ())
    if only:
        table.begin_version(gone=gone, added=added)
    else:
        table.log.begin_version()
    table.log.record("gone", gone)
    table.log.record("written", added)
    if only:
        engine.execute(
            f"DELETE FROM {table.sql} WHERE {differing} AND {only}", f"INSERT INTO {table.sql} BY NAME {added}"
        )
    else:
        engine.rename(candidate.name, table.name)
    return found


def _counted_by_key(engine: Engine) -> Difference:
    kept = "least(went, came)"
    counts = engine.rows(f"SELECT sum(came - {kept}), sum(went - {kept}), sum({kept}) FROM {_DIFFERING}")[0]
    return Difference(rows_added=counts[0], rows_removed=counts[1], rows_changed=counts[2])


def _take_side_tables(table: Table, candidate: Table, only: str | None) -> None:
    engine = table.engine
    for kind in ("observations",) if only else ("observations", "keys"):
        own, other = side_table(kind, table.name), side_table(kind, candidate.name)
        if only and engine.kind(own):
            engine.execute(f"DELETE FROM {qualified(own)} WHERE {only}")
            if engine.kind(other):
                engine.execute(f"INSERT INTO {qualified(own)} BY NAME FROM {qualified(other)}")
                engine.drop(other)
        elif engine.kind(other):
            engine.rename(other, own)
        else:
            engine.drop(own)
    if not only:
        engine.state(table.name, change=True).load.indexed_by = engine.state(candidate.name).load.indexed_by


def keep_columns(table: Table, candidate: Table, names: Sequence[str]) -> None:
    """Carry over the values of columns that have left the controlfile, which no replay reads any more."""
    engine, state = table.engine, table.engine.state(table.name)
    if not names or not state.unique:
        return
    values = ", ".join(f"{quote(name)} = s.{quote(name)}" for name in names)
    engine.execute(f"UPDATE {candidate.sql} t SET {values} FROM {table.sql} s WHERE {same_key(state.key)}")
    own, other = (side_table("observations", each.name) for each in (table, candidate))
    if engine.kind(own) and engine.kind(other):
        same = same_key([*table.strategy.unique_key, "#at", "#step"])
        engine.execute(f"UPDATE {qualified(other)} t SET {values} FROM {qualified(own)} s WHERE {same}")
