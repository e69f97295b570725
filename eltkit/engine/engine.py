"""The open engine: statements, transactions, the catalog, and each table's state."""

import json
import shlex
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any, cast

import duckdb

from eltkit.engine.connection import CATALOG, prepare
from eltkit.engine.digests import Digests
from eltkit.engine.hook_state import HookState
from eltkit.engine.migrations import SCHEMA, migrate
from eltkit.engine.state import TableState
from eltkit.project.names import TableName
from eltkit.sql.text import listed, literal, qualified, quote
from eltkit.sql.types import Column


@dataclass(frozen=True)
class Facts:
    """What is known of the engine file as a whole."""

    # The epoch of outside writes in which its checksums were last found right.
    epoch: str | None
    # The most columns that a table has had, if that is very many.
    widest: int


class Engine:
    """The open engine file: its statements, its transactions, its catalog, and each table's state."""

    # Whether other transactions may have committed since the open one began. It can't change the rows that they did.
    has_old_snapshot = False

    def __init__(
        self, connection: duckdb.DuckDBPyConnection, digests: Digests | None = None, output: str | None = None
    ) -> None:
        # Its name in profiles.yml, if the project has several engines.
        self.output = output
        # None where no later run could gain by them, since the engine starts empty each time.
        self.digests = digests
        self._attach(connection)
        migrate(connection, CATALOG)

    def _attach(self, connection: duckdb.DuckDBPyConnection) -> None:
        self.connection, self.hook_state = connection, HookState(connection)
        # Each table's state as it is committed, in JSON, and as it is now for those that were asked about.
        self._saved: dict[str, str] | None = None
        self._states: dict[str, TableState] = {}
        self._changed: set[str] = set()
        self._kinds: dict[str, str | None] | None = None
        # What the open transaction has overwritten in `_kinds`. None if that is not known.
        self._old_kinds: dict[str, str | None] | None = {}
        self._patterns: dict[str, bool] = {}
        # Bookkeeping that has been read, since a statement costs more than a small file does. A rollback clears it.
        self.remembered: dict[str, Any] = {}
        # What must hold before the open transaction commits. Each check raises EltkitError if it does not.
        self.pending_checks: dict[object, Callable[[], None]] = {}

    def execute(self, *statements: str) -> None:
        for statement in statements:
            self.connection.execute(statement)

    def command_for(self, sql: str) -> str:
        """The command line that runs `sql` in this engine, for a message to suggest."""
        target = ["--target", self.output] if self.output else []
        return shlex.join(["eltkit", "run-operation", *target, "--sql", sql])

    def command_to_drop(self, table: TableName) -> str:
        return self.command_for(f"DROP TABLE {qualified(table)}")

    def rows(self, query: str) -> list[tuple[Any, ...]]:
        return self.connection.execute(query).fetchall()

    def value(self, query: str) -> Any:
        return self.rows(query)[0][0]

    def insert(self, table: str, rows: list[dict[str, Any]]) -> None:
        """Add rows of bookkeeping in one statement. Bound parameters cost a statement each."""
        if len(rows) == 1:
            given = {name: literal(str(value)) for name, value in rows[0].items() if value is not None}
            self.execute(f"INSERT INTO {table} ({listed(given)}) VALUES ({', '.join(given.values())})")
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
        with self._until_commit():
            yield

    @contextmanager
    def _until_commit(self) -> Iterator[None]:
        self._old_kinds, self.pending_checks = {}, {}
        try:
            yield
            self.run_checks()
            saved = self._save_states()
            self.connection.commit()
        except BaseException:
            self._roll_back()
            raise
        if saved:
            self.saved_states().update(saved)
            self._changed = set()

    def in_turn(self, action: Callable[["Engine"], None]) -> None:
        """Change the bookkeeping that all tables share. A draft puts that off until just before its commit."""
        action(self)

    def require_turn(self) -> None:
        """Call it before work that reaches beyond one table and its own bookkeeping. It ends a draft."""

    def run_checks(self) -> None:
        """Make the pending checks now, so that a failure is put down to the SQL that has just run."""
        while self.pending_checks:
            self.pending_checks.popitem()[1]()

    def start_over(self) -> None:
        """Undo the open transaction's work so far."""
        self._roll_back()
        self.connection.begin()

    def _roll_back(self) -> None:
        """It forgets only what the transaction changed, so that a failure costs no more in a large project."""
        for id in self._changed:
            self._states.pop(id, None)
        if self._old_kinds is None:
            self._kinds = None
        elif self._kinds is not None:
            self._kinds.update(self._old_kinds)
        self._changed, self._old_kinds, self.pending_checks = set(), {}, {}
        self.remembered.clear()
        self.distrust_sources()
        # A commit that failed has rolled back already.
        with suppress(duckdb.Error):
            self.connection.rollback()

    def state(self, table: TableName, *, change: bool = False) -> TableState:
        """With `change`, whatever is done to the state is committed with the open transaction."""
        if (state := self._states.get(id := table.id)) is None:
            text = self.saved_states().get(id)
            state = self._states.setdefault(id, TableState.from_json(text) if text else TableState())
        if change:
            self._changed.add(id)
        return state

    @property
    def facts(self) -> Facts:
        if "facts" not in self.remembered:
            self.remembered["facts"] = Facts(*self.rows(f"FROM {SCHEMA}.facts")[0])
        return cast(Facts, self.remembered["facts"])

    def set_facts(self, facts: Facts) -> None:
        self.execute(f"DELETE FROM {SCHEMA}.facts")
        self.insert(f"{SCHEMA}.facts", [vars(facts)])
        self.remembered["facts"] = facts

    def saved_states(self) -> dict[str, str]:
        if self._saved is None:
            self._saved = dict(self.rows(f"FROM {SCHEMA}.tables"))
        return self._saved

    def forget(self, table: TableName) -> None:
        """Reset a table's state, so that no target mistakes the new table for the one that it has a copy of."""
        vars(self.state(table, change=True)).update(vars(TableState()))

    def _save_states(self) -> dict[str, str]:
        texts = {id: self._states[id].to_json() for id in self._changed}
        old = [id for id in texts if id in self.saved_states()]
        if len(old) == len(texts) == 1:
            self.execute(f"UPDATE {SCHEMA}.tables SET state = {literal(texts[old[0]])} WHERE id = {literal(old[0])}")
            return texts
        if old:
            self.execute(f"DELETE FROM {SCHEMA}.tables WHERE id IN ({', '.join(map(literal, old))})")
        if values := ", ".join(f"({literal(id)}, {literal(text)})" for id, text in texts.items()):
            self.execute(f"INSERT INTO {SCHEMA}.tables VALUES {values}")
        return texts

    def kind(self, table: TableName) -> str | None:
        """TABLE, VIEW, or None if there is no such thing."""
        return self._catalog().get(table.id)

    def has_schema(self, name: str) -> bool:
        """False may only mean that it is empty."""
        return bool(self._catalog().get(f"{name.lower()}."))

    def create(self, table: TableName, kind: str, definition: str) -> int:
        """Make a TABLE or VIEW, in place of any that has the name. Returns the count of rows stored."""
        if self.kind(table) not in (None, kind):
            self.drop(table)
        if not self.has_schema(table.schema):
            self.execute(f"CREATE SCHEMA IF NOT EXISTS {quote(table.schema)}")
            self._note_kind(f"{table.schema.lower()}.", "SCHEMA")
        stored = self.rows(f"CREATE OR REPLACE {kind} {qualified(table)} {definition}")
        self._note_kind(table.id, kind)
        return int(stored[0][0]) if stored else 0

    def drop(self, table: TableName) -> None:
        if kind := self.kind(table):
            self.execute(f"DROP {kind} {qualified(table)}")
            self._note_kind(table.id, None)

    def rename(self, table: TableName, name: TableName, *, copy: bool = False) -> None:
        """Give a table another name, in place of any that has it. To another schema, its rows are always copied."""
        self.drop(name)
        if copy or table.schema.lower() != name.schema.lower():
            self.create(name, "TABLE", f"AS FROM {qualified(table)}")
            self.drop(table)
            return
        kind = self.kind(table)
        self.execute(f"ALTER TABLE {qualified(table)} RENAME TO {quote(name.name)}")
        self._note_kind(name.id, kind)
        self._note_kind(table.id, None)

    def _note_kind(self, id: str, kind: str | None) -> None:
        if self._old_kinds is not None:
            self._old_kinds.setdefault(id, self._catalog().get(id))
        self._catalog()[id] = kind

    def distrust_sources(self) -> None:
        """Call it when tables that eltkit does not fill may have changed."""
        if self.digests:
            self.digests.forget_tables()

    def reread_catalog(self) -> None:
        """After SQL that eltkit did not write."""
        self._kinds = self._old_kinds = None
        self.remembered.clear()

    def _catalog(self) -> dict[str, str | None]:
        if self._kinds is None:
            own = f"WHERE database_name = {literal(CATALOG)}"
            found = self.rows(
                f"SELECT schema_name, table_name, 'TABLE' FROM duckdb_tables() {own} "
                f"UNION ALL SELECT schema_name, view_name, 'VIEW' FROM duckdb_views() {own}"
            )
            self._kinds = {TableName(schema, name).id: kind for schema, name, kind in found}
            self._kinds |= {f"{schema.lower()}.": "SCHEMA" for schema, _, _ in found}
        return self._kinds


def columns_of(relation: duckdb.DuckDBPyRelation) -> list[Column]:
    return [Column(name, str(type)) for name, type in zip(relation.columns, relation.types, strict=True)]


class Fork(Engine):
    """A further connection to the engine. It has its own transactions, and shares the catalog and tables' states.

    Forks that work at once must write different tables.
    """

    def __init__(self, main: Engine) -> None:
        self._attach(main.reader())
        self.output = main.output
        self._main, self._states, self._patterns, self.digests = main, main._states, main._patterns, main.digests

    def attend(self) -> None:
        """Call it before each task, on the main engine's thread."""
        self._saved, self._kinds = self._main.saved_states(), self._main._catalog()
