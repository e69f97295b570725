"""A controlfile for a DBI_RS_Loader rule. COPY took a file's columns from the table, so the rules table has none."""

import re
from itertools import accumulate

from eltkit.importers.copy_commands import CopyFormat
from eltkit.importers.draft import Existing, FeedDraft, ImportContext
from eltkit.project.controlfile import Controlfile
from eltkit.project.feeds import own_controlfile
from eltkit.project.names import FILE_ID

_RULES = {
    r"(?:small|big)?int(?:eger|[248])?": "integer",
    r"(?:numeric|decimal|number) ?\((\d+, ?\d+)\)": r"decimal(\1)",
    r"double precision|real|float[48]?|binary_double": "float",
    r"(?:n?varchar2?|n?char|bpchar|character(?: varying)?) ?\((\d+).*\)": r"varchar(\1)",
    r"bool(?:ean)?": "boolean",
    r"date": "date",
    r"timestamptz|timestamp.* with time zone": "timestamptz",
    r"timestamp.*": "timestamp",
    r"time(?: without time zone)?": "time",
}
Fields = list[tuple[str, bool, list[str]]]


def give_controlfile(draft: FeedDraft, reading: CopyFormat, table: Existing, context: ImportContext) -> bool:
    """Give the draft the project's controlfile, or one made from the table or the widths. False if none."""
    own = own_controlfile(draft.name, context.root)
    before = _fields(own) if own else [(n, True, [_rule(t)]) for n, t in table.columns.items() if n.lower() != FILE_ID]
    formats = {"date": reading.date, "timestamp": reading.time}
    fields = [
        (name, nullable, [f"{rule}({formats[rule.lower()]})" if formats.get(rule.lower()) else rule for rule in rules])
        for name, nullable, rules in before
    ]
    if reading.widths:
        fields = _placed(fields, reading.widths, draft)
    if not before:
        for option, rule in (("DATEFORMAT", "date"), ("TIMEFORMAT", "timestamp")):
            if formats[rule]:
                draft.leave(option, f"With no controlfile, all is text. In one, write {rule}({formats[rule]}).")
    if fields and (not own or fields != before):
        name = f"{draft.name}.imported.ctl" if own else f"{draft.name}.ctl"
        draft.files[f"controlfiles/{name}"] = _text(fields).encode()
        draft.set("controlfile", name if own else None)
    return bool(fields)


def _fields(controlfile: Controlfile) -> Fields:
    return [(field.name, field.nullable, [rule.text for rule in field.rules]) for field in controlfile.positions]


def _rule(type: str) -> str:
    matches = ((re.fullmatch(pattern, type.lower()), rule) for pattern, rule in _RULES.items())
    return next((found.expand(rule) for found, rule in matches if found), "text")


def _placed(fields: Fields, widths: tuple[tuple[str, int], ...], draft: FeedDraft) -> Fields:
    fields = fields or [(f"column_{name}" if name.isdecimal() else name, True, ["text"]) for name, _ in widths]
    if len(fields) != len(widths):
        draft.hold("FIXEDWIDTH", f"It has {len(widths)} fields, and the table {len(fields)}. Give their positions.")
        return fields
    draft.set("format", "fixed")
    draft.cells.pop("quote", None)
    ends = accumulate(width for _, width in widths)
    spans = [f"position({end - width + 1},{end})" for end, (_, width) in zip(ends, widths, strict=True)]
    return [
        (name, nullable, [*(rule for rule in rules if not rule.lower().startswith("position")), span])
        for (name, nullable, rules), span in zip(fields, spans, strict=True)
    ]


def _text(fields: Fields) -> str:
    names = [name if re.fullmatch(r"\w+", name) else f'"{name}"' for name, _, _ in fields]
    width = max(map(len, names))
    lines = zip(names, fields, strict=True)
    return "".join(f"{name:{width}}  {'Y' if null else 'N'}  {';'.join(rules)}\n" for name, (_, null, rules) in lines)
