"""Splitting delimited text into records, one at a time. Slow, but it takes any text and names each fault."""

import re
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from eltkit.project.layout import Quoting
from eltkit.readers.columns import MOST_COLUMNS
from eltkit.readers.content import LINE_END

_LINE = re.compile(r"([^\r\n]*)(?:\r\n?|\n|\Z)")
_TOO_WIDE = f"it has more than {MOST_COLUMNS:,} fields, which is the limit"
_USUAL = Quoting()


class Record(NamedTuple):
    """One record's cells, or the `problem` with splitting it. Its text is `text[start:end]`, over `lines` lines."""

    start: int
    end: int
    lines: int
    cells: list[str]
    problem: str | None = None


def split_records(
    text: str, delimiter: str, *, final: bool, start: int = 0, quoting: Quoting = _USUAL
) -> Iterator[Record]:
    """Yield the records of `text`. Unless the text is `final`, stop before a record that may go on."""
    quote, escape = (mark or "\n" for mark in quoting)
    while start < len(text) and (line := _LINE.match(text, start)):
        record: Record | None
        if len(line[1]) > MOST_COLUMNS and quote not in line[1] and line[1].count(delimiter) > MOST_COLUMNS:
            record = Record(start, line.end(), 1, [], _TOO_WIDE)
        elif quote in line[1] or escape in line[1]:
            record = _grammar(delimiter, quoting).record(text, line, final)
        else:
            record = Record(start, line.end(), 1, line[1].split(delimiter))
        if record is None:
            return
        yield record
        start = record.end


def first_line(text: str, record: Record) -> str:
    return LINE_END.split(text[record.start : record.end], maxsplit=1)[0]


class _Grammar:
    """The patterns that parse a record with quotes or escapes.

    An escape counts only before a quote, a delimiter, a line end or itself, so that C:\\temp stays as it is.
    """

    def __init__(self, delimiter: str, quoting: Quoting) -> None:
        self.delimiter, self.quote = delimiter, quoting.quote
        mark, quote, escape = (re.escape(text) if text else "(?!)" for text in (delimiter, *quoting))
        special = rf"{quote}|{escape}|{mark}|\r\n?|\n"
        escaped = f"{escape}({special})"
        ordinary = re.escape((quoting.quote or "") + (quoting.escape or ""))
        self.opening = re.compile(f"(?:(?!{mark})[ \t])*+{quote}")
        # A group inside a possessive repeat can make Python's `re` raise SystemError.
        self.quoted = re.compile(f"((?:[^{ordinary}]++|{quote}{quote}|{escape}(?:{special})?)*+){quote}")
        self.closing = re.compile(rf"(?:(?!{mark})[ \t])*+({mark}|\r\n?|\n|\Z)")
        self.boundary = re.compile(rf"(?P<escaped>{escaped})|{mark}|\r\n?|\n|\Z")
        self.escaped = re.compile(escaped) if quoting.escape else None
        self.escaped_in_quotes = re.compile(f"{escaped}|{quote}({quote})")

    def record(self, text: str, line: re.Match[str], final: bool) -> Record | None:
        start = at = line.start()
        cells: list[str] = []
        while len(cells) <= MOST_COLUMNS:
            if not (opening := self.opening.match(text, at)):
                end = next(found for found in self.boundary.finditer(text, at) if not found["escaped"])
                cell, ending = text[at : end.start()], end[0]
                cells.append(self.escaped.sub(r"\1", cell) if self.escaped else cell)
            elif not (quoted := self.quoted.match(text, opening.end())):
                problem = f"field {len(cells) + 1} opens a quote that is never closed"
                return Record(start, line.end(), 1, [], problem) if final else None
            elif closing := self.closing.match(text, quoted.end()):
                end, ending = closing, closing[1]
                cells.append(self._unquoted(quoted[1]))
            else:
                return Record(start, line.end(), 1, [], self._stray_quote(len(cells) + 1, quoted[0]))
            at = end.end()
            if not ending and not final:
                return None
            if ending != self.delimiter:
                return Record(start, at, 1 + len(LINE_END.findall(text, start, at - len(ending))), cells)
        return Record(start, line.end(), 1, [], _TOO_WIDE)

    def _unquoted(self, cell: str) -> str:
        if self.escaped:
            return self.escaped_in_quotes.sub(r"\1\2", cell)
        return cell.replace(f"{self.quote}{self.quote}", self.quote or "")

    def _stray_quote(self, field: int, before: str) -> str:
        if before.endswith(f"\\{self.quote}") and not self.escaped:
            return f"field {field} has a stray quote (if \\ escapes quotes, set escape to \\ in rules.csv)"
        advice = f"inside quotes, write one as {self.quote}{self.quote}; if none are special, set quote to none"
        return f"field {field} has a stray quote ({advice})"


_grammar = cache(_Grammar)
