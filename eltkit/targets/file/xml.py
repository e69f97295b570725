"""XML: an element for each column, or each record as a template shapes it. Values are always escaped."""

import re
from collections.abc import Iterator
from typing import Any
from xml.parsers import expat

from eltkit.sql.text import literal
from eltkit.sql.types import TEXT
from eltkit.targets.base import TableRefusedError
from eltkit.targets.file.export import Export, as_iso, is_free_text
from eltkit.targets.fitting import ColumnLimits

_ALLOWED = ColumnLimits(
    TEXT, conditions=(r"NOT regexp_matches({0}, '[\x00-\x08\x0B\x0C\x0E-\x1F\x{{FFFE}}\x{{FFFF}}]')",)
)
# A parser turns a bare CR into LF, and in an attribute a tab or LF into a space.
_IN_TEXT = {"&": "&amp;", "<": "&lt;", ">": "&gt;", "\r": "&#13;"}
_ANYWHERE = str.maketrans(_IN_TEXT | {'"': "&quot;", "'": "&apos;", "\n": "&#10;", "\t": "&#9;"})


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
        text = "" if value is None else str(value).lower() if isinstance(value, bool) else str(value)
        return text.translate(_ANYWHERE)

    parser = expat.ParserCreate()
    parser.Parse("<rows>")
    try:
        source = (export.root / name).read_text(encoding="utf-8-sig")
        # Escaping each result, and not by autoescape, leaves no filter that could switch it off.
        template = SandboxedEnvironment(undefined=StrictUndefined, finalize=escaped).from_string(source)
        with export.rows.to_arrow_reader(2048) as batches:
            for batch in batches:
                text = "".join(f"{template.render({'row': row} | row)}\n" for row in batch.to_pylist())
                parser.Parse(text)
                yield text.encode()
        parser.Parse("</rows>", True)
    except expat.ExpatError as error:
        raise TableRefusedError(f"{name} does not give well-formed XML: {expat.ErrorString(error.code)}.") from None
    except Exception as error:
        line = f":{number}" if (number := getattr(error, "lineno", None)) else ""
        raise TableRefusedError(f"{name}{line}: {getattr(error, 'strerror', None) or error}.") from None
