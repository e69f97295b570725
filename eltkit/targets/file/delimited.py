"""CSV and TSV. NULL is an empty field, and empty text is two quotes."""

import re

from eltkit.project.rules import NUMBER
from eltkit.sql.text import literal
from eltkit.targets.file.export import Export, as_text, is_free_text

_FORMULA = r"^\s*[=+@-]"
_HARMLESS = rf"\s*(?:{NUMBER}|[+-]?[0-9.,]*)"


def write(export: Export) -> None:
    settings, names = export.settings, [name for name, _ in export.columns]
    values = {column.name: as_text(column) for column in export.columns}
    if settings.get("escape_formulas", True):
        _escape_formulas(export, values)
        names = ["'" * bool(re.match(_FORMULA, name)) + name for name in names]
    delimiter = settings.get("delimiter", "\t" if settings["format"] == "tsv" else ",")
    # Not by DuckDB's COPY, which holds much of the table in memory in order to keep its order.
    fields = [
        _field(values[c.name], delimiter) if is_free_text(c) or delimiter not in ",;|\t" else values[c.name]
        for c in export.columns
    ]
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


def _escape_formulas(export: Export, values: dict[str, str]) -> None:
    """A spreadsheet would run such text, even in quotes. An apostrophe before it is the usual guard."""
    texts = [column.name for column in export.columns if is_free_text(column)]
    tests = [
        f"regexp_matches({values[name]}, {literal(_FORMULA)}) "
        f"AND NOT regexp_full_match({values[name]}, {literal(_HARMLESS)})"
        for name in texts
    ]
    counted = ", ".join(["count(*)", *(f"count(*) FILTER ({test})" for test in tests)])
    for name, test, count in zip(
        texts, tests, export.delivery.everything.aggregate(counted).fetchall()[0][1:], strict=True
    ):
        if count:
            values[name] = f"CASE WHEN {test} THEN '''' || {values[name]} ELSE {values[name]} END"
            export.warnings.append(
                f"{export.delivery.table.name}.{name} has {count:,} values that a spreadsheet would run as formulas, "
                "so each has an apostrophe before it. If only programs read the file, set escape_formulas: false"
            )
