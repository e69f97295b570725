"""The whole rows that a table has gained and lost since some version, for whatever is worked out from its rows."""

from dataclasses import dataclass
from typing import NamedTuple

from eltkit.engine.changes import ChangeLog
from eltkit.engine.engine import Engine
from eltkit.engine.table import Table
from eltkit.project.names import TableName
from eltkit.sql import positions
from eltkit.sql.exact import beyond
from eltkit.sql.text import listed, qualified
from eltkit.sql.types import Column

# The rows that `apply` takes. Those that go have their position in the table as `#row`, and those that come have NULL.
CHANGE = 'temp."#change"'
GOING = f'SELECT * EXCLUDE ("#row") FROM {CHANGE} WHERE "#row" IS NOT NULL'
COMING = f'SELECT * EXCLUDE ("#row") FROM {CHANGE} WHERE "#row" IS NULL'


@dataclass(frozen=True)
class RowChange:
    """Queries for the rows that came and went. Every `withdrawn` row was there before, and every `added` one is now."""

    added: str
    withdrawn: str | None


class Tally(NamedTuple):
    """The counts of rows that came and went."""

    added: int
    withdrawn: int


def changed_rows(engine: Engine, table: TableName, version: int) -> RowChange | None:
    """None if the log doesn't go back that far. For a table with a key, the reader must be a detailed follower."""
    state, log = engine.state(table), ChangeLog(engine, table)
    if version < state.floor:
        return None
    if state.key or not engine.kind(log.name):
        delta = log.since(version)
        return RowChange(delta.rows, delta.withdrawn) if delta else None
    names = [name for name, _ in state.columns]
    added, gone = (
        f"""SELECT {listed(names)} FROM {log.log} WHERE "#version" > {version} AND "#operation" = '{operation}'"""
        for operation in ("row", "gone")
    )
    if not engine.value(f"SELECT EXISTS ({gone})"):
        return RowChange(added, None)
    if state.version == version + 1:
        return RowChange(added, gone)
    columns = [Column(*column) for column in state.columns]
    net = (beyond(f"({one})", f"({other})", columns, names) for one, other in ((added, gone), (gone, added)))
    return RowChange(*(f"SELECT {listed(names)} FROM {rows}" for rows in net))


def row_count(engine: Engine, table: TableName) -> int:
    """It is counted at most once for each version."""
    state = engine.state(table)
    if state.build.rows is not None and state.build.token == state.token:
        return state.build.rows
    if (key := f"rows:{state.token}") not in engine.remembered:
        engine.remembered[key] = engine.value(f"SELECT count(*) FROM {qualified(table)}")
    return int(engine.remembered[key])


def tally(engine: Engine) -> Tally:
    """Count the rows in CHANGE."""
    return Tally(*engine.rows(f'SELECT count(*) - count("#row"), count("#row") FROM {CHANGE}')[0])


def note_change(table: Table, counts: Tally) -> None:
    """Start a version of a model's table, and log the rows in CHANGE as its change."""
    state = table.engine.state(table.name, change=True)
    table.begin_version(gone=GOING, added=COMING)
    if counts.withdrawn:
        table.log.record("gone", GOING)
    if counts.added:
        table.log.record("written" if state.key else "row", COMING)
    if counts.withdrawn or state.key:
        # To a target that can't follow, this is a replace like any other.
        state.replaced = state.version


def apply(table: Table, counts: Tally) -> None:
    """Make the change in CHANGE."""
    note_change(table, counts)
    if counts.withdrawn:
        going = f'SELECT "#row" FROM {CHANGE} WHERE "#row" IS NOT NULL'
        table.engine.execute(*positions.delete_at(table.sql, table.names, going))
    if counts.added:
        table.engine.execute(f"INSERT INTO {table.sql} BY NAME {COMING}")
