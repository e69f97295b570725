"""What a SQLite file holds."""

import re

from eltkit.project.names import TableName
from eltkit.sql.text import literal
from eltkit.targets.relational.connection import Connection, TableInfo, not_a_table
from eltkit.targets.sqlite.dialect import Sqlite, flat, unflat


def kind_of(connection: Connection, name: TableName) -> str | None:
    query = f"SELECT type FROM sqlite_master WHERE name = {literal(flat(name))} COLLATE NOCASE"
    return next((kind for (kind,) in connection.rows(query)), None)


def find_table(connection: Connection, table: TableName) -> TableInfo | None:
    if not (kind := kind_of(connection, table)):
        return None
    if kind != "table":
        raise not_a_table(table)
    found = connection.rows(f"SELECT name, type, pk FROM pragma_table_info({literal(flat(table))})")
    columns, key = {name: type for name, type, _ in found}, [name for name, _, key in found if key]
    name = f"{literal(flat(table))} COLLATE NOCASE"
    objects = connection.rows(f"SELECT type, name, sql FROM sqlite_master WHERE tbl_name = {name} AND sql IS NOT NULL")
    if isinstance(dialect := connection.dialect, Sqlite):
        dialect.index_definitions[dialect.qualified(table)] = {
            own: sql for type, own, sql in objects if type == "index"
        }
    definitions = " ".join(sql for _, _, sql in objects)
    intercepts = re.search(r"\b(TRIGGER|CONFLICT|COLLATE)\b", definitions, re.IGNORECASE)
    links = connection.rows(
        "SELECT m.name, on_delete FROM sqlite_master m, pragma_foreign_key_list(m.name) "
        f"WHERE m.type = 'table' AND m.sql LIKE '%REFERENCES%' AND \"table\" = {name}"
    )
    cascades = [unflat(other) for other, action in links if action not in ("NO ACTION", "RESTRICT")]
    return TableInfo(table, columns, key, intercepts=bool(intercepts), referenced=bool(links), cascades=cascades)
