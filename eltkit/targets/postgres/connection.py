"""A connection to Postgres, whose errors are sorted into passing and final."""

import re
import threading
import weakref
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import Any

import adbc_driver_manager as adbc
import adbc_driver_postgresql
import pyarrow as pa

from eltkit.errors import PassingError, ProjectError, TargetError
from eltkit.project import values
from eltkit.project.names import TableName
from eltkit.project.profiles import TARGET_KEYS, Output
from eltkit.sql.text import listed, literal, qualified, quote
from eltkit.targets.base import Answer
from eltkit.targets.postgres import catalog
from eltkit.targets.postgres.dialect import Postgres
from eltkit.targets.postgres.reading import exactly, for_feed
from eltkit.targets.relational.connection import ANSWER_ROWS, FINAL_AT_LOGIN, Connection, Kind, ServerError, TableInfo
from eltkit.targets.relational.parsing import parsed

_ALIASES = {"pass": "password", "database": "dbname"}
_LIBPQ_KEYS = (
    *("host", "port", "user", "password", "dbname", "connect_timeout", "keepalives_idle", "application_name"),
    *("sslmode", "sslcert", "sslkey", "sslpassword", "sslrootcert", "sslcrl", "channel_binding", "gssencmode"),
    *("options", "target_session_attrs"),
)
_DEFAULTS = {"connect_timeout": "10", "keepalives_idle": "60", "application_name": "eltkit", "client_encoding": "UTF8"}
# Set for each transaction, since a pooler may hand out another session each time.
SESSION = {
    "TimeZone": "UTC",
    "DateStyle": "ISO",
    "IntervalStyle": "postgres",
    "extra_float_digits": "3",
    "standard_conforming_strings": "on",
    "client_min_messages": "error",
    "jit": "off",
}
# A role's own limit on statements is meant for queries, and would cancel a large COPY.
_LIMITS = {"lock_timeout": "60s", "statement_timeout": "0"}
_SESSION_KEYS = ("role", "search_path", *_LIMITS)
# Connection lost, conflict, out of resources, lock not available, shutting down.
_PASSING = ("08", "40", "53", "55P03", "57P")
# After the first three: a bad value, a broken constraint, a value too big for an index, a trigger's objection.
_KINDS: dict[str, Kind] = {"23505": "duplicate", "0A000": "in use", "42704": "absent", "42501": "denied"}
_KINDS |= dict.fromkeys(("22", "23", "54", "P0"), "rows")
_WITNESSES = 20
_ROW_SECURITY = " Give the login BYPASSRLS or, to take just the rows that it can see, set row_security: true for it."
RIGHTS = "The login needs USAGE and CREATE on the schema, and TEMPORARY on the database."


class _Database:
    """The driver's handle on a database. It holds no socket, but to make it the driver reads the whole catalog."""

    def __init__(self, address: str) -> None:
        self._address, self._lock = address, threading.RLock()
        self._handles: list[Any] = []
        weakref.finalize(self, _close, self._handles)

    def connect(self) -> Any:
        with self._lock:
            if not self._handles:
                self._handles.append(adbc_driver_postgresql.connect(self._address))
            return adbc.AdbcConnection(self._handles[0])

    def disconnect(self, connections: list[Any]) -> None:
        # The driver counts a database's connections without a lock of its own.
        with self._lock:
            _close(connections)


