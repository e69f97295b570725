"""Giving the values that earlier rules have read the types that their columns have now."""

from collections.abc import Sequence
from dataclasses import replace

from eltkit.engine.receipts import Receipt
from eltkit.engine.schema import value_at_risk
from eltkit.engine.table import Table
from eltkit.errors import ReplayError
from eltkit.load.readings import Reading
from eltkit.sql import conversions
from eltkit.sql.staging import STAGED, Staged
from eltkit.sql.text import quote
from eltkit.sql.types import TEXT, Column, holds


def retyped_columns(table: Table, columns: Sequence[Column]) -> dict[Column, Column]:
    """Those of the columns whose values must take another type, each with the column that the table has for it."""
    stored = {name.lower(): type for name, type in table.engine.state(table.name).columns}
    now = {own: Column(own.name, stored.get(own.name.lower(), own.type)) for own in columns}
    return {then: own for then, own in now.items() if not holds(then.type, own.type)}


def present_value(value: str, then: Column, now: Column, reading: Reading) -> str:
    """SQL for a value as the table would hold it. An integer that was a decimal before it was text is spelt 5.00."""
    last = reading.spelt_as.get(then.name.lower(), then.type) if now.type == TEXT != then.type else then.type
    return conversions.between(last, now.type).value(conversions.between(then.type, last).value(value))


def in_present_types(table: Table, staged: Staged, reading: Reading, first: Receipt) -> Staged:
    """Convert the staged rows. Raises ReplayError if a value would not come through."""
    retyped = retyped_columns(table, staged.columns)
    for then, now in retyped.items():
        if (value := value_at_risk(table.engine, STAGED, then, now.type)) is not None:
            raise ReplayError(
                f"{then.name} was {then.type} when {first.file} was loaded, and is {now.type} now, which could lose "
                f"data (it held {value[:60]!r}).",
                advice=f"Put the type back or, to convert them all, run: eltkit reload --select {reading.feed.name}",
            )
    if retyped:
        values = (
            f"{present_value(quote(own.name), own, retyped[own], reading)} AS {quote(own.name)}" for own in retyped
        )
        table.engine.execute(
            f"CREATE OR REPLACE TEMP TABLE {STAGED} AS SELECT * REPLACE ({', '.join(values)}) FROM {STAGED}"
        )
    return replace(staged, columns=tuple(retyped.get(own, own) for own in staged.columns))
