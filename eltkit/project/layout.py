"""How a feed's files are read."""

import codecs
import re
from dataclasses import dataclass

from eltkit import plugins
from eltkit.project import values
from eltkit.project.controlfile import Controlfile


@dataclass(frozen=True)
class Layout:
    controlfile: Controlfile | None = None
    format: str | None = None
    delimiter: str | None = None
    encoding: str = "utf-8"
    decimal: str = "."
    null: tuple[str, ...] = ()
    trim: bool = True
    skip: int | None = None
    trust_quotes: bool = False
    sheet: str | None = None
    records: str | None = None
    # Columns that a `when` or another feed reads, so that leaving them out needs no warning.
    read_elsewhere: frozenset[str] = frozenset()

    @property
    def part(self) -> tuple[str | None, str | None]:
        """The part of a file that is read."""
        return self.sheet, self.records


def _format(value: str) -> str:
    return str(values.one_of(*plugins.available("readers"))(value.lstrip(".")))


def _delimiter(value: str) -> str:
    if re.fullmatch("[0-3][0-7][0-7]", value):
        value = chr(int(value, 8))
    elif value.isdigit():
        raise ValueError("needs three octal digits, like 011. A spreadsheet drops the leading zero: write tab instead.")
    value = {"tab": "\t", "\\t": "\t", "comma": ",", "semicolon": ";", "pipe": "|", "space": " "}.get(
        value.lower(), value
    )
    if re.search('["\r\n]', value):
        raise ValueError("can't hold a quote or a line break.")
    return value


def _encoding(value: str) -> str:
    try:
        "".encode(value)
    except LookupError:
        raise ValueError("is not a known encoding. Common ones are utf-8, cp1252, latin-1 and utf-16.") from None
    return codecs.lookup(value).name.removesuffix("-sig")


LAYOUT_SETTINGS: dict[str, values.Parser] = {
    "format": _format,
    "delimiter": _delimiter,
    "encoding": _encoding,
    "decimal": values.one_of(".", ","),
    "null": values.items,
    "trim": values.flag,
    "skip": values.count,
    "trust_quotes": values.flag,
    "sheet": values.text,
    "records": values.text,
}