class PostgresConnection(Connection):
    def __init__(self, output: Output) -> None:
        super().__init__(Postgres())
        settings = output.settings()
        settings.allow((*TARGET_KEYS, *_LIBPQ_KEYS, *_ALIASES, *_SESSION_KEYS, "row_security"))
        given = {_ALIASES.get(key, key): value for key, value in settings.items() if value not in (None, "")}
        values.parse_settings(given, dict.fromkeys(("port", "connect_timeout"), values.count), output.place)
        self._filtered = values.parse_settings(given, {"row_security": values.flag}, output.place).get("row_security")
        if not all(isinstance(value, str) for value in given.values()):
            raise ProjectError("each setting of a postgres output must be one value.", output.place)
        login = _DEFAULTS | {key: given[key] for key in _LIBPQ_KEYS if key in given}
        self.database = _Database(" ".join(f"{key}='{_escaped(value)}'" for key, value in login.items()))
        options = given.get("options", "").replace("-", "_")
        session = {key: value for key, value in _LIMITS.items() if key not in options} | SESSION
        session |= {key: given[key] for key in _SESSION_KEYS if key in given}
        limit = session.get("statement_timeout")
        self._usual_limit = "DEFAULT" if limit is None else literal(limit)
        self._setup = "SELECT " + ", ".join(f"set_config({literal(k)}, {literal(v)}, true)" for k, v in session.items())
        # The driver's connection while it is open, and what closes it.
        self._open: list[Any] = []
        self._disconnect: Callable[[], object] = tuple

    def close(self) -> None:
        self._disconnect()

    @property
    def _connection(self) -> Any:
        try:
            if not self._open:
                self._open.append(self.database.connect())
                self._disconnect = weakref.finalize(self, self.database.disconnect, self._open)
        except adbc.Error as error:
            kind = TargetError if FINAL_AT_LOGIN.search(str(error)) else PassingError
            raise kind(f"can't connect: {_cause(error)}", whole_target=True) from None
        return self._open[0]

    def begin(self) -> None:
        # Left to itself, the driver would refuse ROLLBACK TO SAVEPOINT after an error.
        self.execute("BEGIN")
        self.execute(self._setup)

    def end(self, *, commit: bool) -> None:
        if commit:
            # COMMIT rolls a failed transaction back without a word. This fails instead.
            self.execute("SELECT 1")
        self.execute("COMMIT" if commit else "ROLLBACK")

    def attempt(self, action: Callable[[], object], *kinds: Kind) -> bool:
        def undoably() -> None:
            with self.undoable():
                action()
            self.execute("RELEASE attempt")

        return super().attempt(undoably, *kinds)

    def find_table(self, table: TableName) -> TableInfo | None:
        return self.find_tables([table])[0]

    def find_tables(self, tables: Sequence[TableName]) -> list[TableInfo | None]:
        return catalog.find_tables(self, tables)

    def schema(self, name: str) -> str:
        return catalog.find_schema(self, name)

    def witness(self, table: TableInfo) -> Any:
        """The places and transactions of some rows. A row that is written again gets another of each."""
        found = self.rows(f"SELECT ctid::text, xmin::text FROM {qualified(table.name)} LIMIT {_WITNESSES}")
        return [list(own) for own in zip(*found, strict=True)]

    def refilled(self, witnesses: Sequence[tuple[TableInfo, Any]]) -> set[TableName]:
        probes = (
            f"SELECT {number} WHERE NOT EXISTS (SELECT FROM {qualified(table.name)} WHERE "
            f"ctid = ANY (ARRAY[{', '.join(map(literal, places))}]::tid[]) "
            f"AND xmin::text IN ({', '.join(map(literal, set(writers)))}))"
            for number, (table, (places, writers)) in enumerate(witnesses)
        )
        return {witnesses[number][0].name for (number,) in self.rows(" UNION ALL ".join(probes))}

    def see_all_rows(self) -> None:
        if not self._filtered:
            self.execute("SET LOCAL row_security = off")

    def open_writers(self) -> set[str] | None:
        return catalog.open_writers(self)

    def has_index(self, name: TableName) -> bool:
        return bool(self.rows(f"SELECT to_regclass({literal(qualified(name))}) IS NOT NULL")[0][0])

    def execute(self, statement: str) -> int:
        with _translated_errors(), adbc.AdbcStatement(self._connection) as command:
            command.set_sql_query(statement)
            return int(command.execute_update())

    def rows(self, query: str) -> list[tuple[Any, ...]]:
        with _translated_errors(), adbc.AdbcStatement(self._connection) as command:
            command.set_sql_query(query)
            table = pa.RecordBatchReader.from_stream(command.execute_query()[0]).read_all()
            return list(zip(*(column.to_pylist() for column in table.columns), strict=True))

    def names(self, query: str) -> list[str]:
        with _translated_errors(), adbc.AdbcStatement(self._connection) as command:
            command.set_sql_query(f"SELECT * FROM ({query}\n) q LIMIT 0")
            return list(pa.RecordBatchReader.from_stream(command.execute_query()[0]).read_all().column_names)

    def answer(self, statement: str, seconds: float | None) -> Answer:
        self.execute(f"SET LOCAL statement_timeout = {round((seconds or 0) * 1000)}")
        verb = statement.split()[0].upper()
        if verb in ("SELECT", "WITH", "VALUES", "TABLE", "CALL", "SHOW") or verb.startswith(("(", "SELECT")):
            with _translated_errors(), adbc.AdbcStatement(self._connection) as command:
                # COPY, the driver's usual way to read, takes only a plain query.
                command.set_options(**{"adbc.postgresql.use_copy": "false"})
                command.set_sql_query(statement)
                table = pa.RecordBatchReader.from_stream(command.execute_query()[0]).read_all()
            rows = list(zip(*(column[:ANSWER_ROWS].to_pylist() for column in table.columns), strict=True))
            answer = Answer(table.column_names, rows, table.num_rows, out=verb == "CALL" and bool(rows))
        else:
            answer = Answer(count=max(self.execute(statement), 0))
        self.execute(f"SET LOCAL statement_timeout TO {self._usual_limit}")
        return answer

    def read(self, query: str) -> AbstractContextManager[pa.RecordBatchReader]:
        return self._stream(*exactly(self, query, self.names(query)))

    @contextmanager
    def extract(self, query: str, as_text: Collection[str]) -> Iterator[pa.RecordBatchReader]:
        wrapped, schema, parsers = for_feed(self, query, self.names(query))
        with self._stream(wrapped, schema) as batches, parsed(batches, parsers, as_text) as typed:
            yield typed

    @contextmanager
    def _stream(self, query: str, schema: pa.Schema) -> Iterator[pa.RecordBatchReader]:
        with _translated_errors(), adbc.AdbcStatement(self._connection) as command:
            command.set_sql_query(query)
            with pa.RecordBatchReader.from_stream(command.execute_query()[0]) as batches:
                yield batches.cast(schema)

    def load_statement(self, table: TableName | str, schema: pa.Schema, options: Sequence[str]) -> str:
        name = quote(table) if isinstance(table, str) else qualified(table)
        return f"COPY {name} ({listed(schema.names)}) FROM STDIN WITH (FORMAT binary)"

    def load(self, table: TableName | str, batches: pa.RecordBatchReader, options: Sequence[str]) -> int:
        if isinstance(table, str):
            where = {"adbc.ingest.target_table": table, "adbc.ingest.temporary": "true"}
        else:
            where = {"adbc.ingest.target_table": table.name, "adbc.ingest.target_db_schema": table.schema}
        with _translated_errors(), adbc.AdbcStatement(self._connection) as command, batches:
            command.set_options(**where, **{"adbc.ingest.mode": "adbc.ingest.mode.append"})
            command.bind_stream(pa.RecordBatchReader.from_batches(batches.schema, map(_unmasked, batches)))
            return int(command.execute_update())


