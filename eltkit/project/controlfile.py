"""Controlfiles: one field per line, as its name, whether it is nullable, and its rules."""

import dataclasses
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from pathlib import Path
from unicodedata import normalize

from eltkit.errors import ProjectError, SourceLocation
from eltkit.project.rule_combinations import check_combination
from eltkit.project.rules import DATE_RULES, TYPE_RULES, Rule, parse_rule
from eltkit.project.text import read_text, shown

_ENDS_RULE = r"(?=\s*(?:[;#]|$))"
_QUOTED = re.compile(rf'"((?:[^"]|"")*)"{_ENDS_RULE}')
_PATTERN = re.compile(rf"qr/(?:\\.|[^\\])*?/[imsx]*{_ENDS_RULE}")
# Brackets hold ; and # as ordinary text, and SQL strings hold brackets. The ' of O'Neil starts no string.
_PIECE = re.compile(r"""(?<=[\s,])qr/(?:\\.|[^\\])*?/[imsx]*(?=\s*\))|(?<![^\W\d_])'[^']*'|"[^"]*"|.""")
_USUAL_TYPES = {"line": "integer", "loaded_at": "timestamp"}
_CONTROL_LINE = re.compile(r"@(header|trailer)\s+(?![YN]\s)(.*)", re.IGNORECASE)
_CONTROL_PATTERN = re.compile(r"(qr/(?:\\.|[^\\])*?/[imsx]*)(?:\s*(?=[;#]|$)|\s+(?=check\s*\())(.*)")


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

    def arguments(self, kind: str) -> list[str]:
        """Those of all its rules of one kind."""
        return [argument for rule in self.rules if rule.kind == kind for argument in rule.args]

    @property
    def spellings(self) -> list[str]:
        """The names that its column may have in a file."""
        return [self.name, *self.arguments("alias")]

    @property
    def has_date_format(self) -> bool:
        return any(rule.kind in DATE_RULES and rule.args for rule in self.rules)

    @property
    def line(self) -> str:
        """The field as a controlfile has it."""
        name = f'"{self.name}"' if re.search(r"[\s#]|^@", self.name) else self.name
        return f"{name} {'Y' if self.nullable else 'N'} {';'.join(rule.text for rule in self.rules)}"

    @property
    def as_stored(self) -> "Field":
        """The field with the rules that still apply once its value is converted. None applies to a hash."""
        return replace(self, rules=(parse_rule("text"),)) if self.rule("hash") else self.without("null", "convert")

    def without(self, *kinds: str) -> "Field":
        return replace(self, rules=tuple(rule for rule in self.rules if rule.kind not in kinds))


@dataclass(frozen=True)
class ControlRecord:
    """A `@header` or `@trailer`: the pattern that a file's first or last line must match, and the checks on it."""

    kind: str
    pattern: Rule
    checks: tuple[Rule, ...]
    place: SourceLocation


@dataclass(frozen=True)
class Controlfile:
    """A parsed controlfile. `positions` has every field in the record's order, shadowed ones included."""

    path: str
    positions: tuple[Field, ...]
    # The fields with a `from` rule. They take no place in a record, and readers know nothing of them.
    derived: tuple[Field, ...] = ()
    control_records: tuple[ControlRecord, ...] = ()
    # The lines that it was parsed from, without those that are empty or a comment.
    text: str = dataclasses.field(default="", compare=False, repr=False)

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

    @cached_property
    def required(self) -> list[str]:
        """The names of the fields that every file must have."""
        return [field.name for field in self.fields if not field.rule("optional")]

    @cached_property
    def places(self) -> list[int]:
        """Where each of `positions` is, from 0, if columns go by position: at its `column`, or after the one before."""
        places = [-1]
        for field in self.positions:
            places.append(int(rule.args[0]) - 1 if (rule := field.rule("column")) else places[-1] + 1)
        return places[1:]

    @cached_property
    def hashed(self) -> frozenset[str]:
        """The names of the fields whose values must never be shown."""
        return frozenset(field.name for field in self.columns if field.rule("hash"))

    @cached_property
    def from_above(self) -> list[Field]:
        """The fields that take their value from a line above the record."""
        return [field for field in self.derived if field.arguments("from")[0] == "above"]

    @property
    def as_stored(self) -> "Controlfile":
        """The same for rows that have been through it once."""
        positions, derived = (tuple(field.as_stored for field in own) for own in (self.positions, self.derived))
        return Controlfile(self.path, positions, derived)

    @property
    def without_checks(self) -> "Controlfile":
        positions, derived = (tuple(field.without("check") for field in own) for own in (self.positions, self.derived))
        records = tuple(replace(record, checks=()) for record in self.control_records)
        return replace(self, positions=positions, derived=derived, control_records=records)

    def expressions(self) -> Iterator[tuple[Rule, SourceLocation]]:
        """Each rule that holds SQL, and its line."""
        yield from ((rule, field.place) for kind in ("check", "convert") for field, rule in self.rules(kind))
        yield from ((rule, record.place) for record in self.control_records for rule in record.checks)

    def rules(self, kind: str) -> list[tuple[Field, Rule]]:
        return [(field, rule) for field in self.columns for rule in field.rules if rule.kind == kind]


