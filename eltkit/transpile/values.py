"""An expression in the target's SQL, with the type that DuckDB gives it."""

from dataclasses import dataclass
from typing import Any

from eltkit.sql.types import INTEGERS, decimal_digits

# A part of the tree that DuckDB's json_serialize_sql gives.
Node = dict[str, Any]
NULL = '"NULL"'


class UntranslatableError(Exception):
    """A construct has no translation that is known to mean the same. `offset` is its place in the query, in bytes."""

    def __init__(self, construct: str, advice: str = "") -> None:
        super().__init__(construct)
        self.construct, self.advice = construct, advice
        self.offset: int | None = None


@dataclass(frozen=True)
class Value:
    """A translated expression. `sql` can be an operand as it stands, and a number is exact if DuckDB's is."""

    sql: str
    type: str
    # The same as a condition, since some databases keep conditions and values apart.
    test: str | None = None
    # In DuckDB's SQL, and as its text, which is None for NULL.
    constant: str | None = None
    text: str | None = None
    # An interval's parts, each a unit and a number.
    steps: tuple[tuple[str, str], ...] = ()
    # A DOUBLE that is known to be a whole number.
    whole: bool = False
    never_zero: bool = False
    # Text that may be empty, in a database that would take it for NULL.
    maybe_empty: bool = False

    def __str__(self) -> str:
        if not self.sql:
            raise UntranslatableError(f"a value of type {self.type}")
        return self.sql


def is_exact(type: str) -> bool:
    return type in INTEGERS or decimal_digits(type) is not None


def scale_of(type: str) -> int:
    return (decimal_digits(type) or (0, 0))[1]
