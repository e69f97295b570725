"""A SQLite file as a target. Decimals and times are stored as text, since a REAL would round them."""

import re
import sqlite3
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import pyarrow as pa
from duckdb import DuckDBPyRelation
from sqlglot import exp

from eltkit.errors import PassingError, TargetError
from eltkit.project import values
from eltkit.project.names import TableName
from eltkit.project.profiles import Output
from eltkit.sql.text import quote
from eltkit.sql.types import INTEGERS, TEXT, TIMESTAMPTZ, decimal_digits
from eltkit.targets.base import Answer, Delivery
from eltkit.targets.fitting import Room
from eltkit.targets.relational.connection import ANSWER_ROWS, Connection, Found, Kind, ServerError, not_a_table
from eltkit.targets.relational.definition import Definition
from eltkit.targets.relational.dialect import Dialect, Route, Size
from eltkit.targets.relational.fetching import FETCH_ROWS, streamed
from eltkit.targets.relational.sender import Sender
from eltkit.targets.relational.statements import Statements, Tree
from eltkit.targets.relational.target import SqlTarget
from eltkit.targets.settings import need, read_settings

_MAIN = "main"
_PLAIN = {"BOOLEAN": "BOOLEAN", "FLOAT": "REAL", "DOUBLE": "REAL", "BLOB": "BLOB"}
# TEXT in a column's type makes SQLite leave its values alone. The rest says how they are spelt.
_SPELT = {name: f"TEXT {name}" for name in ("DATE", "TIME", "TIMESTAMP")} | {TIMESTAMPTZ: "TEXT TIMESTAMPTZ"}
_ENGINE_TYPES = {theirs: ours for ours, theirs in _SPELT.items()}
_ENGINE_TYPES |= {"DATE": "DATE", "TIME": "TIME", "DATETIME": "TIMESTAMP", "TIMESTAMP": "TIMESTAMP"}


class Sqlite(Dialect):
    name, title, longest_name = "sqlite", "SQLite", 1 << 16
    cursor_columns = (
        "table_name TEXT, piece INTEGER, format_version INTEGER, version INTEGER, token TEXT, details TEXT, "
        "published_at TEXT, PRIMARY KEY (table_name, piece)"
    )
    create_stage = "CREATE TEMP TABLE {name} ({columns})"
    drop_stage = "DROP TABLE temp.{name}"

    def qualified(self, table: TableName) -> str:
        return quote(_flat(table))

    def natural(self, type: str, size: Size | None = None) -> str:
        if decimal_digits(type):
            return f"TEXT {type}"
        narrow = type in INTEGERS and type not in ("UBIGINT", "HUGEINT", "UHUGEINT", "BIGNUM")
        return "INTEGER" if narrow else _PLAIN.get(type) or _SPELT.get(type, "TEXT")

    def route(self, type: str, column_type: str) -> Route | None:
        """By SQLite's own rules for what a declared type does to a value."""
        declared = column_type.upper()
        if spelt := _ENGINE_TYPES.get(declared) or (declared.startswith("TEXT DECIMAL(") and declared[5:]):
            in_utc = "({0} AT TIME ZONE 'UTC')::VARCHAR || '+00:00'" if spelt == TIMESTAMPTZ else "{0}::VARCHAR"
            return Route(Room(spelt, limits=("isfinite({0})",) * (spelt == TIMESTAMPTZ)), send=in_utc)
        if "INT" in declared or declared == "BOOLEAN":
            return Route(Room("BIGINT" if "INT" in declared else declared))
        if re.search("CHAR|CLOB|TEXT", declared):
            # SQLite ignores a length, but the programs that read the table may rely on it.
            return Route(Room(TEXT, length=next(map(int, re.findall("[0-9]+", declared)), None)))
        if "BLOB" in declared:
            return Route(Room("BLOB")) if type == "BLOB" else None
        # SQLite stores NaN as NULL.
        return Route(Room("DOUBLE", limits=("NOT isnan({0})",))) if declared else None

    def retyping(self, table: str, column: str, old: str, new: str, column_type: str, *, empty: bool) -> list[str]:
        scales = [0 if type in INTEGERS else (decimal_digits(type) or (0, None))[1] for type in (old, new)]
        if empty or (old not in _PLAIN and new == TEXT) or (old in INTEGERS and column_type == "REAL"):
            value = "NULL" if empty else column
        elif (old, new) == ("DATE", "TIMESTAMP"):
            value = f"{column} || ' 00:00:00'"
        elif scales[0] is not None and scales[1] is not None:
            value = f"{column} || '{'.' * (scales[0] == 0 < scales[1])}{'0' * (scales[1] - scales[0])}'"
        else:
            return []
        return self.swapping(table, column, column_type, value)

    def mend(self, table: str, column: str, column_type: str, type: str, size: Size | None) -> str:
        wanted = self.natural(type)
        return "; ".join(self.swapping(table, column, "TEXT" if wanted == column_type else wanted, column))

    def differ(self, pairs: Sequence[tuple[str, str, str]]) -> str:
        left, right = (", ".join(f"{pair[side]} COLLATE BINARY" for pair in pairs) for side in (0, 1))
        return f"({left}) IS NOT ({right})"


