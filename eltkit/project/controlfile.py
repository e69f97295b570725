"""Controlfiles: one field per line, as its name, whether it is nullable, and its rules."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from pathlib import Path
from unicodedata import normalize

from eltkit.errors import ProjectError, SourceLocation
from eltkit.project.rules import Rule, parse_rule
from eltkit.project.text import read_text, shown

_ENDS_RULE = r"(?=\s*(?:[;#]|$))"
_QUOTED = re.compile(rf'"((?:[^"]|"")*)"{_ENDS_RULE}')
_PATTERN = re.compile(rf"qr/(?:\\.|[^\\])*?/[imsx]*{_ENDS_RULE}")
# Brackets hold ; and # as ordinary text, and SQL strings hold brackets. The ' of O'Neil starts no string.
_PIECE = re.compile(r"""(?<![^\W\d_])'[^']*'|"[^"]*"|.""")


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

    @cached_property
    def fields(self) -> tuple[Field, ...]:
        """The fields that become columns."""
        return tuple(field for field in self.positions if not field.shadowed)

    @property
    def names(self) -> list[str]:
        return [field.name for field in self.fields]

    def rules(self, kind: str) -> list[tuple[Field, Rule]]:
        return [(field, rule) for field in self.fields for rule in field.rules if rule.kind == kind]


def read_controlfile(path: Path, root: Path) -> Controlfile:
    # Old controlfiles have comments in any encoding.
    return parse_controlfile(read_text(path, root, errors="replace"), shown(path, root))


def parse_controlfile(text: str, path: str) -> Controlfile:
    lines = enumerate((line.strip() for line in normalize("NFC", text).removesuffix("\x1a").split("\n")), 1)
    fields = [_field(line, SourceLocation(path, number)) for number, line in lines if line and not line.startswith("#")]
    if not fields:
        raise ProjectError("has no fields. Give one on each line, like: price N float", SourceLocation(path))
    last = {field.name.lower(): field for field in fields}
    marked = (field if last[field.name.lower()] is field else replace(field, shadowed=True) for field in fields)
    return Controlfile(path, tuple(marked))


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
    return tuple(map(parse_rule, _rule_texts(text)))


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
