"""What Postgres holds: a table's columns and keys, and its cursor."""

import json
from dataclasses import dataclass

from eltkit.engine.migrations import newer_format
from eltkit.errors import PassingError, TargetError
from eltkit.project.names import TableName
from eltkit.sql.text import literal, qualified, quote
from eltkit.targets.base import CURSOR_FORMAT, Cursor, TableRefusedError
from eltkit.targets.postgres.connection import Connection

CURSORS = "_eltkit_cursors"
_LONGEST_NAME = 63


@dataclass(frozen=True)
class Found:
    """A table under its own spelling. `columns` maps each name to its type, or its domain's."""

    name: TableName
    columns: dict[str, str]
    primary_key: list[str]

    def column(self, name: str) -> str | None:
        """A DBA's unquoted names are in lower case."""
        return (
            name if name in self.columns else next((own for own in self.columns if own.lower() == name.lower()), None)
        )


def check_name(name: str) -> None:
    if len(name.encode()) > _LONGEST_NAME:
        raise TableRefusedError(
            f'Postgres would shorten the name "{name}" to {_LONGEST_NAME} bytes. Use a shorter one.'
        )


def find_table(connection: Connection, table: TableName) -> Found | None:
    check_name(table.schema)
    check_name(table.name)
    spellings = ", ".join(f"to_regclass({literal(qualified(name))})" for name in _spellings(table))
    found = connection.rows(f"""
        SELECT n.nspname::text, c.relname::text, c.relkind::text, a.attname::text,
          CASE t.typtype WHEN 'd' THEN format_type(t.typbasetype, t.typtypmod) ELSE format_type(t.oid, a.atttypmod) END,
          EXISTS (SELECT FROM pg_index i WHERE i.indrelid = c.oid AND i.indisprimary AND a.attnum = ANY (i.indkey))
        FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
        JOIN pg_attribute a ON a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped
        JOIN pg_type t ON t.oid = a.atttypid
        WHERE c.oid = coalesce({spellings}) ORDER BY a.attnum""")
    if not found:
        return None
    if found[0][2] not in ("r", "p"):
        raise TableRefusedError(f"{table} is there already, and is not a table. Drop it, or use another name.")
    return Found(TableName(*found[0][:2]), {row[3]: row[4] for row in found}, [row[3] for row in found if row[5]])


def has_rows(connection: Connection, table: TableName) -> bool:
    return bool(connection.rows(f"SELECT EXISTS (SELECT FROM {qualified(table)})")[0][0])


def has_index(connection: Connection, name: TableName) -> bool:
    return _exists(connection, qualified(name))


def read_cursor(connection: Connection, table: TableName) -> Cursor | None:
    cursors = _cursors(connection, table.schema)
    query = f"SELECT format_version, version, token, details FROM {cursors} WHERE {_row_of(table)}"
    for format, version, token, details in connection.rows(query) if cursors else []:
        if format > CURSOR_FORMAT:
            raise TargetError(str(newer_format(f"the cursor of {table}", format, CURSOR_FORMAT)))
        return Cursor(version, token, **json.loads(details))
    return None


def claim_cursor(connection: Connection, table: TableName, expected: Cursor | None) -> TableName:
    """Lock a table's cursor until the transaction ends, if it is as expected. Returns the name for a new table."""
    schema = _schema(connection, table.schema)
    if not _cursors(connection, schema):
        connection.execute(f"SELECT pg_advisory_xact_lock(hashtext({literal(f'eltkit {schema.lower()}')}))")
        if not connection.rows(f"SELECT 1 FROM pg_namespace WHERE nspname = {literal(schema)}"):
            connection.execute(f"CREATE SCHEMA {quote(schema)}")
        connection.execute(
            f"CREATE TABLE IF NOT EXISTS {quote(schema)}.{CURSORS} (table_name text PRIMARY KEY, "
            "format_version integer, version bigint, token text, details text, published_at timestamptz)"
        )
    cursors, name = f"{quote(schema)}.{CURSORS}", literal(table.name.lower())
    if expected:
        claim = (
            f"UPDATE {cursors} SET published_at = now() WHERE {_row_of(table)} AND token = {literal(expected.token)}"
        )
    else:
        claim = f"INSERT INTO {cursors} (table_name, published_at) VALUES ({name}, now()) ON CONFLICT DO NOTHING"
    if connection.execute(claim) != 1:
        raise PassingError(f"another run published {table} meanwhile.")
    return TableName(schema, table.name)


def move_cursor(connection: Connection, table: TableName, cursor: Cursor) -> None:
    details = json.dumps({"adopted": cursor.adopted, "grants": cursor.grants, "notes": cursor.notes})
    connection.execute(
        f"UPDATE {quote(table.schema)}.{CURSORS} SET format_version = {CURSOR_FORMAT}, version = {cursor.version}, "
        f"token = {literal(cursor.token)}, details = {literal(details)} WHERE {_row_of(table)}"
    )


def _row_of(table: TableName) -> str:
    return f"table_name = {literal(table.name.lower())}"


def _spellings(table: TableName) -> list[TableName]:
    schemas, names = (table.schema, table.schema.lower()), (table.name, table.name.lower())
    return list(dict.fromkeys(TableName(schema, name) for schema in schemas for name in names))


def _schema(connection: Connection, schema: str) -> str:
    if schema == schema.lower():
        return schema
    names = f"{literal(schema)}, {literal(schema.lower())}"
    found = connection.rows(f"SELECT nspname::text FROM pg_namespace WHERE nspname IN ({names}) ORDER BY 1")
    return schema if (schema,) in found or not found else schema.lower()


def _cursors(connection: Connection, schema: str) -> str | None:
    """Each schema has its own cursors, so that no right beyond the schema is needed."""
    cursors = f"{quote(_schema(connection, schema))}.{CURSORS}"
    return cursors if _exists(connection, cursors) else None


def _exists(connection: Connection, relation: str) -> bool:
    return bool(connection.rows(f"SELECT to_regclass({literal(relation)}) IS NOT NULL")[0][0])
