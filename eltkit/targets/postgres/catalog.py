"""What Postgres holds. A DBA's unquoted names are in lower case, so that spelling is tried too."""

from eltkit.project.names import TableName
from eltkit.sql.text import literal, qualified
from eltkit.targets.relational.connection import Connection, Found, not_a_table


def find_table(connection: Connection, table: TableName) -> Found | None:
    """A column of a domain has the domain's type."""
    connection.dialect.check_name(table.schema)
    connection.dialect.check_name(table.name)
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
        raise not_a_table(table)
    return Found(TableName(*found[0][:2]), {row[3]: row[4] for row in found}, [row[3] for row in found if row[5]])


def _spellings(table: TableName) -> list[TableName]:
    schemas, names = (table.schema, table.schema.lower()), (table.name, table.name.lower())
    return list(dict.fromkeys(TableName(schema, name) for schema in schemas for name in names))


def find_schema(connection: Connection, schema: str) -> str:
    if schema == schema.lower():
        return schema
    names = f"{literal(schema)}, {literal(schema.lower())}"
    found = connection.rows(f"SELECT nspname::text FROM pg_namespace WHERE nspname IN ({names}) ORDER BY 1")
    return schema if (schema,) in found or not found else schema.lower()
