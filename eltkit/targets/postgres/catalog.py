"""What Postgres holds. A DBA's unquoted names are in lower case, so that spelling is tried too."""

from dataclasses import replace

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
          EXISTS (SELECT FROM pg_index i WHERE i.indrelid = c.oid AND i.indisprimary AND a.attnum = ANY (i.indkey)),
          c.oid::bigint, c.relhastriggers OR c.relhassubclass,
          c.relhasrules OR c.relrowsecurity
            OR EXISTS (SELECT FROM pg_collation WHERE oid = a.attcollation AND NOT collisdeterministic)
        FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
        JOIN pg_attribute a ON a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped
        JOIN pg_type t ON t.oid = a.atttypid
        WHERE c.oid = coalesce({spellings}) ORDER BY a.attnum""")
    if not found:
        return None
    schema, name, kind, *_, oid, may_have_triggers, _ = found[0]
    if kind not in ("r", "p"):
        raise not_a_table(table)
    columns, key = {row[3]: row[4] for row in found}, [row[3] for row in found if row[5]]
    plain = Found(TableName(schema, name), columns, key, oid, intercepts=any(row[-1] for row in found))
    return _with_triggers(connection, plain) if may_have_triggers else plain


def _with_triggers(connection: Connection, table: Found) -> Found:
    """Foreign keys work by triggers too."""
    ((triggered, referenced),) = connection.rows(f"""
        WITH RECURSIVE parts(oid) AS (
          SELECT {table.identity}::oid UNION SELECT inhrelid FROM pg_inherits JOIN parts ON inhparent = parts.oid)
        SELECT EXISTS (SELECT FROM pg_trigger JOIN parts ON tgrelid = parts.oid WHERE NOT tgisinternal),
          EXISTS (SELECT FROM pg_constraint WHERE confrelid = {table.identity})""")
    reached = f"""
        WITH RECURSIVE links AS (SELECT confrelid, conrelid FROM pg_constraint WHERE confdeltype IN ('c', 'n', 'd')),
        reached(oid) AS (
          SELECT conrelid FROM links WHERE confrelid = {table.identity}
          UNION SELECT conrelid FROM links JOIN reached ON confrelid = reached.oid)
        SELECT nspname::text, relname::text FROM reached JOIN pg_class c USING (oid)
        JOIN pg_namespace n ON n.oid = relnamespace"""
    cascades = [TableName(*row) for row in connection.rows(reached)] if referenced else []
    intercepts = table.intercepts or triggered or table.name in cascades
    return replace(table, intercepts=intercepts, referenced=referenced, cascades=cascades)


def _spellings(table: TableName) -> list[TableName]:
    schemas, names = (table.schema, table.schema.lower()), (table.name, table.name.lower())
    return list(dict.fromkeys(TableName(schema, name) for schema in schemas for name in names))


def find_schema(connection: Connection, schema: str) -> str:
    if schema == schema.lower():
        return schema
    names = f"{literal(schema)}, {literal(schema.lower())}"
    found = connection.rows(f"SELECT nspname::text FROM pg_namespace WHERE nspname IN ({names}) ORDER BY 1")
    return schema if (schema,) in found or not found else schema.lower()
