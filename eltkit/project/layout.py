"""The settings that say how a feed's files are read, and their parsers."""

import codecs
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from eltkit import plugins
from eltkit.errors import ProjectError, SourceLocation, suggest
from eltkit.project import values
from eltkit.project.controlfile import Controlfile
from eltkit.project.decryption import Decryption
from eltkit.project.paths import parse_records_path
from eltkit.project.rules import MARKS, checked_pattern


class Quoting(NamedTuple):
    """The quote and escape characters of a delimited file."""

    quote: str | None = '"'
    escape: str | None = None


@dataclass(frozen=True)
class Layout:
    """The options for reading a file: its format, encoding, separators and controlfile, and which part to read."""

    controlfile: Controlfile | None = None
    format: str | None = None
    delimiter: str | None = None
    quote: str | None = '"'
    escape: str | None = None
    encoding: str = "utf-8"
    decimal: str = "."
    thousands: str | None = None
    null: tuple[str, ...] = ()
    trim: bool = True
    compose: bool = True
    skip: int | None = None
    # 0 says that every line is a record, even one that looks like totals.
    footer: int | str | None = None
    # Empty says that no line is a comment, even one that looks like it.
    comment: str | None = None
    header_rows: int = 1
    # How many lines of units stand between the header and the records.
    units: int = 0
    unknown_columns: str = "warn"
    clean: tuple[str, ...] = ()
    trust_quotes: bool = False
    trust_skip: bool = False
    sheet: str | None = None
    records: str | None = None
    members: str | None = None
    max_expansion: int = 200
    decrypt: Decryption | None = None
    # Columns that a `when` or another feed reads, so that leaving them out needs no warning.
    read_elsewhere: frozenset[str] = frozenset()
    # Whether a file may lack the last step of `records`, and have other things there.
    may_lack_records: bool = False

    @property
    def quoting(self) -> Quoting:
        return Quoting(self.quote, None if self.escape == self.quote else self.escape)

    @property
    def delimiters(self) -> tuple[str, ...]:
        """What `delimiter` may mean. A byte outside ASCII is a letter in Latin-1, the encoding's own, or no letter."""
        if not self.delimiter or not "\udc80" <= self.delimiter <= "\udcff":
            return (self.delimiter,) if self.delimiter else ()
        byte = self.delimiter.encode(errors="surrogateescape")
        own = byte.decode(self.encoding, "ignore") or self.delimiter
        return tuple(dict.fromkeys([own, byte.decode("latin-1")]))

    @property
    def conflict(self) -> str | None:
        """What is wrong with these settings together."""
        if self.thousands == self.decimal:
            return f'thousands and decimal are both "{self.decimal}". Set decimal too.'
        if any(mark and mark in (self.delimiter or "") for mark in self.quoting):
            return "the delimiter can't hold the quote or the escape."
        if self.skip is not None and (self.header_rows > 1 or self.units):
            return "header_rows and units describe a header that is to be found. Leave skip empty, or them."
        fields = self.controlfile.fields if self.controlfile else ()
        if clash := next((field for field in fields if self.decimal in field.arguments("thousands")), None):
            return f'thousands at {clash.place} and decimal are both "{self.decimal}". Set decimal too.'
        if self.format == "fixed" and (lacking := [field for field in fields if not field.rule("position")]):
            return f"format fixed needs position(first,last) on each field, and {lacking[0].place} has none."
        return None

    @property
    def as_read(self) -> "Layout":
        """The same without the fields that have a `from` rule."""
        return replace(self, controlfile=replace(self.controlfile, derived=())) if self.controlfile else self

    @property
    def part(self) -> tuple[str | None, ...]:
        """The part of a file that is read."""
        return self.members, self.sheet, self.records


def _format(value: str) -> str:
    return str(values.one_of(*plugins.available("readers"))(value.lstrip(".")))


def _delimiter(value: str) -> str:
    if re.fullmatch("[0-3][0-7][0-7]", value):
        value = bytes([int(value, 8)]).decode(errors="surrogateescape")
    elif value.isdigit():
        raise ValueError("needs three octal digits, like 011. A spreadsheet drops the leading zero: write tab instead.")
    value = {"tab": "\t", "\\t": "\t", "comma": ",", "semicolon": ";", "pipe": "|", "space": " "}.get(
        value.lower(), value
    )
    if re.search("[\r\n]", value):
        raise ValueError("can't hold a line break.")
    return value