def read_controlfile(path: Path, root: Path) -> Controlfile:
    # Old controlfiles have comments in any encoding.
    return parse_controlfile(read_text(path, root, errors="replace"), shown(path, root))


def parse_controlfile(text: str, path: str) -> Controlfile:
    lines = enumerate((line.strip() for line in normalize("NFC", text).removesuffix("\x1a").split("\n")), 1)
    filled = {number: line for number, line in lines if line and not line.startswith("#")}
    fields, records = list[Field](), dict[str, ControlRecord]()
    for number, line in filled.items():
        if found := _CONTROL_LINE.fullmatch(line):
            record = _control_record(found[1].lower(), found[2], SourceLocation(path, number))
            if records.setdefault(record.kind, record) is not record:
                raise ProjectError(f"there can be only one @{record.kind}.", record.place)
        else:
            fields.append(parse_field(line, SourceLocation(path, number)))
    if not fields:
        raise ProjectError("has no fields. Give one on each line, like: price N float", SourceLocation(path))
    last = {field.name.lower(): field for field in fields}
    marked = [field if last[field.name.lower()] is field else replace(field, shadowed=True) for field in fields]
    if not (read := tuple(field for field in marked if not field.rule("from"))):
        raise ProjectError("has only fields with a from rule. Give the file's own fields too.", SourceLocation(path))
    derived = tuple(field for field in marked if field.rule("from") and not field.shadowed)
    _check_aliases(controlfile := Controlfile(path, read, derived, tuple(records.values()), "\n".join(filled.values())))
    return controlfile


def _control_record(kind: str, text: str, place: SourceLocation) -> ControlRecord:
    example = rf"@{kind} qr/^COUNT,(?<n>\d+)$/ check(n = count(*))"
    try:
        if not (found := _CONTROL_PATTERN.fullmatch(text)):
            raise ValueError(f"@{kind} needs a pattern, and may have a check, like: {example}")
        pattern, checks = parse_rule(found[1]), tuple(map(parse_rule, _rule_texts(found[2])))
        if any(rule.kind != "check" for rule in checks):
            raise ValueError(f"only checks can follow the pattern of @{kind}, like: {example}")
    except ValueError as error:
        raise ProjectError(str(error), place) from None
    return ControlRecord(kind, pattern, checks, place)


def _check_aliases(controlfile: Controlfile) -> None:
    if not (aliased := controlfile.rules("alias")):
        return
    owners = {field.name.lower(): field for field in controlfile.fields}
    for field, rule in aliased:
        for alias in rule.args:
            if (other := owners.setdefault(alias.lower(), field)) is not field:
                raise ProjectError(f'the alias "{alias}" is a name of {other.name} too.', field.place)


def parse_field(line: str, place: SourceLocation) -> Field:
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
        field = Field(name, nullable.upper() == "Y", _rules(found[4]), place)
    except ValueError as error:
        raise ProjectError(str(error), place) from None
    if not field.nullable and field.rule("optional") and not field.rule("default"):
        raise ProjectError(f"{name} is optional, so it needs Y for nullable, or a default.", place)
    return field


@lru_cache(4096)
def _rules(text: str) -> tuple[Rule, ...]:
    rules = tuple(map(parse_rule, _rule_texts(text)))
    kinds, origin = {rule.kind for rule in rules}, next((rule.args[0] for rule in rules if rule.kind == "from"), None)
    usual = "timestamp" if "zone" in kinds else _USUAL_TYPES.get(origin or "")
    if usual and kinds.isdisjoint((*TYPE_RULES, "text", "varchar")):
        rules = (parse_rule(usual), *rules)
    check_combination(rules)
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
