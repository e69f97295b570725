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

    `limits` are further conditions, in which `{0}` stands for the value.
    """

    type: str
    length: int | None = None
    decimals: int | None = None
    limits: tuple[str, ...] = ()


@dataclass(frozen=True)
class LossyValue:
    column: Column
    value: str
    file_id: int | None


def fitted(column: Column, room: ColumnLimits) -> str:
    return conversions.between(column.type, room.type).value(quote(column.name))


def find_lossy_value(
    rows: DuckDBPyRelation, rooms: Sequence[tuple[Column, ColumnLimits]], *, from_files: bool
) -> LossyValue | None:
    """A value that its column would round, cut or refuse."""
    tests = [(column, test) for column, room in rooms if (test := _fits(column, room)) != "(true)"]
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


def _fits(column: Column, room: ColumnLimits) -> str:
    value = fitted(column, room)
    tests = [conversions.between(column.type, room.type).exact(quote(column.name), value)]
    if room.length is not None:
        tests.append(f"length({value}) <= {room.length}")
    if room.decimals is not None:
        tests.append(f"coalesce(microsecond({value}), 0) % {10 ** (6 - room.decimals)} = 0")
    return all_of([*tests, *(limit.format(value) for limit in room.limits)])