def _flat(table: TableName) -> str:
    """A file has one schema, so any other becomes part of the name."""
    return table.name if table.schema == _MAIN else str(table)


class SqliteConnection(Connection):
    def __init__(self, settings: dict[str, Any], root: Path) -> None:
        super().__init__(Sqlite())
        self._settings, self._root = settings, root
        self._database: sqlite3.Connection | None = None

    def _open(self) -> sqlite3.Connection:
        if not self._database:
            need(self._settings, "path")
            path = self._root / Path(self._settings["path"]).expanduser()
            self._database = sqlite3.connect(path, timeout=30, isolation_level=None, check_same_thread=False)
            self._database.execute("PRAGMA foreign_keys = ON")
        return self._database

    def close(self) -> None:
        if self._database:
            self._database.close()
        self._database = None

    def begin(self) -> None:
        self.execute("BEGIN")

    def end(self, *, commit: bool) -> None:
        self.execute("COMMIT" if commit else "ROLLBACK")

    def execute(self, statement: str) -> int:
        with _sorted_errors():
            return self._open().execute(statement).rowcount

    def rows(self, query: str) -> list[tuple[Any, ...]]:
        with _sorted_errors():
            return self._open().execute(query).fetchall()

    def answer(self, statement: str, seconds: float | None) -> Answer:
        with _sorted_errors():
            database, end = self._open(), time.monotonic() + (seconds or float("inf"))
            database.set_progress_handler(lambda: time.monotonic() > end, 10_000)
            try:
                cursor = database.execute(statement)
                rows = cursor.fetchmany(ANSWER_ROWS)
                answer = Answer([column[0] for column in cursor.description or ()], rows, max(cursor.rowcount, 0))
                cursor.close()
                return answer
            finally:
                database.set_progress_handler(None, 0)

    @contextmanager
    def read(self, query: str) -> Iterator[pa.RecordBatchReader]:
        """All as text, since a column may hold values of any type."""
        with _sorted_errors():
            cursor = self._open().execute(query)
        schema = pa.schema([(column[0], pa.string()) for column in cursor.description])

        def fetch() -> list[list[str | None]]:
            return [[_as_text(cell) for cell in row] for row in cursor.fetchmany(FETCH_ROWS)]

        with streamed(schema, fetch, _sorted_errors) as batches:
            yield batches

    def load_statement(self, table: TableName | str, schema: pa.Schema, options: Sequence[str]) -> str:
        name = quote(table if isinstance(table, str) else _flat(table))
        return f"INSERT INTO {name} ({self.dialect.listed(schema.names)}) VALUES ({', '.join('?' * len(schema))})"

    def load(self, table: TableName | str, batches: pa.RecordBatchReader, options: Sequence[str]) -> int:
        statement, count = self.load_statement(table, batches.schema, options), 0
        with batches, _sorted_errors():
            for batch in batches:
                self._open().executemany(statement, zip(*(column.to_pylist() for column in batch.columns), strict=True))
                count += batch.num_rows
        return count

    def _kind_of(self, name: TableName) -> str | None:
        query = f"SELECT type FROM sqlite_master WHERE name = {self.dialect.literal(_flat(name))} COLLATE NOCASE"
        return next((kind for (kind,) in self.rows(query)), None)

    def find_table(self, table: TableName) -> Found | None:
        if not (kind := self._kind_of(table)):
            return None
        if kind != "table":
            raise not_a_table(table)
        found = self.rows(f"SELECT name, type, pk FROM pragma_table_info({self.dialect.literal(_flat(table))})")
        return Found(table, {name: type for name, type, _ in found}, [name for name, _, key in found if key])

    def has_index(self, name: TableName) -> bool:
        return self._kind_of(name) == "index"


