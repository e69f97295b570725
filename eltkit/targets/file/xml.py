"""XML: an element for each column, or each record as a template shapes it. Values are always escaped."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import date, datetime, time
from decimal import Decimal
from typing import Any
from xml.parsers import expat
from zoneinfo import ZoneInfo

from eltkit.sql.text import literal
from eltkit.sql.types import TEXT
from eltkit.targets.base import TableRefusedError
from eltkit.targets.file.export import Export, as_iso, is_free_text
from eltkit.targets.fitting import ColumnLimits
from eltkit.targets.python_rows import Converter, python_rows

_ALLOWED = ColumnLimits(
    TEXT, conditions=(r"NOT regexp_matches({0}, '[\x00-\x08\x0B\x0C\x0E-\x1F\x{{FFFE}}\x{{FFFF}}]')",)
)
# A parser turns a bare CR into LF, and in an attribute a tab or LF into a space.
_IN_TEXT = {"&": "&amp;", "<": "&lt;", ">": "&gt;", "\r": "&#13;"}
_ANYWHERE = str.maketrans(_IN_TEXT | {'"': "&quot;", "'": "&apos;", "\n": "&#10;", "\t": "&#9;"})

_NANOSECONDS = re.compile(r"\.[0-9]{7}")


def write(export: Export) -> None:
    export.check([(column, _ALLOWED) for column in export.columns if is_free_text(column)], "XML")
    root, template = tag(export.settings.get("root_tag", "rows")), export.delivery.storage.record_template
    start, end = f'<?xml version="1.0" encoding="UTF-8"?>\n<{root}>\n'.encode(), f"</{root}>\n".encode()
    with export.path.open("wb") as file:
        file.write(start)
        file.writelines(_shaped(export, template) if template else export.text_of(_record(export)))
        file.write(end)


def tag(name: str) -> str:
    """As in SQL/XML, a character that a name can't hold is spelt like _x0020_."""
    return re.sub(r"^[0-9.-]|[^A-Za-z0-9_.\-À-ÖØ-öø-ÿ]", lambda sign: f"_x{ord(sign[0]):04X}_", name)


def _record(export: Export) -> str:
    """A NULL has no element."""
    row, elements = tag(export.settings.get("record_tag", "row")), []
    for column in export.columns:
        text, name = as_iso(column), tag(column.name)
        for sign, entity in _IN_TEXT.items() if is_free_text(column) else ():
            text = f"replace({text}, {literal(sign)}, '{entity}')"
        elements.append(f"'<{name}>' || {text} || '</{name}>'")
    return f"concat('  <{row}>', {', '.join(elements)}, e'</{row}>\\n')"


def _shaped(export: Export, name: str) -> Iterator[bytes]:
    from jinja2 import StrictUndefined
    from jinja2.sandbox import SandboxedEnvironment

    def escaped(value: Any) -> str:
        return _printed(value).translate(_ANYWHERE)

    parser = expat.ParserCreate()
    parser.Parse("<rows>")
    try:
        source = (export.root / name).read_text(encoding="utf-8-sig")
        # Escaping each result, and not by autoescape, leaves no filter that could switch it off.
        template = SandboxedEnvironment(undefined=StrictUndefined, finalize=escaped).from_string(source)
        for batch in python_rows(export.rows, _converters(export)):
            text = "".join(f"{template.render({'row': row} | row)}\n" for row in batch)
            parser.Parse(text)
            yield text.encode()
        parser.Parse("</rows>", True)
    except expat.ExpatError as error:
        raise TableRefusedError(f"{name} does not give well-formed XML: {expat.ErrorString(error.code)}.") from None
    except Exception as error:
        line = f":{number}" if (number := getattr(error, "lineno", None)) else ""
        raise TableRefusedError(f"{name}{line}: {getattr(error, 'strerror', None) or error}.") from None


def _converters(export: Export) -> dict[str, Converter]:
    """Numbers and times become Python's own, so that a template can compute with them and format them."""
    ((zone,),) = export.delivery.engine.execute("SELECT current_setting('TimeZone')").fetchall()
    return {
        **dict.fromkeys(("ubigint", "hugeint", "uhugeint", "bignum"), int),
        **dict.fromkeys(("timestamp", "timestamp_s", "timestamp_ms", "timestamp_ns"), _or_text(datetime.fromisoformat)),
        **dict.fromkeys(("time", "time_ns", "time with time zone"), _or_text(time.fromisoformat)),
        "timestamp with time zone": _or_text(lambda text: _in_zone(datetime.fromisoformat(text), zone)),
        "date": _or_text(date.fromisoformat),
        "decimal": Decimal,
        "float": float,
    }


def _in_zone(moment: datetime, zone: str) -> datetime:
    """With the zone's name, if Python knows it."""
    with suppress(KeyError, OverflowError):
        return moment.astimezone(ZoneInfo(zone))
    return moment


def _or_text(parse: Converter) -> Converter:
    """A time that Python can't hold stays text. Python would cut nanoseconds, and may take 24:00 for 00:00."""

    def convert(text: str) -> Any:
        try:
            return text if text.startswith("24:") or _NANOSECONDS.search(text) else parse(text)
        except ValueError:
            return text

    return convert


def _printed(value: Any) -> str:
    if isinstance(value, bool | list | tuple | dict):
        return _as_json(value)
    return "" if value is None else format(value, "f") if isinstance(value, Decimal) else str(value)


def _as_json(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ",".join(f"{_as_json(str(key))}:{_as_json(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list | tuple):
        return f"[{','.join(map(_as_json, value))}]"
    return _printed(value) if isinstance(value, Decimal) else json.dumps(value, ensure_ascii=False, default=str)