def _encoding(value: str) -> str:
    try:
        "".encode(value)
    except (LookupError, ValueError):
        raise ValueError("is not a known encoding. Common ones are utf-8, cp1252, latin-1 and utf-16.") from None
    return codecs.lookup(value).name.removesuffix("-sig")


def _mark(value: str) -> str | None:
    value = {"double": '"', "single": "'", "backslash": "\\"}.get(value.lower(), value)
    if value.lower() != "none" and not re.fullmatch(r"[!-/:-@\[-`{-~]", value):
        raise ValueError("must be one punctuation mark, or double, single, backslash or none.")
    return value if len(value) == 1 else None


def _separator(*marks: str) -> values.Parser:
    def parse(value: str) -> str:
        if (mark := MARKS.get(value.lower(), value)) not in marks:
            raise ValueError(f"must be one of: {', '.join(word for word in MARKS if MARKS[word] in marks)}.")
        return mark

    return parse


def _footer(value: object) -> int | str:
    if str(value).startswith("qr/"):
        return checked_pattern(str(value))
    try:
        return values.count(value)
    except ValueError:
        raise ValueError("must be a count of lines, or a pattern that they match, like qr/^Total/.") from None


def _comment(value: str) -> str:
    return checked_pattern(value) if value.startswith("qr/") else "" if value.lower() == "none" else value


def _header_rows(value: object) -> int:
    if not 1 <= (count := values.count(value)) <= 10:
        raise ValueError("must be from 1 to 10.")
    return count


def _units(value: object) -> int:
    try:
        return int(values.flag(value))
    except ValueError:
        return values.count(value)


def _clean(value: str) -> tuple[str, ...]:
    return tuple(map(values.one_of("nul", "rejoin", "pad", "unpad", "bytes"), values.columns(value)))


def _records(value: str) -> str:
    parse_records_path(value)
    return value


LAYOUT_SETTINGS: dict[str, values.Parser] = {
    "format": _format,
    "delimiter": _delimiter,
    "encoding": _encoding,
    "quote": _mark,
    "escape": _mark,
    "decimal": _separator(".", ","),
    "thousands": _separator(".", ",", "'", " "),
    "null": values.items,
    "trim": values.flag,
    "compose": values.flag,
    "skip": values.count,
    "footer": _footer,
    "comment": _comment,
    "header_rows": _header_rows,
    "units": _units,
    "unknown_columns": values.one_of("warn", "fail", "ignore"),
    "clean": _clean,
    "trust_quotes": values.flag,
    "trust_skip": values.flag,
    "sheet": values.text,
    "records": _records,
    "members": values.text,
    "max_expansion": values.count,
}
_DEFAULTS = {name: getattr(Layout(), name) for name in LAYOUT_SETTINGS}
_COMMAND_LINE = SourceLocation("the command line")


def stored_settings(layout: Layout) -> dict[str, Any]:
    """Those that are set, in a form for JSON. The delimiter is escaped, since it may be a byte that is no character."""
    given = {name: own for name, usual in _DEFAULTS.items() if (own := getattr(layout, name)) != usual}
    if layout.delimiter:
        given["delimiter"] = layout.delimiter.encode("unicode_escape").decode()
    return {name: list(own) if isinstance(own, tuple) else own for name, own in given.items()}


def restored_settings(stored: Mapping[str, Any]) -> dict[str, Any]:
    """Every setting of the layout whose `stored_settings` these are."""
    given = {name: tuple(own) if isinstance(own, list) else own for name, own in stored.items()}
    if "delimiter" in given:
        given["delimiter"] = stored["delimiter"].encode().decode("unicode_escape")
    return _DEFAULTS | given


def parse_overrides(settings: Mapping[str, object]) -> dict[str, Any]:
    """Parse read options that were given to a command instead of in rules.csv."""
    if unknown := next((name for name in settings if name not in LAYOUT_SETTINGS), None):
        raise ProjectError(f'unknown setting "{unknown}".{suggest(unknown, LAYOUT_SETTINGS)}', _COMMAND_LINE)
    given = {name: str(value) for name, value in settings.items() if value is not None}
    return values.parse_settings(given, LAYOUT_SETTINGS, _COMMAND_LINE)


def overridden(layout: Layout, overrides: Mapping[str, Any]) -> Layout:
    if (layout := replace(layout, **overrides)).conflict:
        raise ProjectError(str(layout.conflict), _COMMAND_LINE)
    return layout
