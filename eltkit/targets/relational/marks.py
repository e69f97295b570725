"""What a cursor notes about its table, so that the next run can tell whether it still speaks for the rows there."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from eltkit.project.names import TableName
from eltkit.sql.types import TEXT, holds
from eltkit.targets.relational.connection import TableInfo
from eltkit.targets.relational.cursors import Cursors
from eltkit.targets.relational.dialect import Dialect


def note(notes: dict[str, Any], table: TableInfo, cursors: Cursors) -> None:
    """Once the rows are written, and the hooks have run."""
    notes.pop("disturbed", None)
    notes["stored"] = {name: table.columns[own] for name in notes["types"] if (own := table.column(name))}
    notes["witness"] = cursors.connection.witness(table)
    if table.identity and cursors.table:
        notes["identity"] = [table.identity, cursors.table.identity]


def remade(notes: Mapping[str, Any], table: TableInfo, cursors: TableInfo | None) -> bool:
    """If the cursors were made anew too, both came from one backup."""
    was = notes.get("identity")
    return bool(was and cursors and was[0] != table.identity and was[1] == cursors.identity)


def disturbed(notes: Mapping[str, Any], table: TableInfo, dialect: Dialect) -> bool:
    """Whether a column was dropped, or given a type that may have rounded its values, or a foreign key has acted."""
    for name, was in notes.get("stored", {}).items():
        now = table.columns.get(table.column(name) or "")
        if now != was and not (now and _keeps(dialect, notes["types"][name], was, now)):
            return True
    return "disturbed" in notes


def _keeps(dialect: Dialect, type: str, was: str, now: str) -> bool:
    old, new = dialect.route(type, was), dialect.route(type, now)
    if not (old and new) or old.respelt or new.respelt or old.back != new.back:
        return False
    if new.room.type == TEXT and new.room.length is not None:
        return old.room.type == TEXT and (old.room.length or new.room.length + 1) <= new.room.length
    return holds(new.room.type, old.room.type) and new.room.decimals in (None, old.room.decimals)


def disturb(cursors: Cursors, table: TableName) -> None:
    """Have the table's next publish match it whole, if eltkit publishes it."""
    readable = cursors.connection.attempt(lambda: cursors.read([table]), "denied")
    if readable and (cursor := cursors.read([table])[table]):
        cursors.claim(table, cursor)
        cursors.move(table, replace(cursor, notes={**cursor.notes, "disturbed": True}))
