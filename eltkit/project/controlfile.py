"""Controlfiles: one field per line, as its name, whether it is nullable, and its rules."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from pathlib import Path
from unicodedata import normalize

from eltkit.errors import ProjectError, SourceLocation
from eltkit.project.rules import TYPE_RULES, Rule, parse_rule
from eltkit.project.text import read_text, shown

_ENDS_RULE = r"(?=\s*(?:[;#]|$))"
_QUOTED = re.compile(rf'"((?:[^"]|"")*)"{_ENDS_RULE}')
_PATTERN = re.compile(rf"qr/(?:\\.|[^\\])*?/[imsx]*{_ENDS_RULE}")
# Brackets hold ; and # as ordinary text, and SQL strings hold brackets. The ' of O'Neil starts no string.
_PIECE = re.compile(r"""(?<=[\s,])qr/(?:\\.|[^\\])*?/[imsx]*(?=\s*\))|(?<![^\W\d_])'[^']*'|"[^"]*"|.""")
_USUAL_TYPES = {"line": "integer", "loaded_at": "timestamp"}


@dataclass(frozen=True)
class Field:
    """One line of a controlfile: a column's name, whether it may be NULL, and its rules."""

    name: str
    nullable: bool
    rules: tuple[Rule, ...]
    place: SourceLocation
    # ETLp lets a name repeat, and the last one wins. The earlier ones only hold a place in the record.
    shadowed: bool = False

    def rule(self, *kinds: str) -> Rule | None:
        return next((rule for rule in self.rules if rule.kind in kinds), None)


@dataclass(frozen=True)
class Controlfile:
    """A parsed controlfile. `positions` has every field in the record's order, shadowed ones included."""

    path: str
    positions: tuple[Field, ...]
    # The fields with a `from` rule. They take no place in a record, and readers know nothing of them.
    derived: tuple[Field, ...] = ()

    @cached_property
    def fields(self) -> tuple[Field, ...]:
        """The fields that a reader gives."""
        return tuple(field for field in self.positions if not field.shadowed)

    @property
    def columns(self) -> Sequence[Field]:
        """The fields that become the table's columns, derived ones included."""
        if not self.derived:
            return self.fields
        return sorted((*self.fields, *self.derived), key=lambda field: field.place.line or 0)

    @property
    def column_names(self) -> list[str]:
        return [field.name for field in self.columns]

    @property
    def names(self) -> list[str]:
        return [field.name for field in self.fields]

    def rules(self, kind: str) -> list[tuple[Field, Rule]]:
        return [(field, rule) for field in self.columns for rule in field.rules if rule.kind == kind]


def read_controlfile(path: Path, root: Path) -> Controlfile:
    # Old controlfiles have comments in any encoding.
    return parse_controlfile(read_text(path, root, errors="replace"), shown(path, root))


def parse_controlfile(text: str, path: str) -> Controlfile:
    lines = enumerate((line.strip() for line in normalize("NFC", text).removesuffix("\x1a").split("\n")), 1)
    fields = [_field(line, SourceLocation(path, number)) for number, line in lines if line and not line.startswith("#")]
    if not fields:
        raise ProjectError("has no fields. Give one on each line, like: price N float", SourceLocation(path))
    last = {field.name.lower(): field for field in fields}
    marked = [field if last[field.name.lower()] is field else replace(field, shadowed=True) for field in fields]
    if not (read := tuple(field for field in marked if not field.rule("from"))):
        raise ProjectError("has only fields with a from rule. Give the file's own fields too.", SourceLocation(path))
    return Controlfile(path, read, tuple(field for field in marked if field.rule("from") and not field.shadowed))


def _field(line: str, place: SourceLocation) -> Field:
    found = re.fullmatch(r'(?:"([^"]+)"|([^\s#]+))\s+([^\s#]+)\s+([^#\s].*)', line)
    if not found:
        raise ProjectError("a field needs a name, Y or N for nullable, and a rule, like: price N float", place)
    name, nullable = found[1] or found[2], found[3]
    if "\ufffd" in line and "\ufffd" in "".join([name, *_rule_texts(found[4])]):
        raise ProjectError("the encoding is not UTF-8. Save the file as UTF-8.", place)
    if nullable.upper() not in ("Y", "N"):
        advice = "Put a name with spaces in double quotes."
        raise ProjectError(f'nullable must be Y or N, not "{nullable}". {advice}', place)
    try:
        return Field(name, nullable.upper() == "Y", _rules(found[4]), place)
    except ValueError as error:
        raise ProjectError(str(error), place) from None


@lru_cache(4096)
def _rules(text: str) -> tuple[Rule, ...]:
    rules = tuple(map(parse_rule, _rule_texts(text)))
    kinds, origin = {rule.kind for rule in rules}, next((rule.args[0] for rule in rules if rule.kind == "from"), None)
    if origin and kinds & {"path", "position"}:
        raise ValueError("a field with a from rule has no path or position in the record.")
    if origin in _USUAL_TYPES and kinds.isdisjoint((*TYPE_RULES, "text", "varchar")):
        return (parse_rule(_USUAL_TYPES[origin]), *rules)
    return rules


def _rule_texts(text: str) -> Iterator[str]:
    while (text := text.lstrip("; \t")) and not text.startswith("#"):
        if found := _QUOTED.match(text):
            yield found[1].replace('""', '"').strip()
            end = found.end()
        else:
            end = found.end() if (found := _PATTERN.match(text)) else _plain_end(text)
            yield text[:end].strip()
        text = text[end:].lstrip()


def _plain_end(text: str) -> int:
    depth = 0
    for piece in _PIECE.finditer(text):
        depth += (piece[0] == "(") - (piece[0] == ")")
        if depth <= 0 and piece[0] in (";", "#"):
            return piece.start()
    return len(text)
