"""Finding out how some tables stand, in a few queries however many they are."""

from collections.abc import Callable, Sequence

from eltkit.project.names import TableName
from eltkit.targets.base import Standing
from eltkit.targets.relational import marks
from eltkit.targets.relational.connection import Connection
from eltkit.targets.relational.cursors import Cursors


def standings(
    connection: Connection, tables: Sequence[TableName], cursors_in: Callable[[str], Cursors]
) -> dict[TableName, Standing]:
    found = dict(zip(tables, connection.find_tables(tables), strict=True))
    # Rows first: if a publish commits in between, the cursor that explains them is seen too.
    filled, result = connection.with_rows([table.name for table in found.values() if table]), {}
    for schema in dict.fromkeys(table.schema for table in tables):
        cursors = cursors_in(schema)
        kept = cursors.read([table for table in tables if table.schema == schema])
        seen = ((found[table], cursor.notes.get("witness")) for table, cursor in kept.items() if cursor)
        witnesses = [(own, witness) for own, witness in seen if own and witness]
        refilled = connection.refilled(witnesses) if witnesses else set()
        for table, cursor in kept.items():
            own, notes = found[table], cursor.notes if cursor else {}
            result[table] = (
                Standing(
                    cursor,
                    exists=True,
                    has_rows=own.name in filled,
                    primary_key=own.primary_key,
                    name=own.name,
                    columns=own.columns,
                    remade=marks.remade(notes, own, cursors.table),
                    disturbed=own.name in refilled or marks.disturbed(notes, own, connection.dialect),
                    referenced=own.referenced,
                )
                if own
                else Standing(cursor, exists=False, has_rows=False)
            )
    return result
