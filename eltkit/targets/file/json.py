"""JSON, as one array, and JSON Lines. Numbers keep all their digits; NaN and the infinities become strings."""

import json

from eltkit.sql.text import literal, quote
from eltkit.sql.types import FLOATS, TEXT, Column, family, is_nested
from eltkit.targets.file.export import Export, as_iso, as_text, is_free_text
from eltkit.targets.fitting import ColumnLimits

_STRING = r'"(?:\\.|[^"\\])*"'
_STRICT = ColumnLimits(
    TEXT, conditions=(f"NOT regexp_matches(regexp_replace({{0}}, '{_STRING}', '', 'g'), '(?i)nan|inf')",)
)


def write(export: Export) -> None:
    check_nested(export)
    members = (f"{literal(json.dumps(c.name, ensure_ascii=False) + ':')}, {value(c)}" for c in export.columns)
    record = ", ',', ".join(members)
    with export.path.open("wb") as file:
        if export.settings["format"] == "jsonl":
            file.writelines(export.text_of(f"concat('{{', {record}, e'}}\\n')"))
            return
        file.write(b"[")
        for number, text in enumerate(export.text_of(f"concat(e',\\n{{', {record}, '}}')")):
            file.write(text if number else text[1:])
        file.write(b"\n]\n")


def check_nested(export: Export) -> None:
    export.check([(c, _STRICT) for c in export.columns if is_nested(c.type) or c.type == "JSON"], "JSON")


def floating(name: str, finite: str, nan: str, highest: str, lowest: str) -> str:
    odd = f"WHEN isnan({name}) THEN '{nan}' WHEN {name} > 0 THEN '{highest}' WHEN {name} < 0 THEN '{lowest}'"
    return f"CASE WHEN isfinite({name}) THEN {finite} {odd} ELSE 'null' END"


def value(column: Column) -> str:
    name = quote(column.name)
    if column.type in FLOATS:
        text = floating(name, f"{name}::VARCHAR", '"NaN"', '"Infinity"', '"-Infinity"')
    elif family(column.type) in ("number", "BOOLEAN"):
        # A DECIMAL with no whole digits is printed as .5
        text = f"{name}::VARCHAR"
        text = f"regexp_replace({text}, '^(-?)\\.', '\\10.')" if column.type.startswith("DECIMAL") else text
    elif column.type == "JSON":
        # json() would round its numbers to doubles. DuckDB also takes a comma before a closing bracket.
        text = rf"""regexp_replace({name}::VARCHAR, '({_STRING})|\s+|,\s*([\]}}])', '\1\2', 'g')"""
    elif not is_free_text(column):
        text = f"""'"' || {as_iso(column)} || '"' """
    else:
        text = as_text(column) if is_nested(column.type) else f"to_json({as_iso(column)})::VARCHAR"
    return f"coalesce({text}, 'null')"
