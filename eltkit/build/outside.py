"""Inputs that eltkit does not fill: tables and views in the engine or an attached DuckDB file, and local files."""

import hashlib
import re
from dataclasses import dataclass
from pathlib import Path

from eltkit.engine.connection import CATALOG
from eltkit.engine.digests import IN_ENGINE, Digests, trusted_signature
from eltkit.engine.engine import Engine
from eltkit.project.names import TableName
from eltkit.sql.analysis.tokens import tokenize
from eltkit.sql.exact import checksum
from eltkit.sql.text import literal, quote

# A database, a schema and a name, in lower case.
Address = tuple[str, ...]
MAIN: Address = (CATALOG, "main")
_ENTRIES = """
    SELECT database_name, schema_name, name, is_view, sql, type, path FROM (
        SELECT database_name, schema_name, table_name AS name, false AS is_view, sql FROM duckdb_tables()
        UNION ALL SELECT database_name, schema_name, view_name, true, sql FROM duckdb_views() WHERE NOT internal
    ) JOIN duckdb_databases() USING (database_name)
"""


@dataclass(frozen=True)
class Entry:
    """A table or view in the catalog. `type` and `file` are those of its database."""

    database: str
    schema: str
    name: str
    is_view: bool
    definition: str
    type: str
    file: str | None

    @property
    def sql(self) -> str:
        return ".".join(map(quote, (self.database, self.schema, self.name)))

    @property
    def label(self) -> str:
        return f"{self.database}.{self.schema}.{self.name}".removeprefix(f"{CATALOG}.")

    @property
    def is_local(self) -> bool:
        """Whether it is in a DuckDB database on this machine, and outlives the statement that reads it."""
        return self.type == "duckdb" and self.database != "temp" and not is_remote(self.file or "")

    @property
    def query(self) -> str:
        """A view's SELECT."""
        start = next(token.end for token in tokenize(self.definition) if token.text.upper() == "AS")
        return self.definition[start:]


def is_remote(path: str) -> bool:
    return re.match(r"\w\w+:", path) is not None


def meanings(engine: Engine, path: list[str], home: Address) -> set[Address]:
    """All that a table's name may stand for in a query, or in a view whose database and schema are `home`."""
    *before, name = (part.lower() for part in path)
    searched = [entry.strip().replace('"', "").lower().split(".") for entry in _search_path(engine).split(",") if entry]
    databases = {CATALOG, "temp", home[0], *(entry[0] for entry in searched)}
    schemas = {"main", home[1], *(entry[-1] for entry in searched)}
    if len(before) > 1:
        return {(*before, name)}
    if before:
        return {(database, before[0], name) for database in databases} | {(before[0], own, name) for own in schemas}
    return {(database, schema, name) for database in databases for schema in schemas}


def _search_path(engine: Engine) -> str:
    return str(engine.value("SELECT current_setting('search_path')"))


def find(engine: Engine, address: Address) -> Entry | None:
    digests = engine.digests or Digests()
    if (catalog := digests.catalog) is None:
        entries = (Entry(*row) for row in engine.rows(_ENTRIES))
        catalog = digests.catalog = {(e.database.lower(), e.schema.lower(), e.name.lower()): e for e in entries}
    return catalog.get(address)


def rows_digest(engine: Engine, table: str, *, in_order: bool = False) -> str:
    """A digest of a table's columns and rows."""
    columns = engine.describe(table)
    return _short([columns, engine.rows(checksum(table, columns, in_order=in_order)), *collations(engine, table)])


def collations(engine: Engine, table: str) -> list[str]:
    """The types of a table's columns if any has a collation, which no description of them shows."""
    plan = str(engine.value(f"SELECT json_serialize_plan({literal(f'FROM {table}')}, skip_empty := true)"))
    return re.findall(r'"(?:id|collation)":"([^"]*)"', plan) if '"collation"' in plan else []


def table_digest(engine: Engine, table: Entry) -> str:
    """It covers the order of the rows too, which a query may depend on."""
    assert engine.digests
    if "GENERATED ALWAYS AS" in table.definition:
        # Such a column is worked out as it is read, perhaps from the clock.
        signature = None
    elif table.database != CATALOG:
        signature = table.file and trusted_signature(table.file, f"{table.file}.wal")
    else:
        # eltkit itself may write to a table that it has a state for, or that holds failing rows.
        own = engine.state(TableName(table.schema, table.name)).columns or re.search("eltkit|dbt_test__", table.schema)
        signature = None if own else IN_ENGINE
    rows = engine.digests.get(table.sql, signature, lambda: rows_digest(engine, table.sql, in_order=True))
    return _short([table.definition, rows])


def local_files(engine: Engine, pattern: str) -> list[str]:
    """The files that DuckDB finds for a path, a glob or a folder. None are given unless all are ordinary local ones."""
    if is_remote(pattern):
        return []
    for tried in (pattern, f"{pattern.rstrip('/')}/**"):
        if found := [Path(path).absolute() for (path,) in engine.rows(f"FROM glob({literal(tried)})")]:
            # DuckDB reads a database file as a table too, and its latest rows may be in its log.
            logs = [log for path in found for end in (".wal", "-wal") if (log := Path(f"{path}{end}")).exists()]
            return list(map(str, found + logs)) if all(path.is_file() for path in found) else []
    return []


def files_digest(engine: Engine, paths: list[str], *, dated: bool = False) -> str | None:
    """A digest of the files' names and contents, or None if one can't be read."""
    assert engine.digests
    try:
        return _short([(p, engine.digests.of_file(p), dated and Path(p).stat().st_mtime_ns) for p in paths])
    except OSError:
        return None


def _short(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:24]
