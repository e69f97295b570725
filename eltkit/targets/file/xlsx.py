"""Excel. Text is always a text cell, never a formula. So is any value that a number cell would change."""

import re
from typing import Any

import pyarrow as pa

from eltkit import plugins
from eltkit.readers.cells import ExactFloat
from eltkit.sql.text import quote
from eltkit.sql.types import FLOATS, INTEGERS, TEXT, TIMESTAMPTZ, Column, family
from eltkit.targets.base import TableRefusedError
from eltkit.targets.file.export import Export, as_text, is_free_text
from eltkit.targets.fitting import ColumnLimits

with plugins.extras():
    import xlsxwriter

SHEET_ROWS = (1 << 20) - 1
_MOST_COLUMNS = 1 << 14
# Excel counts a character outside the basic plane twice.
_LENGTH = r"length({0}) + length(regexp_replace({0}, '[\x00-\x{{FFFF}}]+', '', 'g'))"
_CELL = ColumnLimits(TEXT, conditions=(f"CASE WHEN strlen({{0}}) <= 32767 THEN true ELSE {_LENGTH} <= 32767 END",))
# A control character is spelt like _x0001_. XlsxWriter escapes text that looks so, unless two share an underscore.
_CODE = "_x[0-9A-Fa-f]{{4}}"
_UNAMBIGUOUS = ColumnLimits(
    TEXT,
    conditions=(rf"NOT regexp_matches({{0}}, '{_CODE}({_CODE}|[\x00-\x08\x0B-\x1F\x{{{{FFFE}}}}\x{{{{FFFF}}}}])')",),
)


def write(export: Export) -> None:
    if len(export.columns) > _MOST_COLUMNS:
        raise TableRefusedError(f"a sheet holds at most {_MOST_COLUMNS:,} columns.")
    for limits, holder in ((_CELL, "A cell of 32,767 characters"), (_UNAMBIGUOUS, "A cell")):
        export.check([(column, limits) for column in export.columns if is_free_text(column)], holder)
    options = {"constant_memory": True, "tmpdir": export.path.parent, "use_zip64": True}
    with export.path.open("wb") as file, xlsxwriter.Workbook(file, options) as book:
        styles = [book.add_format({"num_format": code}) if (code := _format(c)) else None for c in export.columns]
        sheet, at = _add_sheet(book, export), 0
        for batch in export.batches(export.rows.project(", ".join(part for c in export.columns for part in _cell(c)))):
            for row in zip(*map(_values, batch.columns[::2], batch.columns[1::2]), strict=True):
                if at == SHEET_ROWS:
                    sheet, at = _add_sheet(book, export), 0
                at += 1
                for place, value in enumerate(row):
                    if (kind := type(value)) is str:
                        _write_text(sheet, at, place, value)
                    elif kind is bool:
                        sheet.write_boolean(at, place, value)
                    elif value is not None:
                        sheet.write_number(at, place, value, styles[place])
        if (count := len(book.worksheets())) > 1:
            export.warnings.append(
                f"{export.delivery.table.name} has more rows than a sheet holds, so it fills {count}"
            )


def _values(numbers: pa.Array, texts: pa.Array) -> list[Any]:
    if numbers.null_count == len(numbers):
        return list(texts.to_pylist())
    values = numbers.to_pylist()
    if pa.types.is_floating(numbers.type):
        values = [None if value is None else ExactFloat(value) for value in values]
    if texts.null_count < len(texts):
        values = [value if text is None else text for value, text in zip(values, texts.to_pylist(), strict=True)]
    return list(values)


def _add_sheet(book: Any, export: Export) -> Any:
    name, count = re.sub(r"[\[\]:*?/\\']", "_", export.delivery.table.name), len(book.worksheets())
    sheet = book.add_worksheet(f"{name[:24]} ({count + 1})" if count else name[:31])
    sheet.freeze_panes(1, 0)
    for place, column in enumerate(export.columns):
        sheet.set_column(place, place, max(len(column.name), len(_format(column)), 8) + 2)
        _write_text(sheet, 0, place, column.name)
    return sheet


def _write_text(sheet: Any, row: int, column: int, text: str) -> None:
    if text.startswith("<r>") and text.endswith("</r>"):
        # XlsxWriter would take it for markup, and write it unescaped.
        sheet.write_rich_string(row, column, text[0], text[1], text[2:])
    else:
        sheet.write_string(row, column, text)


def _format(column: Column) -> str:
    return {"DATE": "yyyy-mm-dd"}.get(column.type, "yyyy-mm-dd hh:mm:ss" if family(column.type) == "moment" else "")


def _cell(column: Column) -> tuple[str, str]:
    """The value as a number, and as text where a number won't do."""
    name, kind = quote(column.name), family(column.type)
    if kind == "BOOLEAN":
        return name, "NULL"
    if column.type in FLOATS:
        number, exact = f"{name}::VARCHAR::DOUBLE", f"isfinite({name})"
    elif kind == "number":
        digits = f"trim(regexp_replace({name}::VARCHAR, '[^0-9]', '', 'g'), '0')"
        short = f"CASE WHEN strlen({name}::VARCHAR) <= 15 THEN true ELSE length({digits}) <= 15 END"
        number, exact = (
            name if column.type in INTEGERS and "HUGE" not in column.type else f"{name}::VARCHAR::DOUBLE",
            short,
        )
    elif kind == "moment" and column.type not in (TIMESTAMPTZ, "TIMESTAMP_NS"):
        # Excel's days before March 1900 are off by one, and it shows whole milliseconds.
        moment = f"TRY_CAST({name} AS TIMESTAMP)"
        number = f"try(epoch_ms({moment}) / 86400000 + 25569)"
        exact = f"coalesce({moment} BETWEEN '1900-03-01' AND '9999-12-31' AND microsecond({moment}) % 1000 = 0, false)"
    else:
        return "NULL", as_text(column)
    return number, f"CASE WHEN NOT ({exact}) THEN {as_text(column)} END"
