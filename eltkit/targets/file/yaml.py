"""YAML, as a list of mappings. Text is always in quotes, so that `no` and `007` stay text."""

import json
import re

from eltkit.sql.text import literal, quote
from eltkit.sql.types import FLOATS, Column
from eltkit.targets.file import json as json_format
from eltkit.targets.file.export import Export
from eltkit.targets.fitting import CALENDAR

# JSON lets these stand in a string. YAML forbids them, or reads them as line breaks.
_UNPRINTABLE = re.compile("[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]")
_WORDS = ("y", "n", "yes", "no", "on", "off", "true", "false", "null")


def write(export: Export) -> None:
    json_format.check_nested(export)
    lines = (f"{literal(_key(column.name) + ': ')}, {_value(column)}" for column in export.columns)
    record = "concat('- ', " + ", e'\\n  ', ".join(lines) + ", e'\\n')"
    with export.path.open("w", encoding="utf-8", newline="") as file:
        for text in export.text_of(record):
            plain = text.isascii() and b"\x7f" not in text
            file.write(text.decode() if plain else _UNPRINTABLE.sub(lambda c: f"\\u{ord(c[0]):04x}", text.decode()))
        if not file.tell():
            file.write("[]\n")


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
    return json_format.value(column)
