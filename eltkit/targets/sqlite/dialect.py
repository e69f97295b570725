"""SQLite's SQL and types. Decimals and times are stored as text, since a REAL would round them."""

import re
from collections.abc import Sequence
from functools import cached_property

from eltkit.project.names import TableName
from eltkit.sql.text import quote
from eltkit.sql.types import INTEGERS, TEXT, TIMESTAMPTZ, decimal_digits
from eltkit.targets.fitting import ColumnLimits
from eltkit.targets.relational.dialect import BLOB_FROM_TEXT, Dialect, Size, TypeMapping

MAIN = "main"
_PLAIN = {"BOOLEAN": "BOOLEAN", "FLOAT": "REAL", "DOUBLE": "REAL", "BLOB": "BLOB"}
# TEXT in a column's type makes SQLite leave its values alone. The rest says how they are spelt.
_AS_TEXT = {name: f"TEXT {name}" for name in ("DATE", "TIME", "TIMESTAMP")} | {TIMESTAMPTZ: "TEXT TIMESTAMPTZ"}
_ENGINE_TYPES = {theirs: ours for ours, theirs in _AS_TEXT.items()}
_ENGINE_TYPES |= {"DATE": "DATE", "TIME": "TIME", "DATETIME": "TIMESTAMP", "TIMESTAMP": "TIMESTAMP"}


class Sqlite(Dialect):
    name, title, longest_name = "sqlite", "SQLite", 1 << 16
    cursor_columns = (
        "table_name TEXT, piece INTEGER, format_version INTEGER, version INTEGER, token TEXT, details TEXT, "
        "published_at TEXT, PRIMARY KEY (table_name, piece)"
    )
    has_users, index_stops_retyping = False, True
    create_stage = "CREATE TEMP TABLE {name} ({columns})"
    drop_stage = "DROP TABLE temp.{name}"

    @cached_property
    def index_definitions(self) -> dict[str, dict[str, str]]:
        """The SQL of each index, by its table's SQL and then its name. The catalog fills it in."""
        return {}

    def qualified(self, table: TableName) -> str:
        return quote(flat(table))

    def indexing(self, beside: TableName, name: str, table: str, key: str) -> str:
        return super().indexing(beside, flat(TableName(beside.schema, name)), table, key)

    def renaming_table(self, table: TableName, name: str) -> str:
        return super().renaming_table(table, flat(TableName(table.schema, name)))

    def column_type_for(self, type: str, size: Size | None = None) -> str:
        if decimal_digits(type):
            return f"TEXT {type}"
        narrow = type in INTEGERS and type not in ("UBIGINT", "HUGEINT", "UHUGEINT", "BIGNUM")
        return "INTEGER" if narrow else _PLAIN.get(type) or _AS_TEXT.get(type, "TEXT")

    def mapping_for(self, type: str, column_type: str) -> TypeMapping | None:
        """By SQLite's own rules for what a declared type does to a value."""
        declared = column_type.upper()
        if engine_type := _ENGINE_TYPES.get(declared) or (declared.startswith("TEXT DECIMAL(") and declared[5:]):
            in_utc = "({0} AT TIME ZONE 'UTC')::VARCHAR || '+00:00'" if engine_type == TIMESTAMPTZ else "{0}::VARCHAR"
            return TypeMapping(
                ColumnLimits(engine_type, conditions=(("isfinite({0})",) if engine_type == TIMESTAMPTZ else ())),
                send=in_utc,
            )
        if "INT" in declared or declared == "BOOLEAN":
            return TypeMapping(ColumnLimits("BIGINT" if "INT" in declared else declared))
        if re.search("CHAR|CLOB|TEXT", declared):
            # SQLite ignores a length, but the programs that read the table may rely on it.
            return TypeMapping(ColumnLimits(TEXT, length=next(map(int, re.findall("[0-9]+", declared)), None)))
        if "BLOB" in declared:
            return TypeMapping(ColumnLimits("BLOB"), back=BLOB_FROM_TEXT) if type == "BLOB" else None
        # SQLite stores NaN as NULL.
        return TypeMapping(ColumnLimits("DOUBLE", conditions=("NOT isnan({0})",))) if declared else None

    def retyping(self, table: str, column: str, old: str, new: str, column_type: str, *, empty: bool) -> list[str]:
        scales = [0 if type in INTEGERS else (decimal_digits(type) or (0, None))[1] for type in (old, new)]
        if empty or (old not in _PLAIN and new == TEXT) or (old in INTEGERS and column_type == "REAL"):
            value = "NULL" if empty else column
        elif (old, new) == ("DATE", "TIMESTAMP"):
            value = f"{column} || CASE WHEN {column} LIKE '%infinity' THEN '' ELSE ' 00:00:00' END"
        elif scales[0] is not None and scales[1] is not None:
            # A column whose change was put off may have values of both types.
            point = f"CASE WHEN instr({column}, '.') THEN '' ELSE '.' END" if scales[1] else "''"
            padded = f"{column} || {point} || '{'0' * scales[1]}'"
            value = f"substr({padded}, 1, instr({padded}, '.') + {scales[1]})" if scales[1] else column
            # A DECIMAL with no whole digits is printed as .5
            if decimal_digits(old) == (scales[0],) * 2 and decimal_digits(new) != (scales[1],) * 2:
                value = f"replace({value}, '.', '0.')"
        else:
            return []
        return self.swapping(table, column, column_type, value)

    def remedy(self, table: str, column: str, column_type: str, type: str, size: Size | None) -> str:
        wanted = self.column_type_for(type)
        swapping = self.swapping(table, column, "TEXT" if wanted == column_type else wanted, column)
        # A column that is in an index can't be dropped.
        named = re.compile(rf"\(.*(?<!\w){re.escape(column[1:-1])}(?!\w)", re.IGNORECASE | re.DOTALL)
        indexes = {name: sql for name, sql in self.index_definitions.get(table, {}).items() if named.search(sql)}
        return "; ".join([*(f"DROP INDEX {quote(name)}" for name in indexes), *swapping, *indexes.values()])

    def same(self, left: str, right: str, column_type: str) -> str:
        """The column on the left gives the collation, and an index serves only under its own. So both get a turn."""
        return f"{left} = {right} AND {right} = {left}"

    def differ(self, pairs: Sequence[tuple[str, str, str]]) -> str:
        left, right = (", ".join(f"{pair[side]} COLLATE BINARY" for pair in pairs) for side in (0, 1))
        return f"({left}) IS NOT ({right})"


def flat(table: TableName) -> str:
    """A file has one schema, so any other becomes part of the name."""
    return table.name if table.schema == MAIN else str(table)


def unflat(name: str) -> TableName:
    schema, _, table = name.rpartition(".")
    return TableName(schema or MAIN, table)
