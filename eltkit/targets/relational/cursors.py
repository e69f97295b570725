"""Each table's cursor, kept in the target and moved by compare-and-set.

Each schema has its own cursors, so that no right beyond the schema is needed. A row with no token only reserves a name.
"""

import json
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property, partial
from typing import Any, cast

from eltkit.engine.migrations import newer_format
from eltkit.errors import PassingError, TargetError
from eltkit.project.names import TableName
from eltkit.targets.base import CURSOR_FORMAT, Cursor, Notes
from eltkit.targets.relational.connection import Connection, TableInfo


class TableNotes(Notes, total=False):
    """What a database's cursor says about its table. Columns go by the engine's names, in lower case."""

    # Whether eltkit made the table, and so may change its types and index.
    own: bool
    # The engine's type that each column was made for, and the database's type for it at the last publish.
    types: dict[str, str]
    stored: dict[str, str]
    # The columns that the engine's table no longer has.
    lost: list[str]
    # The name of the index on the key.
    index: str | None
    # The highest file_id among the adopted rows.
    last_foreign_id: int
    # What `Connection.witness` gave.
    witness: Any
    # The catalog's ids of the table and of the table of cursors.
    identity: list[int | None]
    # Present if a foreign key may have changed the rows since, or a new type spells their values differently.
    disturbed: bool


def notes_of(cursor: Cursor | None) -> TableNotes:
    """The notes of a database's cursor. Copy them before changing any."""
    return cast(TableNotes, cursor.notes if cursor else {})


class Cursors:
    """The table of cursors in one schema."""

    def __init__(self, connection: Connection, schema: str) -> None:
        self.connection, self.dialect = connection, connection.dialect
        self.name = TableName(connection.schema(schema), self.dialect.cursor_table)
        self.sql = self.dialect.qualified(self.name)

    @cached_property
    def table(self) -> TableInfo | None:
        return self.connection.find_table(self.name)

    def exist(self) -> bool:
        return self.table is not None

    @property
    def definition(self) -> str:
        return f"{self.sql} ({self.dialect.cursor_columns}){self.dialect.cursor_options}"

    def read(self, tables: Sequence[TableName]) -> dict[TableName, Cursor | None]:
        query = (
            f"SELECT table_name, format_version, version, token, details FROM {self.sql} "
            f"WHERE table_name IN ({', '.join(map(self._key, tables))}) AND token IS NOT NULL ORDER BY piece"
        )
        pieces = defaultdict[str, list[Any]](list)
        for name, *piece in self.connection.rows(query) if self.exist() else ():
            pieces[name].append(piece)
        return {table: _cursor(table, own) if (own := pieces[table.name.lower()]) else None for table in tables}

    def reserved(self, table: TableName) -> bool:
        return bool(self.connection.rows(f"SELECT 1 FROM {self.sql} WHERE {self._of(table)} AND token IS NULL"))

    def reserve(self, table: TableName) -> bool:
        """False if the table has a row already."""
        if self.connection.rows(f"SELECT 1 FROM {self.sql} WHERE {self._of(table)}"):
            return False
        insert = f"INSERT INTO {self.sql} (table_name, piece) VALUES ({self._key(table)}, 0)"
        return self.connection.attempt(partial(self.connection.execute, insert), "duplicate")

    def claim(self, table: TableName, expected: Cursor | None) -> None:
        """Lock a table's cursor until the transaction ends, if it is as expected."""
        if not expected:
            self.reserve(table)
        token = f"token = {self.dialect.literal(expected.token)}" if expected else "token IS NULL"
        claim = f"UPDATE {self.sql} SET published_at = {self.dialect.now} WHERE {self._of(table)} AND piece = 0"
        if self.connection.execute(f"{claim} AND {token}") != 1:
            raise PassingError(f"another run published {table} meanwhile.")

    def move(self, table: TableName, cursor: Cursor) -> None:
        literal, size, execute = self.dialect.literal, self.dialect.cursor_piece, self.connection.execute
        details = json.dumps({"adopted": cursor.adopted, "grants": cursor.grants, "notes": cursor.notes})
        first, *more = (details[start : start + size] for start in range(0, len(details), size))
        execute(
            f"UPDATE {self.sql} SET format_version = {CURSOR_FORMAT}, version = {cursor.version}, "
            f"token = {literal(cursor.token)}, details = {literal(first)} WHERE {self._of(table)} AND piece = 0"
        )
        execute(f"DELETE FROM {self.sql} WHERE {self._of(table)} AND piece > 0")
        for number, piece in enumerate(more, 1):
            row = f"{self._key(table)}, {number}, {literal(cursor.token)}, {literal(piece)}"
            execute(f"INSERT INTO {self.sql} (table_name, piece, token, details) VALUES ({row})")

    def rename(self, old: TableName, new: TableName) -> None:
        self.forget(new)
        self.connection.execute(f"UPDATE {self.sql} SET table_name = {self._key(new)} WHERE {self._of(old)}")

    def forget(self, table: TableName) -> None:
        self.connection.execute(f"DELETE FROM {self.sql} WHERE {self._of(table)}")

    def _key(self, table: TableName) -> str:
        return self.dialect.literal(table.name.lower())

    def _of(self, table: TableName) -> str:
        return f"table_name = {self._key(table)}"


def _cursor(table: TableName, pieces: Sequence[Any]) -> Cursor:
    format, version, token, _ = pieces[0]
    if format > CURSOR_FORMAT:
        raise TargetError(str(newer_format(f"the cursor of {table}", format, CURSOR_FORMAT)))
    return Cursor(int(version), token, **json.loads("".join(piece[3] for piece in pieces)))
