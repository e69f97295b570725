"""YAML, as a list of mappings. Text is always in quotes, so that `no` and `007` stay text."""

import json
import re

from eltkit.sql.text import literal, quote
from eltkit.sql.types import FLOATS, Column, is_nested
from eltkit.targets.file import json as json_format
from eltkit.targets.file.export import Export
from eltkit.targets.fitting import CALENDAR

# JSON lets these stand in a string. YAML forbids them, or reads them as line breaks.
_UNPRINTABLE = re.compile("[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]")
_EXPONENT = re.compile(r"(?<=[\[,: ])(-?[0-9]+)(\.[0-9]+)?[eE]([+-]?)(?=[0-9])")
_EXPONENT_OR_STRING = re.compile(rf'{_EXPONENT.pattern}|"(?:\\.|[^"\\])*"')
_WORDS = ("y", "n", "yes", "no", "on", "off", "true", "false", "null")


def write(export: Export) -> None:
    json_format.check_nested(export)
    lines = (f"{literal(_key(column.name) + ': ')}, {_value(column)}" for column in export.columns)
    record = "concat('- ', " + ", e'\\n  ', ".join(lines) + ", e'\\n')"
    has_json = any(is_nested(type) or type == "JSON" for _, type in export.columns)
    with export.path.open("w", encoding="utf-8", newline="") as file:
        for text in map(bytes.decode, export.text_of(record)):
            if has_json and _EXPONENT.search(text):
                text = _EXPONENT_OR_STRING.sub(_as_float, text)
            plain = text.isascii() and "\x7f" not in text
            file.write(text if plain else _UNPRINTABLE.sub(lambda c: f"\\u{ord(c[0]):04x}", text))
        if not file.tell():
            file.write("[]\n")


def _as_float(found: re.Match[str]) -> str:
    """YAML 1.1 takes a number with an exponent for text, unless it has a point and the exponent has a sign."""
    return f"{found[1]}{found[2] or '.0'}e{found[3] or '+'}" if found[1] else found[0]


def _key(name: str) -> str:
    plain = re.fullmatch("[A-Za-z_][A-Za-z0-9_]*", name) and name.lower() not in _WORDS
    return name if plain else json.dumps(name, ensure_ascii=False)


def _value(column: Column) -> str:
    name = quote(column.name)
    if column.type in FLOATS:
        # YAML 1.1 takes a number with an exponent and no point for text.
        text = f"{name}::VARCHAR"
        pointed = f"abs({name}) BETWEEN 0.001 AND 1e6 OR contains({text}, '.')"
        finite = f"CASE WHEN {pointed} THEN {text} ELSE replace({text}, 'e', '.0e') END"
        return json_format.floating(name, finite, ".nan", ".inf", "-.inf")
    if column.type == "DATE":
        return f"CASE WHEN {CALENDAR.format(name)} THEN {name}::VARCHAR ELSE {json_format.value(column)} END"
    if column.type == "JSON":
        # json() spells escapes as YAML does, but would round a long number.
        is_long = f"regexp_matches({name}::VARCHAR, '[0-9.]{{16}}')"
        return f"coalesce(CASE WHEN NOT {is_long} THEN json({name})::VARCHAR END, {json_format.value(column)})"
    return json_format.value(column)
