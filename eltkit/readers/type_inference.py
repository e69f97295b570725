"""Finding the narrowest rule that takes every value of a column and loses nothing."""

import pyarrow as pa
import pyarrow.compute as pc

from eltkit.project.layout import Layout
from eltkit.readers.private_duckdb import private_connection
from eltkit.sql import causes, conversions
from eltkit.sql.types import TIMESTAMPTZ

_ISO = {"date": "DATE", "timestamp": "TIMESTAMP", "timestamptz": TIMESTAMPTZ, "time": "TIME"}
_USUAL_PRECISION, _MOST_PRECISION = 18, 38


class Profile:
    """`candidates` are the rules that every value so far has passed, the narrowest first."""

    def __init__(self, layout: Layout, type: pa.DataType) -> None:
        self.layout, self.type = layout, type
        self.empties = self.whole_digits = self.places = 0
        self.candidates: list[str] | None = None
        self.sample = ""
        point, grouped = f"[{layout.decimal}]", "(?:0|[1-9][0-9]*)"
        if layout.thousands:
            grouped = f"(?:{grouped}|[1-9][0-9]{{0,2}}(?:[{causes.THOUSANDS[layout.thousands]}][0-9]{{3}})+)"
        # No plus sign and no leading zero: phone numbers and codes have those.
        self.patterns = {
            "boolean": "(?i:true|false)",
            "integer": f"0|-?(?:[1-9][0-9]*|{grouped})",
            "decimal": f"-?{grouped}(?:{point}[0-9]+)?",
            "float": f"-?(?:0|[1-9][0-9]*)(?:{point}[0-9]+(?:[eE][-+]?[0-9][0-9]?)?|[eE][-+][0-9][0-9]?)?",
        }

    def add(self, column: pa.ChunkedArray) -> None:
        self.empties += column.null_count
        if self.type != pa.string() or self.candidates == [] or column.null_count == len(column):
            return
        values = pc.unique(column).drop_null()
        if self.candidates is None:
            self.sample = values[0].as_py()
            formats = causes.formats_that_fit(self.sample)
            self.candidates = [*self.patterns, *_ISO, *(f"date({format})" for format in formats)]
        self.candidates = [rule for rule in self.candidates if self._takes(rule, values)]
        if {"decimal", "float"} & set(self.candidates):
            self._measure(values)

    def _takes(self, rule: str, values: pa.Array) -> bool:
        if rule in self.patterns:
            return not pc.match_substring_regex(values, f"^(?:{self.patterns[rule]})$").false_count
        if not self.sample[:1].isalnum():
            return False
        conversion = conversions.iso(_ISO[rule]) if rule in _ISO else conversions.formatted(rule[5:-1])
        with private_connection() as connection:
            connection.register("found", pa.table({"text": values}))
            exact = conversion.exact("text", conversion.value("text"))
            return not connection.sql(f"FROM found WHERE ({exact}) IS NOT TRUE LIMIT 1").fetchall()

    def _measure(self, values: pa.Array) -> None:
        def longest(dropped: str) -> int:
            return int(pc.max(pc.binary_length(pc.replace_substring_regex(values, dropped, ""))).as_py())

        point = f"[{self.layout.decimal}]"
        self.whole_digits = max(self.whole_digits, longest(f"{point}.*|[^0-9]"))
        self.places = max(self.places, longest(f"^[^{self.layout.decimal}]*{point}?"))
        if self.candidates and "float" in self.candidates and longest("^[^1-9]*|[eE].*|[^0-9]") > 17:
            self.candidates.remove("float")

    @property
    def has_decimal_comma(self) -> bool:
        return not self.candidates and causes.marks_that_fit(self.sample)[:1] == [(",", None)]

    def verdict(self, among_decimal_commas: bool) -> tuple[str, str | None]:
        """The rule, and a note if the user has something to decide."""
        if self.type != pa.string():
            return _native(self.type), None
        if self.candidates is None:
            return "text", "has no values, so its type is unknown"
        digits = self.whole_digits + self.places
        rule = next(iter(self.candidates), "text")
        if rule == "integer" and digits > _USUAL_PRECISION:
            return "text", "has whole numbers too long for integer: decimal(38,0) may hold them"
        if rule == "decimal" and among_decimal_commas and self.places == 3 and self.layout.decimal == ".":
            return "text", "has a point that may mark thousands: set decimal and thousands, and infer again"
        if rule == "decimal":
            precision = _USUAL_PRECISION if digits <= _USUAL_PRECISION - 2 else _MOST_PRECISION
            return f"decimal({precision},{self.places})" if digits <= precision else "text", None
        if rule.startswith("date("):
            return self._dated(rule)
        if rule == "text" and (fits := causes.marks_that_fit(self.sample)) and fits[0] != (self.layout.decimal, None):
            return (
                rule,
                f'has values like "{self.sample}": if they are numbers, set decimal or thousands and infer again',
            )
        return rule, None

    def _dated(self, rule: str) -> tuple[str, str | None]:
        rivals = [other for other in self.candidates or () if "%m" in other]
        if len(rivals) > 1:
            return "text", f"is ambiguous: day and month can't be told apart. Choose {' or '.join(rivals)}"
        if "%y" in rule:
            return "text", f"has years of two digits. If they are from 1969 to 2068, choose {rule}"
        return rule, None


def _native(type: pa.DataType) -> str:
    types = pa.types
    if types.is_decimal(type):
        return f"decimal({type.precision},{type.scale})"
    if types.is_timestamp(type):
        return "text" if type.unit == "ns" else "timestamptz" if type.tz else "timestamp"
    rules = {
        "decimal(20,0)": types.is_uint64,
        "integer": types.is_integer,
        "float": types.is_floating,
        "boolean": types.is_boolean,
        "date": types.is_date,
        "time": types.is_time,
    }
    return next((rule for rule, fits in rules.items() if fits(type)), "text")
