"""Finding out how tables stand, from the catalog and from what their cursors noted at the last publish."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from eltkit.project.names import TableName
from eltkit.sql.types import TEXT, holds
from eltkit.targets.base import Standing
from eltkit.targets.relational.connection import Connection, TableInfo
from eltkit.targets.relational.cursors import Cursors, TableNotes, notes_of
from eltkit.targets.relational.dialect import Dialect


def standings(
    connection: Connection, tables: Sequence[TableName], cursors_in: Callable[[str], Cursors]
) -> dict[TableName, Standing]:
    """The standing of each table, found in a few queries however many they are."""
    found = dict(zip(tables, connection.find_tables(tables), strict=True))
    # Rows first: if a publish commits in between, the cursor that explains them is seen too.
    filled, result = connection.with_rows([table.name for table in found.values() if table]), {}
    for schema in dict.fromkeys(table.schema for table in tables):
        cursors = cursors_in(schema)
        kept = cursors.read([table for table in tables if table.schema == schema])
        seen = ((found[table], notes_of(cursor).get("witness")) for table, cursor in kept.items() if cursor)
        witnesses = [(own, witness) for own, witness in seen if own and witness]
        refilled = connection.refilled(witnesses) if witnesses else set()
        for table, cursor in kept.items():
            own, notes = found[table], notes_of(cursor)
            result[table] = (
                Standing(
                    cursor,
                    exists=True,
                    has_rows=own.name in filled,
                    primary_key=own.primary_key,
                    name=own.name,
                    columns=own.columns,
                    remade=_remade(notes, own, cursors.table),
                    disturbed=own.name in refilled or _disturbed(notes, own, connection.dialect),
                    referenced=own.referenced,
                    intercepts=own.intercepts,
                )
                if own
                else Standing(cursor, exists=False, has_rows=False)
            )
    return result


def note_table(notes: TableNotes, table: TableInfo, cursors: Cursors) -> None:
    """Note how the table is now. Call it once the rows are written and the hooks have run."""
    notes.pop("disturbed", None)
    notes["stored"] = {name: table.columns[own] for name in notes["types"] if (own := table.column(name))}
    notes["witness"] = cursors.connection.witness(table)
    if table.identity and cursors.table:
        notes["identity"] = [table.identity, cursors.table.identity]


def _remade(notes: TableNotes, table: TableInfo, cursors: TableInfo | None) -> bool:
    """Whether the table was dropped and made again. If the cursors were too, both came from one backup."""
    was = notes.get("identity")
    return bool(was and cursors and was[0] != table.identity and was[1] == cursors.identity)


def _disturbed(notes: TableNotes, table: TableInfo, dialect: Dialect) -> bool:
    """Whether a column was dropped, or given a type that may have rounded its values, or a foreign key has acted."""
    for name, was in notes.get("stored", {}).items():
        now = table.columns.get(table.column(name) or "")
        if now != was and not (now and _keeps(dialect, notes["types"][name], was, now)):
            return True
    return "disturbed" in notes


def _keeps(dialect: Dialect, type: str, was: str, now: str) -> bool:
    old, new = dialect.mapping_for(type, was), dialect.mapping_for(type, now)
    if not (old and new) or old.normalized or new.normalized or old.back != new.back:
        return False
    if new.limits.type == TEXT and new.limits.length is not None:
        return old.limits.type == TEXT and (old.limits.length or new.limits.length + 1) <= new.limits.length
    return holds(new.limits.type, old.limits.type) and new.limits.decimals in (None, old.limits.decimals)


def mark_disturbed(cursors: Cursors, table: TableName) -> None:
    """Have the table's next publish match it whole, if eltkit publishes it."""
    readable = cursors.connection.attempt(lambda: cursors.read([table]), "denied")
    if readable and (cursor := cursors.read([table])[table]):
        cursors.claim(table, cursor)
        notes = notes_of(cursor).copy()
        notes["disturbed"] = True
        cursors.move(table, replace(cursor, notes=notes))
