"""CSV and TSV. NULL is an empty field, unless it is alone on its line, and empty text is two quotes."""

import re

from eltkit.project.rules import NUMBER
from eltkit.sql.text import literal
from eltkit.sql.types import TEXT
from eltkit.targets.base import TableRefusedError
from eltkit.targets.file.export import Export, as_text, is_free_text
from eltkit.targets.fitting import ColumnLimits, find_lossy_value

_FORMULA = r"^\s*[=+@-]"
_HARMLESS = rf"\s*(?:{NUMBER}|[+-]?[0-9.,]*)"


def write(export: Export) -> None:
    settings, names = export.settings, [name for name, _ in export.columns]
    values = {column.name: as_text(column) for column in export.columns}
    export.check([(column, ColumnLimits(TEXT)) for column in export.columns], settings["format"].upper())
    if "escape_formulas" not in settings:
        _refuse_formulas(export)
    elif settings["escape_formulas"]:
        names = [("'" if re.match(_FORMULA, name) else "") + name for name in names]
        for name, _ in filter(is_free_text, export.columns):
            values[name] = f"CASE WHEN {_is_formula(values[name])} THEN '''' || {values[name]} ELSE {values[name]} END"
    delimiter = settings.get("delimiter", "\t" if settings["format"] == "tsv" else ",")
    # Not by DuckDB's COPY, which holds much of the table in memory in order to keep its order.
    fields = [
        _field(values[c.name], delimiter) if is_free_text(c) or delimiter not in ",;|\t" else values[c.name]
        for c in export.columns
    ]
    if len(fields) == 1:
        # Most readers skip a blank line.
        _refuse_null_beside_empty_text(export)
        fields = [f"""coalesce({fields[0]}, '""')"""]
    with export.path.open("wb") as file:
        if settings.get("header", True):
            header = _line([_field(literal(name), delimiter) for name in names], delimiter)
            file.write(export.delivery.engine.execute(f"SELECT {header}").fetchall()[0][0].encode())
        file.writelines(export.text_of(_line(fields, delimiter)))


def _field(text: str, delimiter: str) -> str:
    special = " OR ".join(f"contains({text}, {literal(sign)})" for sign in {*delimiter, '"', "\r", "\n"})
    return f"""CASE WHEN {text} = '' OR {special} THEN '"' || replace({text}, '"', '""') || '"' ELSE {text} END"""


def _line(fields: list[str], delimiter: str) -> str:
    return f"concat({f', {literal(delimiter)}, '.join(fields)}, chr(10))"


def _is_formula(text: str) -> str:
    """A spreadsheet would run such text, even in quotes. Each sign that starts one sorts before A."""
    starts, harmless = (
        f"regexp_matches({text}, {literal(_FORMULA)})",
        f"regexp_full_match({text}, {literal(_HARMLESS)})",
    )
    return f"CASE WHEN {text} < 'A' THEN {starts} AND NOT {harmless} ELSE false END"


def _refuse_formulas(export: Export) -> None:
    """The only guard that these formats have would change the value. So the owner of the file must choose."""
    delivery, inert = export.delivery, ColumnLimits(TEXT, conditions=(f"NOT {_is_formula('{0}')}",))
    limits_by_column = [(column, inert) for column in export.columns if is_free_text(column)]
    names = [name for name, _ in export.columns if export.settings.get("header", True) and re.match(_FORMULA, name)]
    lossy = find_lossy_value(delivery.everything, limits_by_column, from_files=delivery.from_files)
    if lossy or names:
        text = f"{lossy.value[:80]!r}, in the column {lossy.column.name}," if lossy else f"the name {names[0]!r}"
        raise TableRefusedError(
            f"a spreadsheet would run {text} as a formula. In the output, set escape_formulas: false if only programs "
            "read the file, or true to put an apostrophe before such text. The format xlsx needs neither.",
            by_rows=bool(lossy),
            file_id=lossy.file_id if lossy else None,
        )


def _refuse_null_beside_empty_text(export: Export) -> None:
    (column,) = export.columns
    both = f"bool_or({as_text(column)} IS NULL) AND bool_or({as_text(column)} = '')"
    if is_free_text(column) and export.delivery.everything.aggregate(both).fetchall()[0][0]:
        raise TableRefusedError(
            f'its only column, {column.name}, has both NULL and empty text, and each would be written as "". '
            "Make them one in a model, add a column, or use another format."
        )
