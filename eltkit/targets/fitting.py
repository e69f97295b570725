"""Fitting the engine's values to a target's columns, exactly or not at all. The engine does the work."""

from collections.abc import Sequence
from dataclasses import dataclass

from duckdb import DuckDBPyRelation

from eltkit.project.names import FILE_ID
from eltkit.sql import conversions
from eltkit.sql.text import all_of, quote
from eltkit.sql.types import Column

CALENDAR = "isfinite({0}) AND year({0}) BETWEEN 1 AND 9999"


@dataclass(frozen=True)
class ColumnLimits:
    """What a target's column can hold, as a DuckDB type, with a limit on characters or on a second's decimals.

    Values must also meet the `conditions`, in which `{0}` stands for the value.
    """

    type: str
    length: int | None = None
    decimals: int | None = None
    conditions: tuple[str, ...] = ()


@dataclass(frozen=True)
class LossyValue:
    """A value that a column would round, cut or refuse, and the file that brought it."""

    column: Column
    value: str
    file_id: int | None


def fitted(column: Column, limits: ColumnLimits) -> str:
    return conversions.between(column.type, limits.type).value(quote(column.name))


def find_lossy_value(
    rows: DuckDBPyRelation, limits_by_column: Sequence[tuple[Column, ColumnLimits]], *, from_files: bool
) -> LossyValue | None:
    """A value that its column would round, cut or refuse."""
    tests = [(column, test) for column, limits in limits_by_column if (test := _fits(column, limits)) != "(true)"]
    if not tests:
        return None
    file = FILE_ID if from_files else "NULL::BIGINT"
    found = rows.aggregate(
        ", ".join(
            f"min(({file}, {quote(column.name)}::VARCHAR)) "
            f"FILTER ({quote(column.name)} IS NOT NULL AND NOT coalesce({test}, false))"
            for column, test in tests
        )
    ).fetchall()[0]
    return next(
        (LossyValue(column, bad[1], bad[0]) for (column, _), bad in zip(tests, found, strict=True) if bad), None
    )


def _fits(column: Column, limits: ColumnLimits) -> str:
    value = fitted(column, limits)
    tests = [conversions.between(column.type, limits.type).exact(quote(column.name), value)]
    if limits.length is not None:
        tests.append(f"length({value}) <= {limits.length}")
    if limits.decimals is not None:
        tests.append(f"coalesce(microsecond({value}), 0) % {10 ** (6 - limits.decimals)} = 0")
    return all_of([*tests, *(condition.format(value) for condition in limits.conditions)])
