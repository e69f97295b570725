"""An expression in the target's SQL, with the type that DuckDB gives it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import duckdb

from eltkit.sql.text import literal, quote
from eltkit.sql.types import INTEGERS, TEXT, TIMESTAMPTZ, decimal_digits

# A part of the tree that DuckDB's json_serialize_sql gives.
Node = dict[str, Any]
NULL = '"NULL"'
_LONGEST_SQL = 1 << 20
_TYPES = {
    "BOOLEAN": ("BOOLEAN", "BOOLEAN", "NUMBER(1)"),
    "FLOAT": ("REAL", "REAL", "BINARY_FLOAT"),
    "DOUBLE": ("DOUBLE PRECISION", "DOUBLE PRECISION", "BINARY_DOUBLE"),
    TEXT: ("TEXT", "VARCHAR(65535)", "VARCHAR2(4000)"),
    "DATE": ("DATE", "DATE", "DATE"),
    "TIME": ("TIME", "TIME", None),
    "TIMESTAMP": ("TIMESTAMP", "TIMESTAMP", "TIMESTAMP"),
    TIMESTAMPTZ: ("TIMESTAMPTZ", "TIMESTAMPTZ", "TIMESTAMP WITH TIME ZONE"),
}
_DIALECTS = ("postgres", "redshift", "oracle")
_SAME = "as on Postgres"


class UntranslatableError(Exception):
    """`construct` has no spelling that is known to mean the same. `offset` is its place in the query, in bytes."""

    def __init__(self, construct: str, advice: str = "") -> None:
        super().__init__(construct)
        self.construct, self.advice = construct, advice
        self.offset: int | None = None


@dataclass(frozen=True)
class Value:
    """`sql` can be an operand as it stands. Whatever its type there, a number is exact if DuckDB's is."""

    sql: str
    type: str
    # The same as a condition, since Oracle keeps conditions and values apart.
    test: str | None = None
    # In DuckDB's SQL, and as its text, which is None for NULL.
    constant: str | None = None
    text: str | None = None
    # An interval's parts, each a unit and a number.
    steps: tuple[tuple[str, str], ...] = ()
    # A DOUBLE that is known to be a whole number.
    whole: bool = False
    never_zero: bool = False
    # Text that may be empty, which Oracle would take for NULL.
    hollow: bool = False

    def __str__(self) -> str:
        if not self.sql:
            raise UntranslatableError(f"a value of type {self.type}")
        return self.sql


def is_exact(type: str) -> bool:
    return type in INTEGERS or decimal_digits(type) is not None


def scale_of(type: str) -> int:
    return (decimal_digits(type) or (0, 0))[1]


