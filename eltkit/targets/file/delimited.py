"""CSV and TSV. NULL is an empty field, and empty text is two quotes."""

import re

from eltkit.project.rules import NUMBER
from eltkit.sql.text import literal, quote
from eltkit.targets.file.export import Export, as_text, is_free_text

_FORMULA = r"^\s*[=+@-]"
_HARMLESS = rf"\s*(?:{NUMBER}|[+-]?[0-9.,]*)"


def write(export: Export) -> None:
    settings, engine = export.settings, export.delivery.engine
    values = {column.name: as_text(column) if is_free_text(column) else quote(column.name) for column in export.columns}
    names = {name: name for name in values}
    if settings.get("escape_formulas", True):
        _escape_formulas(export, values)
        names = {name: "'" * bool(re.match(_FORMULA, name)) + name for name in names}
    engine.register("#export", export.rows.project(", ".join(f"{values[n]} AS {quote(names[n])}" for n in values)))
    delimiter = settings.get("delimiter", "\t" if settings["format"] == "tsv" else ",")
    options = f"FORMAT csv, COMPRESSION none, DELIMITER {literal(delimiter)}, HEADER {settings.get('header', True)}"
    engine.execute(f'COPY "#export" TO {literal(export.path)} ({options}, USE_TMP_FILE false)')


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