def _as_text(cell: object) -> str | None:
    if isinstance(cell, bytes):
        return "".join(f"\\x{byte:02X}" for byte in cell)
    return None if cell is None else str(cell)


@contextmanager
def _sorted_errors() -> Iterator[None]:
    try:
        yield
    except sqlite3.Error as error:
        name, cause = getattr(error, "sqlite_errorname", ""), f"{error}."
        if name.startswith(("SQLITE_BUSY", "SQLITE_LOCKED")):
            raise PassingError(cause) from None
        if name.startswith(("SQLITE_CANTOPEN", "SQLITE_NOTADB")):
            raise TargetError(f"can't open the file: {cause} Check its path.", whole_target=True) from None
        kind: Kind = "rows" if "CONSTRAINT" in name else "in use" if "drop column" in cause else "other"
        raise ServerError(cause, "duplicate" if name.endswith(("UNIQUE", "PRIMARYKEY")) else kind) from None


class _Statements(Statements):
    def _delete(self, condition: Tree, using: Tree = None) -> str:
        """SQLite has UPDATE ... FROM, yet no DELETE ... USING. A join, unlike EXISTS, can use the table's index."""
        if using:
            matches = f"SELECT t._rowid_ FROM {self.table} AS t, {self._sql(using)} WHERE {self._sql(condition)}"
            condition = exp.Var(this=f"t._rowid_ IN ({matches})")
        return super()._delete(condition)


class _Sender(Sender):
    def stage(self, rows: DuckDBPyRelation) -> str:
        """With no index, SQLite would read the whole stage for each row that NOT EXISTS asks about."""
        staged, key = super().stage(rows), self.delivery.key
        if self.delivery.unique and self.delivery.scope != "delta" and set(key) <= set(rows.columns):
            index = quote(f"{self.connection.stages[-1]}_key")
            self.connection.execute(f"CREATE INDEX {index} ON {staged} ({self.dialect.listed(self.names(key))})")
        return staged

    @cached_property
    def statements(self) -> Statements:
        types = {name: self.table.columns[name] for name in self.names()}
        return _Statements(self.dialect, self.sql, self.table.name.name, types, self.names(self.delivery.key))


class SqliteTarget(SqlTarget):
    sender = _Sender
    rights = "The file and its folder must be writable."

    def __init__(self, output: Output, root: Path) -> None:
        self.schema = str(output.get("schema", _MAIN))
        self.connection = SqliteConnection(read_settings(output, {"path": values.text}), root)

    def start(self, deliveries: Sequence[Delivery]) -> None:
        for cursors in self.cursors(deliveries):
            self.connection.execute(f"CREATE TABLE IF NOT EXISTS {cursors.definition}")
        self.connection.execute("PRAGMA defer_foreign_keys = ON")

    def _write(self, definition: Definition) -> None:
        """A table that has no index on the key borrows one, or each new row would cost a scan of it."""
        delivery, primary = definition.delivery, {name.lower() for name in definition.table.primary_key}
        indexed = definition.indexed or primary == {name.lower() for name in delivery.key}
        if borrows := delivery.unique and definition.has_rows and not indexed:
            self.connection.execute(f"CREATE INDEX eltkit_borrowed ON {definition.sql} ({definition.key})")
        super()._write(definition)
        if borrows:
            self.connection.execute("DROP INDEX eltkit_borrowed")

    def finish(self, definition: Definition) -> None:
        if definition.index and not definition.indexed:
            name = self.dialect.qualified(TableName(definition.name.schema, definition.index))
            self.connection.execute(f"CREATE UNIQUE INDEX {name} ON {definition.sql} ({definition.key})")
        if definition.delivery.grants:
            definition.sent.warnings.append(f"SQLite has no users, so {definition.name} gets no grants")