class Speller:
    """Spells for one dialect, and asks DuckDB for types and constants."""

    def __init__(self, connection: duckdb.DuckDBPyConnection, dialect: str) -> None:
        self.connection, self.dialect = connection, dialect
        self.oracle, self.redshift = dialect == "oracle", dialect == "redshift"
        self._types: dict[str, str] = {}
        self.reads_clock = False

    def pick(self, what: str, postgres: str | None, redshift: str | None = _SAME, oracle: str | None = _SAME) -> str:
        """None stands for a dialect that has no such thing."""
        chosen = (postgres, redshift, oracle)[_DIALECTS.index(self.dialect)]
        if (chosen := postgres if chosen is _SAME else chosen) is None:
            raise UntranslatableError(what)
        return chosen

    def fold(self, name: str) -> str:
        return name.upper() if self.oracle else name.lower() if self.redshift else name

    def name(self, name: str) -> str:
        return quote(self.fold(name))

    def string(self, text: str) -> str:
        return literal(text.replace("\\", "\\\\") if self.redshift else text)

    def type(self, type: str) -> str:
        if digits := decimal_digits(type):
            return f"{'NUMBER' if self.oracle else 'DECIMAL'}({digits[0]},{digits[1]})"
        if type in INTEGERS:
            high = INTEGERS[type][1]
            name = "INTEGER" if high < 2**31 else "BIGINT" if high < 2**63 else "DECIMAL(38,0)"
            return f"NUMBER({min(len(str(high)), 38)})" if self.oracle else name
        return self.pick(f"the type {type}", *_TYPES.get(type, (None,) * 3))

    def as_type(self, sql: object, type: str) -> str:
        return f"CAST({sql} AS {self.type(type)})"

    def value(self, sql: str, type: str, **traits: Any) -> Value:
        if len(sql) > _LONGEST_SQL:
            raise UntranslatableError("an expression this deep", "Split it with a WITH clause.")
        return Value(sql, type, **traits)

    def condition(self, test: str, *, nullable: bool = True) -> Value:
        otherwise = f"WHEN NOT ({test}) THEN 0" if nullable else "ELSE 0"
        sql = f"CASE WHEN {test} THEN 1 {otherwise} END" if self.oracle else f"({test})"
        return self.value(sql, "BOOLEAN", test=f"({test})")

    def test(self, value: Value) -> str:
        if value.type == NULL:
            value = self.constant("NULL::BOOLEAN")
        if value.type != "BOOLEAN":
            raise UntranslatableError(f"a {value.type} as a condition", "Compare it with something.")
        return value.test or (f"({value} = 1)" if self.oracle else str(value))

    def ordered(self, value: Value) -> str:
        """DuckDB orders text by its bytes."""
        exact = self.exact(value)
        return f'({exact} COLLATE "C")' if value.type == TEXT and self.dialect == "postgres" else exact

    def pads(self, value: Value) -> bool:
        """Whether the target would overlook trailing spaces in comparing it."""
        return self.redshift and value.type == TEXT

    def exact(self, value: Value) -> str:
        """One value that compares as DuckDB's does. After the lowest character, no space is trailing."""
        return f"({value} || CHR(1))" if self.pads(value) else self.comparable(value)

    def chosen(self, sql: str, like: Value) -> str:
        """The value itself, given `sql` that picks one of several which are `ordered`."""
        return f"LEFT({sql}, LENGTH({sql}) - 1)" if self.pads(like) else sql

    def comparable(self, value: Value) -> str:
        """Other types are stored as text, or compare in their own way."""
        if value.hollow:
            raise UntranslatableError(
                "text that may be empty", "Oracle takes it for NULL: say so with nullif(..., '')."
            )
        if not (is_exact(value.type) or value.type in (*_TYPES, NULL, "UUID")):
            raise UntranslatableError(f"comparing values of type {value.type}")
        return str(value)

    def keys(self, value: Value) -> list[str]:
        """What to group or join by."""
        return [self.comparable(value), *([f"OCTET_LENGTH({value})"] if self.pads(value) else [])]

    def result(self, template: str, arguments: Sequence[Value]) -> str:
        """The type of a DuckDB expression, in which `{}` stands for the arguments."""
        spelt = ", ".join(value.constant or f"c{n}" for n, value in enumerate(arguments))
        columns = ", ".join(["1", *(f"NULL::{v.type} AS c{n}" for n, v in enumerate(arguments) if not v.constant)])
        query = f"SELECT {template.replace('{}', spelt)} FROM (SELECT {columns})"
        if query not in self._types:
            try:
                self._types[query] = str(self.connection.sql(query).types[0])
            except duckdb.Error:
                types = " and ".join(dict.fromkeys(value.type for value in arguments))
                raise UntranslatableError(f"mixing {types}", "Cast them to one type.") from None
        return self._types[query]

    def constant(self, expression: str) -> Value:
        try:
            type, text = self.connection.execute(f"SELECT typeof({expression}), ({expression})::VARCHAR").fetchall()[0]
        except duckdb.Error as error:
            raise UntranslatableError(f"the constant {expression}", str(error).splitlines()[0]) from None
        value = Value("", type, constant=expression, text=text, hollow=self.oracle and text == "")
        if type == "INTERVAL" and text:
            return replace(value, steps=self._steps(expression))
        try:
            return replace(value, sql=self._literal(type, text))
        except UntranslatableError:
            return value

    def _steps(self, interval: str) -> tuple[tuple[str, str], ...]:
        months, days = f"year({interval}) * 12 + month({interval})", f"day({interval})"
        rest = f"(hour({interval}) * 60 + minute({interval})) * 60000000 + microsecond({interval})"
        months, days, micros = self.connection.execute(f"SELECT {months}, {days}, {rest}").fetchall()[0]
        if micros % 1_000_000:
            raise UntranslatableError("an interval with a fraction of a second")
        parts = {"month": months, "day": days, "second": micros // 1_000_000}
        return tuple((unit, f"({count})") for unit, count in parts.items() if count) or (("day", "0"),)

    def _literal(self, type: str, text: str | None) -> str:
        if text is None:
            return "NULL" if type == NULL else self.as_type("NULL", type)
        if type == "BOOLEAN":
            return str(int(text == "true")) if self.oracle else text.upper()
        if is_exact(type):
            return f"({text})" if text.startswith("-") else text
        if type == TEXT and "\0" not in text:
            return self.string(text)
        if type in ("FLOAT", "DOUBLE"):
            words = {"nan": "NaN", "-nan": "NaN", "inf": "Infinity", "-inf": "-Infinity"}
            return self.as_type(literal(text if self.oracle else words.get(text, text)), type)
        if type == "UUID":
            return self.pick("a UUID", f"CAST('{text}' AS UUID)", f"'{text}'", f"'{text}'")
        if type in ("DATE", "TIMESTAMP", "TIME", TIMESTAMPTZ) and text[0].isdigit() and "BC" not in text:
            if self.oracle and type == TIMESTAMPTZ:
                return f"TIMESTAMP '{text.removesuffix('+00')} +00:00'"
            return f"{self.type(type)} '{text}'" if self.oracle else self.as_type(literal(text), type)
        raise UntranslatableError(f"a value of type {type}")


@dataclass(frozen=True)
class Call:
    """A function's translated arguments, and the type of its result."""

    speller: Speller
    name: str
    arguments: Sequence[Value]
    type: str

    def refuse(self, detail: str = "", advice: str = "") -> UntranslatableError:
        shown = f"{self.name}()" if self.name[0].isalpha() else f"the operator {self.name}"
        return UntranslatableError(f"{shown} {detail or 'of ' + ', '.join(v.type for v in self.arguments)}", advice)

    def pick(self, postgres: str | None, redshift: str | None = _SAME, oracle: str | None = _SAME) -> str:
        return self.speller.pick(f"{self.name}()", postgres, redshift, oracle)

    def fixed(self, position: int, default: str | None = None) -> str:
        """An argument that must be a constant."""
        text = self.arguments[position].text if position < len(self.arguments) else default
        if text is None:
            raise self.refuse(f"whose argument {position + 1} is not a constant")
        return text

    def takes(self, *counts: int) -> None:
        if len(self.arguments) not in counts:
            raise self.refuse(f"with {len(self.arguments)} arguments")
