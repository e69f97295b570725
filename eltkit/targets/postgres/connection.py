"""A connection to Postgres, whose errors are sorted into passing and final."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import adbc_driver_manager as adbc
import adbc_driver_postgresql
import pyarrow as pa

from eltkit.errors import PassingError, ProjectError, TargetError
from eltkit.project import values
from eltkit.project.names import TableName
from eltkit.project.profiles import TARGET_KEYS, Output
from eltkit.sql.text import literal, quote

_ALIASES = {"pass": "password", "database": "dbname"}
_LIBPQ_KEYS = (
    *("host", "port", "user", "password", "dbname", "connect_timeout", "keepalives_idle", "application_name"),
    *("sslmode", "sslcert", "sslkey", "sslrootcert"),
)
_DEFAULTS = {"connect_timeout": "10", "keepalives_idle": "60", "application_name": "eltkit", "client_encoding": "UTF8"}
# Set for each transaction, since a pooler may hand out another session each time.
_SESSION = {
    "TimeZone": "UTC",
    "DateStyle": "ISO",
    "IntervalStyle": "postgres",
    "extra_float_digits": "3",
    "standard_conforming_strings": "on",
    "client_min_messages": "error",
    "jit": "off",
}
# Connection lost, conflict, out of resources, lock not available, shutting down.
_PASSING = ("08", "40", "53", "55P03", "57P")
_FINAL_AT_LOGIN = re.compile("authentication|does not exist|no password|pg_hba|invalid|permission denied")


class ServerError(TargetError):
    """Postgres refused a statement."""

    def __init__(self, message: str, state: str) -> None:
        super().__init__(message)
        self.state = state


class Connection:
    def __init__(self, output: Output) -> None:
        settings = output.settings()
        settings.allow((*TARGET_KEYS, *_LIBPQ_KEYS, *_ALIASES, "role", "search_path", "lock_timeout"))
        given = {_ALIASES.get(key, key): value for key, value in settings.items() if value not in (None, "")}
        values.parse_settings(given, dict.fromkeys(("port", "connect_timeout"), values.count), output.place)
        if not all(isinstance(value, str) for value in given.values()):
            raise ProjectError("each setting of a postgres output must be one value.", output.place)
        login = _DEFAULTS | {key: given[key] for key in _LIBPQ_KEYS if key in given}
        self._address = " ".join(f"{key}='{_escaped(value)}'" for key, value in login.items())
        session = {"lock_timeout": "60s"} | _SESSION
        session |= {key: given[key] for key in ("role", "search_path", "lock_timeout") if key in given}
        self._setup = "SELECT " + ", ".join(f"set_config({literal(k)}, {literal(v)}, true)" for k, v in session.items())
        self._handles: tuple[adbc.AdbcDatabase, adbc.AdbcConnection] | None = None

    def close(self) -> None:
        for handle in reversed(self._handles or ()):
            with suppress(adbc.Error):
                handle.close()
        self._handles = None

    @property
    def _connection(self) -> adbc.AdbcConnection:
        if not self._handles:
            try:
                database = adbc_driver_postgresql.connect(self._address)
                self._handles = database, adbc.AdbcConnection(database)
                self._handles[1].set_autocommit(False)
            except adbc.Error as error:
                kind = TargetError if _FINAL_AT_LOGIN.search(str(error)) else PassingError
                raise kind(f"can't connect: {_cause(error)}", whole_target=True) from None
        return self._handles[1]

    @contextmanager
    def transaction(self, *, commit: bool) -> Iterator[None]:
        try:
            self.execute(self._setup)
            yield
            with _sorted_errors():
                self._connection.commit() if commit else self._connection.rollback()
        except BaseException:
            # Closing rolls back, even from the middle of a COPY.
            self.close()
            raise

    def attempt(self, action: Callable[[], object], *states: str) -> bool:
        """Call `action`. If it fails with one of these SQLSTATEs, undo it and return False."""
        self.execute("SAVEPOINT attempt")
        try:
            action()
        except ServerError as error:
            if error.state not in states:
                raise
            self.execute("ROLLBACK TO attempt")
            return False
        self.execute("RELEASE attempt")
        return True

    def execute(self, statement: str) -> int:
        """The count of rows that it changed."""
        with _sorted_errors(), adbc.AdbcStatement(self._connection) as command:
            command.set_sql_query(statement)
            return int(command.execute_update())

    def rows(self, query: str) -> list[tuple[Any, ...]]:
        with _sorted_errors(), adbc.AdbcStatement(self._connection) as command:
            command.set_sql_query(query)
            table = pa.RecordBatchReader.from_stream(command.execute_query()[0]).read_all()
            return list(zip(*(column.to_pylist() for column in table.columns), strict=True))

    def copy(self, table: TableName | str, batches: pa.RecordBatchReader) -> int:
        """Binary COPY into a table, or a temporary one if given by name alone. The types must match exactly."""
        if isinstance(table, str):
            where = {"adbc.ingest.target_table": table, "adbc.ingest.temporary": "true"}
        else:
            where = {"adbc.ingest.target_table": table.name, "adbc.ingest.target_db_schema": table.schema}
        with _sorted_errors(), adbc.AdbcStatement(self._connection) as command, batches:
            command.set_options(**where, **{"adbc.ingest.mode": "adbc.ingest.mode.append"})
            command.bind_stream(batches)
            return int(command.execute_update())


def role(name: str) -> str:
    return "PUBLIC" if name.lower() == "public" else quote(name.strip('"'))


@contextmanager
def _sorted_errors() -> Iterator[None]:
    try:
        yield
    except (adbc.Error, OSError, pa.ArrowException) as error:
        state = getattr(error, "sqlstate", None) or ""
        lost = not state and re.search("connection|server closed|timeout|timed out|COPY data", str(error))
        if lost or state.startswith(_PASSING):
            raise PassingError(_cause(error)) from None
        raise ServerError(_cause(error), state) from None


def _cause(error: Exception) -> str:
    """Postgres's own words, without the driver's wrapping or the SQL."""
    text = re.split(r"\n?(?:Query was:|LINE \d+:|CONTEXT:|\. SQLSTATE:)", str(error))[0]
    text = re.sub(r"^.*?(?:ERROR:|Failed to connect:)|^\w+: (\[libpq\])?", "", text, count=1, flags=re.DOTALL)
    return " ".join(text.replace("\nDETAIL: ", ".").split()).rstrip(".?") + "."


def _escaped(value: str) -> str:
    return value.replace("\\", "\\\\").replace("'", "\\'")
