"""The open engine: statements, transactions, the catalog, and each table's state."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import duckdb

from eltkit.engine.connection import CATALOG, prepare
from eltkit.engine.migrations import SCHEMA, migrate
from eltkit.engine.state import TableState
from eltkit.project.names import TableName
from eltkit.sql.text import listed, literal, qualified, quote
from eltkit.sql.types import Column


class Engine:
    def __init__(self, connection: duckdb.DuckDBPyConnection) -> None:
        self.connection = connection
        self._states: dict[str, TableState] | None = None
        self._changed: set[str] = set()
        self._kinds: dict[str, str] | None = None
        self._patterns: dict[str, bool] = {}
        # Bookkeeping that has been read, since a statement costs more than a small file does. A rollback clears it.
        self.remembered: dict[str, Any] = {}
        migrate(connection, CATALOG)

    def execute(self, *statements: str) -> None:
        for statement in statements:
            self.connection.execute(statement)

    def rows(self, query: str) -> list[tuple[Any, ...]]:
        return self.connection.execute(query).fetchall()

    def value(self, query: str) -> Any:
        return self.rows(query)[0][0]

    def insert(self, table: str, rows: list[dict[str, Any]]) -> None:
        """Add rows of bookkeeping in one statement. Bound parameters cost a statement each."""
        if len(rows) == 1:
            values = ", ".join("NULL" if value is None else literal(str(value)) for value in rows[0].values())
            self.execute(f"INSERT INTO {table} ({listed(rows[0])}) VALUES ({values})")
        elif rows:
            shape = literal(json.dumps([dict.fromkeys(rows[0], "VARCHAR")]))
            unpacked = f"unnest(from_json({literal(json.dumps(rows))}, {shape}), recursive := true)"
            self.execute(f"INSERT INTO {table} BY NAME SELECT {unpacked}")

    def describe(self, source: str) -> list[Column]:
        return columns_of(self.connection.sql(f"FROM {source}"))

    def all_columns(self) -> dict[str, list[list[str]]]:
        """The names and types of each table's columns, by the table's id."""
        found = self.rows(
            "SELECT schema_name, table_name, list([column_name, data_type] ORDER BY column_index) "
            f"FROM duckdb_columns() WHERE database_name = {literal(CATALOG)} GROUP BY ALL"
        )
        return {TableName(schema, name).id: columns for schema, name, columns in found}

    def reader(self) -> duckdb.DuckDBPyConnection:
        """Another connection, for another thread. It sees what is committed."""
        cursor = self.connection.cursor()
        prepare(cursor)
        return cursor

    def runs_pattern(self, pattern: str) -> bool:
        if pattern not in self._patterns:
            # On a connection of its own, since an error would abort an open transaction.
            with self.connection.cursor() as probe:
                try:
                    probe.execute(f"SELECT regexp_matches('a', {literal(pattern)})").fetchall()
                    self._patterns[pattern] = True
                except duckdb.InvalidInputException:
                    self._patterns[pattern] = False
        return self._patterns[pattern]

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Commits tables and their state together. Never swallow a DuckDB error inside: the commit would be lost."""
        self.connection.begin()
        try:
            yield
            self._save_states()
            self.connection.commit()
        except BaseException:
            self._roll_back()
            raise

    def start_over(self) -> None:
        """Undo the open transaction's work so far."""
        self._roll_back()
        self.connection.begin()

    def _roll_back(self) -> None:
        self._states, self._kinds, self._changed = None, None, set()
        self.remembered.clear()
        # A commit that failed has rolled back already.
        with suppress(duckdb.Error):
            self.connection.rollback()

    def state(self, table: TableName, *, change: bool = False) -> TableState:
        """With `change`, whatever is done to the state is committed with the open transaction."""
        if self._states is None:
            self._states = {id: TableState.from_json(text) for id, text in self.rows(f"FROM {SCHEMA}.tables")}
        if change:
            self._changed.add(table.id)
        return self._states.setdefault(table.id, TableState())

    def forget(self, table: TableName) -> None:
        """Start a table's story afresh, so that no target takes it for the one that it follows."""
        vars(self.state(table, change=True)).update(vars(TableState()))

    def _save_states(self) -> None:
        if self._changed and self._states:
            self.execute(f"DELETE FROM {SCHEMA}.tables WHERE id IN ({', '.join(map(literal, self._changed))})")
            values = ", ".join(f"({literal(id)}, {literal(self._states[id].to_json())})" for id in self._changed)
            self.execute(f"INSERT INTO {SCHEMA}.tables VALUES {values}")
        self._changed = set()

    def kind(self, table: TableName) -> str | None:
        """TABLE, VIEW, or None if there is no such thing."""
        return self._catalog().get(table.id)

    def has_schema(self, name: str) -> bool:
        """False may only mean that nothing has been created there through this connection."""
        return f"{name.lower()}." in self._catalog()

    def create(self, table: TableName, kind: str, definition: str) -> None:
        """Make a TABLE or VIEW, in place of any that has the name."""
        if self.kind(table) not in (None, kind):
            self.drop(table)
        if not self.has_schema(table.schema):
            self.execute(f"CREATE SCHEMA IF NOT EXISTS {quote(table.schema)}")
        self.execute(f"CREATE OR REPLACE {kind} {qualified(table)} {definition}")
        self._catalog().update({table.id: kind, f"{table.schema.lower()}.": "SCHEMA"})

    def drop(self, table: TableName) -> None:
        if kind := self._catalog().pop(table.id, None):
            self.execute(f"DROP {kind} {qualified(table)}")

    def rename(self, table: TableName, name: TableName) -> None:
        """Give a table another name in its schema, in place of any that has it."""
        self.drop(name)
        self.execute(f"ALTER TABLE {qualified(table)} RENAME TO {quote(name.name)}")
        self._catalog()[name.id] = self._catalog().pop(table.id)

    def reread_catalog(self) -> None:
        """After SQL that eltkit did not write."""
        self._kinds = None
        self.remembered.clear()

    def _catalog(self) -> dict[str, str]:
        if self._kinds is None:
            own = f"WHERE database_name = {literal(CATALOG)}"
            found = self.rows(
                f"SELECT schema_name, table_name, 'TABLE' FROM duckdb_tables() {own} "
                f"UNION ALL SELECT schema_name, view_name, 'VIEW' FROM duckdb_views() {own}"
            )
            self._kinds = {TableName(schema, name).id: kind for schema, name, kind in found}
        return self._kinds


def columns_of(relation: duckdb.DuckDBPyRelation) -> list[Column]:
    return [Column(name, str(type)) for name, type in zip(relation.columns, relation.types, strict=True)]
