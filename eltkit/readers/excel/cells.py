"""A workbook's cells as text that means the same number or date, whatever form the feed's text is in."""

from collections.abc import Sequence
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from eltkit.project.controlfile import Field
from eltkit.project.layout import Layout
from eltkit.project.rules import NUMBER_RULES
from eltkit.readers.cells import ExactFloat, bytes_of, emptied
from eltkit.sql.field_values import REAL_DATE

_MOMENTS = {date: "yyyy-mm-dd", datetime: "yyyy-mm-dd hh:mm:ss", time: "hh:mm:ss", timedelta: "[h]:mm:ss"}


def cell_text(cell: Any, *, decimal: str = ".", as_shown: bool = False) -> str | None:
    """With `as_shown`, a fraction has the 15 digits that a spreadsheet keeps, without the noise of binary sums."""
    kind = type(cell)
    if cell is None or kind is str:
        return cell  # type: ignore[no-any-return]
    if kind is float:
        text = f"{cell:.15g}" if as_shown and not cell.is_integer() else repr(cell)
        return (f"{Decimal(text):f}" if "e" in text else text.removesuffix(".0")).replace(".", decimal)
    if kind is bool:
        return "TRUE" if cell else "FALSE"
    if kind is timedelta:
        hours, rest = divmod(abs(cell), timedelta(hours=1))
        return f"{'-' if cell < timedelta() else ''}{hours:02}{str(rest)[1:]}"
    # An error such as #N/A has its text as `value`.
    return str(getattr(cell, "value", cell))


def column_of(cells: Sequence[Any], field: Field | None, layout: Layout) -> pa.Array:
    kinds = set(map(type, cells)) - {type(None)}
    decimal = layout.decimal if field and field.rule(*NUMBER_RULES, "range") else "."
    as_shown = bool(field and field.rule("integer", "decimal"))
    if kinds <= {str}:
        return emptied(pa.array(cells, pa.string()))
    if kinds in ({date}, {int}):
        return pa.array(cells).cast(pa.string())
    if kinds == {datetime}:
        return pc.replace_substring(pa.array(cells, pa.timestamp("us")).cast(pa.string()), ".000000", "")
    if kinds == {float} and decimal == ".":
        column = pa.array(cells, pa.float64()).cast(pa.string())
        if b"e" not in bytes_of(column) and not (as_shown and pc.max(pc.binary_length(column)).as_py() > 15):
            return column
    return emptied(pa.array([cell_text(cell, decimal=decimal, as_shown=as_shown) for cell in cells], pa.string()))


def with_real_dates(column: pa.Array, cells: Sequence[Any], field: Field | None) -> pa.Array:
    """Under a rule that names a format, the checks must tell real dates, which are in ISO form, from text."""
    if not field or not field.has_date_format:
        return column
    real = pa.array(list(map(_MOMENTS.__contains__, map(type, cells))), pa.bool_())
    return pc.if_else(real, pc.binary_join_element_wise(REAL_DATE, column, ""), column).cast(pa.large_string())


def write_cell(book: Any, sheet: Any, row: int, column: int, cell: Any) -> None:
    """Text stays text, even if it starts with =."""
    if type(cell) in _MOMENTS:
        sheet.write_datetime(row, column, cell, book.add_format({"num_format": _MOMENTS[type(cell)]}))
    elif type(cell) is float:
        sheet.write_number(row, column, ExactFloat(cell))
    elif type(cell) in (int, bool):
        sheet.write(row, column, cell)
    elif cell is not None:
        sheet.write_string(row, column, cell_text(cell))
