"""How DuckDB's SQL is translated for Redshift."""

from typing import ClassVar

from eltkit.sql.types import TEXT
from eltkit.transpile.generator import Generator
from eltkit.transpile.values import Value


class RedshiftGenerator(Generator):
    types: ClassVar = {**Generator.types, TEXT: "VARCHAR(65535)"}
    supports_any = supports_range_frames = supports_lag_default = supports_covariance = False
    now = "CAST(SYSDATE AS TIMESTAMPTZ)"
    ends_with = "STRPOS(RIGHT({text}, LENGTH({part})), {part}) = 1"
    # Without TRUE, 31 June is read as 1 July.
    parse_time = "TO_{type}({text}, '{format}', TRUE)"
    epoch = "DATEDIFF(MICROSECOND, {start}, {moment}) * 0.000001"

    def name(self, name: str) -> str:
        return super().name(name.lower())

    def string(self, text: str) -> str:
        return super().string(text.replace("\\", "\\\\"))

    def shift(self, moment: str, unit: str, count: str) -> str:
        return f"DATEADD({unit.upper()}, {self.as_type(count, 'INTEGER')}, {moment})"

    def pads(self, value: Value) -> bool:
        return value.type == TEXT

    def exact(self, value: Value) -> str:
        """After the lowest character, no space is trailing."""
        return f"({value} || CHR(1))" if self.pads(value) else super().exact(value)

    def chosen(self, sql: str, like: Value) -> str:
        return f"LEFT({sql}, LENGTH({sql}) - 1)" if self.pads(like) else sql

    def keys(self, value: Value) -> list[str]:
        keys = super().keys(value)
        return [*keys, f"OCTET_LENGTH({value})"] if self.pads(value) else keys
