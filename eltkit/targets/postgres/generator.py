"""How DuckDB's SQL is translated for Postgres."""

from typing import ClassVar

from eltkit.sql.types import INTEGERS, TEXT
from eltkit.targets.postgres.patterns import FUNCTIONS
from eltkit.transpile.generator import Generator
from eltkit.transpile.values import Value


class PostgresGenerator(Generator):
    types: ClassVar = {**Generator.types, TEXT: "TEXT"}
    functions = FUNCTIONS
    supports_recursion = supports_except_all = supports_interval_frames = supports_any_count = True
    byte_order = ' COLLATE "C"'
    repeat = "REPEAT({text}, {count})"
    last_day = "(DATE_TRUNC('month', {moment}) + INTERVAL '1 month - 1 day')"
    epoch = "EXTRACT(EPOCH FROM {moment})"
    string_agg = "STRING_AGG({text}, {separator} ORDER BY {order})"
    first_by_order = "(ARRAY_AGG({value} ORDER BY {order}) FILTER (WHERE {only}))[1]"

    def literal(self, type: str, text: str) -> str:
        return f"CAST('{text}' AS UUID)" if type == "UUID" else super().literal(type, text)

    def cast(self, value: Value, type: str) -> str | None:
        if value.type == "DOUBLE" and type in INTEGERS and INTEGERS[type][1] < 2**63:
            # DuckDB takes halves to the even number here, as Postgres does.
            return self.as_type(self.as_type(value, "BIGINT"), type)
        if (value.type, type) == ("TIMESTAMP", TEXT):
            return self.as_type(value, TEXT)
        if (value.type, type) == (TEXT, "TIMESTAMP"):
            # Postgres has its own readings of other forms, and rounds nanoseconds. Those are made to fail.
            is_iso = f"{value} ~ '^[0-9]{{4}}-[^.]*([.][0-9]{{1,6}}Z?)?$'"
            return self.as_type(f"CASE WHEN {is_iso} THEN {value} ELSE 'not ISO: ' || {value} END", type)
        return None

    def change_case(self, text: Value, function: str, mapped: str) -> str:
        # The database's own collation may know only ASCII. ICU expands a few ligatures, and then the query fails.
        result = f'{function}({mapped} COLLATE "und-x-icu") COLLATE "C"'
        if function == "LOWER":
            return f"({result})"
        failure = f"CAST(CAST('upper() would differ from DuckDB for: ' || {text} AS INTEGER) AS TEXT)"
        return f"CASE WHEN LENGTH({result}) > LENGTH({text}) THEN {failure} ELSE {result} END"
