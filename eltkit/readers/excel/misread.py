"""The cells of an xlsx sheet that calamine would get wrong, as the sheet's XML shows them."""

import re
from collections import defaultdict
from collections.abc import Collection
from functools import reduce
from xml.etree.ElementTree import Element

_NO_RESULT = re.compile(rb"(?:</f>|<f [^>]*/>)(?:<v ?/>|<v></v>)?</c>")
_CELL = rb'<c (?=[^>]*?\br="([A-Z]{1,3})([0-9]{1,9})")'
_FORMULA = rb"<f\b(?:[^>]*/>|[^<]*</f>)"
# An empty value is a result if the formula gives text.
_UNCALCULATED = re.compile(
    _CELL + rb'(?:(?![^>]*t="str")[^>]*>%b(?:<v ?/>|<v></v>)|[^>]*>%b)</c>' % (_FORMULA, _FORMULA)
)
# The rest of a cell that holds a number, up to where the number starts.
_OF_NUMBER = rb'(?![^>]*\bt="[^n])[^>]*>(?:%b)?<v>' % _FORMULA
_ANY_LONG = re.compile(rb"<v>-?[0-9]{16,400}<")
_LONG = re.compile(_CELL + _OF_NUMBER + rb"(-?[0-9]{16,400})<")
_BUILT_IN_DATES = ("14", "15", "16", "17", "22")
# In a number format, these parts are text, padding, a colour or a locale.
_NO_CODES = re.compile(r'"[^"]*"|\[[^]]*]|[\\_*].')

_NOT_CALCULATED = "a formula with no stored result (open the workbook in a spreadsheet and save it)"
_TOO_EARLY = "a date before the workbook's calendar starts, which programs count in different ways (write it as text)"


class Misread:
    """The cells are listed by row, from 1, and then by column, from 0.

    `texts` has what the file holds in place of calamine's value. `problems` says why a cell has no value to load.
    """

    def __init__(self, date_styles: Collection[int] = ()) -> None:
        self.texts = defaultdict[int, dict[int, str]](dict)
        self.problems = defaultdict[int, dict[int, str]](dict)
        dated = rb' s="(?:%b)"' % b"|".join(b"%d" % style for style in date_styles)
        self._any_early = re.compile(dated + rb"[^>]*>(?:%b)?<v>-" % _FORMULA) if date_styles else None
        self._early = re.compile(_CELL.replace(b"<c ", rb"<c(?=[^>]*?%b) " % dated) + _OF_NUMBER + rb"(-[^<]+)<")

    def search(self, rows: bytes) -> None:
        """Look through some whole rows of the XML. A quick search goes ahead of each exact one."""
        if b"<f" in rows and _NO_RESULT.search(rows):
            for column, row in _UNCALCULATED.findall(rows):
                self.problems[int(row)][column_number(column) - 1] = _NOT_CALCULATED
        # calamine rounds a whole number to a double, though a program may have written every digit of an id.
        if _ANY_LONG.search(rows):
            for column, row, digits in _LONG.findall(rows):
                self.texts[int(row)][column_number(column) - 1] = digits.decode()
        # Of a date with a negative serial number, calamine keeps only the time of day.
        if self._any_early and b"<v>-" in rows and self._any_early.search(rows):
            for column, row, serial in self._early.findall(rows):
                self.texts[int(row)][column_number(column) - 1] = serial.decode(errors="replace")
                self.problems[int(row)][column_number(column) - 1] = _TOO_EARLY


def date_styles(stylesheet: Element) -> list[int]:
    """The numbers of the cell styles that show a day or a year."""
    codes = {own.get("numFmtId"): own.get("formatCode", "") for own in stylesheet.findall("{*}numFmts/{*}numFmt")}

    def shows_date(id: str | None) -> bool:
        return bool(re.search("[dDyY]", _NO_CODES.sub("", codes[id]))) if id in codes else id in _BUILT_IN_DATES

    return [at for at, style in enumerate(stylesheet.findall("{*}cellXfs/{*}xf")) if shows_date(style.get("numFmtId"))]


def column_number(letters: bytes) -> int:
    """Column A is 1."""
    return reduce(lambda number, letter: number * 26 + letter - 64, letters, 0)