def _close(handles: list[Any]) -> None:
    while handles:
        with suppress(adbc.Error):
            handles.pop().close()


def _unmasked(batch: pa.RecordBatch) -> pa.RecordBatch:
    """DuckDB gives every column a mask of its NULLs, which the driver would consult for each value."""
    columns = [
        column
        if column.null_count or column.type.num_fields
        else pa.Array.from_buffers(column.type, len(column), [None, *column.buffers()[1:]], 0, column.offset)
        for column in batch.columns
    ]
    return pa.record_batch(columns, schema=batch.schema)


@contextmanager
def _translated_errors() -> Iterator[None]:
    try:
        yield
    except (adbc.Error, OSError, pa.ArrowException) as error:
        state = getattr(error, "sqlstate", None) or ""
        lost = not state and re.search("connection|server closed|timeout|timed out|COPY data", str(error))
        if lost or state.startswith(_PASSING):
            raise PassingError(_cause(error)) from None
        advice = f" {RIGHTS}" if state == "42501" and bool(re.search("schema|temporary", str(error))) else ""
        if "would be affected by row-level security" in str(error):
            advice += _ROW_SECURITY
        raise ServerError(_cause(error) + advice, _KINDS.get(state) or _KINDS.get(state[:2], "other")) from None


def _cause(error: Exception) -> str:
    """Postgres's own words, without the driver's wrapping or the SQL."""
    text = re.split(r"\n?(?:Query was:|LINE \d+:|CONTEXT:|\. SQLSTATE:)", str(error))[0]
    text = re.sub(r"^.*?(?:ERROR:|Failed to connect:)|^\w+: (\[libpq\])?", "", text, count=1, flags=re.DOTALL)
    return " ".join(re.sub(r"\.?\n(DETAIL: |HINT: |\t)", ". ", text).split()).rstrip(".?") + "."


def _escaped(value: str) -> str:
    return value.replace("\\", "\\\\").replace("'", "\\'")
