"""A checksum of each table whose rows can't be worked out again, which shows whether another program has edited it.

It is a sum over the rows, so a change costs only the hashing of the rows that go and come. It is kept with the token of
the version that it is for, and so lapses after any change that does not carry it forward.
"""

from collections.abc import Callable, Iterable
from dataclasses import replace

from eltkit.engine.changes import ChangeLog
from eltkit.engine.engine import Engine
from eltkit.project.names import TableName
from eltkit.sql.text import qualified, quote


def _sum(engine: Engine, rows: str, values: str = "*COLUMNS(*)") -> int:
    return int(engine.value(f"SELECT sum(hash(hash({values}))) FROM ({rows})") or 0)


def _known(engine: Engine, table: TableName) -> int | None:
    state = engine.state(table)
    return state.checksum.get(state.token)


def after(engine: Engine, table: TableName, *, gone: str | None = None, added: str | None = None) -> int | None:
    """The checksum that the table will have once the rows of these queries have gone and come, if it has one now."""
    if (total := _known(engine, table)) is None:
        return None
    columns = ", ".join(f"{quote(name)}::{type}" for name, type in engine.state(table).columns)
    less, more = (_sum(engine, rows, columns) if rows else 0 for rows in (gone, added))
    return total - less + more


def keep(engine: Engine, table: TableName, checksum: int | None) -> None:
    """Store the checksum of the table's present version."""
    if checksum is not None:
        state = engine.state(table, change=True)
        state.checksum = {state.token: checksum}


def renew(engine: Engine, table: TableName) -> None:
    """Work out the checksum of the rows that the table has now, in the open transaction."""
    keep(engine, table, _sum(engine, f"FROM {qualified(table)}"))


def complete(engine: Engine, tables: Iterable[TableName]) -> None:
    """Work out the checksums that these tables lack."""
    if lacking := [table for table in tables if _known(engine, table) is None and engine.kind(table) == "TABLE"]:
        with engine.transaction():
            for table in lacking:
                renew(engine, table)


def notice_edits(
    engine: Engine, tables: Iterable[TableName], epoch: str, note: Callable[[TableName], None]
) -> list[TableName]:
    """In a new `epoch` of outside writes, have followers take whole each table that may have been edited.

    Those that surely were are given to `note` in the same transaction, and returned.
    An engine that has noted no epoch has no checksums yet, and is taken as it is.
    """
    if (before := engine.facts.epoch) == epoch:
        return []
    edited = []
    with engine.transaction():
        engine.set_facts(replace(engine.facts, epoch=epoch))
        for table in (table for table in tables if before is not None and engine.kind(table) == "TABLE"):
            if (found := _sum(engine, f"FROM {qualified(table)}")) != (known := _known(engine, table)):
                if known is not None:
                    edited.append(table)
                    note(table)
                state = engine.state(table)
                current = state.build.token == state.token
                ChangeLog(engine, table).begin_afresh()
                if current:
                    state.build = replace(state.build, token=state.token)
                keep(engine, table, found)
    return edited
