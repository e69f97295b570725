"""Changing some of a table's rows, where a key may cover many: a partition, say, or a dbt model's unique_key."""

from collections.abc import Sequence

from eltkit.engine import checksums
from eltkit.engine.table import Table
from eltkit.results import Counts
from eltkit.sql import positions
from eltkit.sql.exact import beyond
from eltkit.sql.text import all_of, listed, quote

_GOING = 'temp."#going"'


def alike(key: Sequence[str]) -> str:
    return all_of(f"s.{quote(name)} IS NOT DISTINCT FROM t.{quote(name)}" for name in key)


def key_by(table: Table, key: Sequence[str]) -> None:
    """Have copies of the table follow it by these columns, which need not be unique."""
    state = table.engine.state(table.name, change=True)
    spelling = {name.lower(): name for name, _ in state.columns}
    spelt = [spelling.get(name.strip('"').lower(), "") for name in key]
    if (wanted := spelt if all(spelt) else []) != state.key or state.unique:
        state.key, state.unique = wanted, False
        table.log.begin_afresh()


def exchange(table: Table, going: str | None, rows: str) -> Counts:
    """Take out the positions that `going` selects, and add `rows`, which have the table's columns and don't read it."""
    engine, key = table.engine, table.engine.state(table.name).key
    gone = engine.value(f"CREATE OR REPLACE TEMP TABLE {_GOING} AS {going}") if going else 0
    old = positions.rows_at(table.sql, table.names, f"FROM {_GOING}") if gone else f"FROM {table.sql} WHERE false"
    added = engine.value(f"SELECT count(*) FROM ({rows})")
    news = beyond(f"({rows})", f"({old})", engine.describe(table.sql))
    if added == gone and not (added and engine.rows(f"FROM {news} LIMIT 1")):
        return Counts(unchanged=added)
    checksum = checksums.after(engine, table.name, gone=old, added=rows)
    if gone and not key:
        table.log.begin_afresh()
    else:
        table.log.begin_version()
    if key:
        # A copy drops all that it has under a key, and takes that key's rows again.
        touched = f"(SELECT {listed(key)} FROM ({old}) UNION SELECT {listed(key)} FROM ({rows}))"
        table.log.record("gone", f"FROM {table.sql} t SEMI JOIN {touched} s ON {alike(key)}")
    if gone:
        engine.execute(*positions.delete_at(table.sql, table.names, f"FROM {_GOING}"))
    table.log.record("written" if key else "row", rows)
    engine.execute(f"INSERT INTO {table.sql} BY NAME {rows}")
    checksums.keep(engine, table.name, checksum)
    return Counts(inserted=added, deleted=gone)
