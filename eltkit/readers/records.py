"""Splitting delimited text into records, one at a time. Slow, but it takes any text and names each fault."""

import re
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

_LINE = re.compile(r"([^\r\n]*)(?:\r\n?|\n|\Z)")
LINE_END = re.compile(r"\r\n?|\n")
_QUOTED = re.compile(r'"((?:[^"]++|"")*+)"')


class Record(NamedTuple):
    """`text[start:end]` is the record with its line end, over `lines` lines. It has `cells` or a `problem`."""

    start: int
    end: int
    lines: int
    cells: list[str]
    problem: str | None = None


def split_records(text: str, delimiter: str, *, final: bool, start: int = 0) -> Iterator[Record]:
    """Unless `text` is `final`, it stops before a record whose quote is still open."""
    while start < len(text) and (line := _LINE.match(text, start)):
        record: Record | None = Record(start, line.end(), 1, line[1].split(delimiter))
        if '"' in line[1]:
            record = _quoted_record(text, line, delimiter, final)
        if record is None:
            return
        yield record
        start = record.end


def first_line(text: str, record: Record) -> str:
    return LINE_END.split(text[record.start : record.end], maxsplit=1)[0]


@cache
def _patterns(delimiter: str) -> tuple[re.Pattern[str], re.Pattern[str]]:
    mark = re.escape(delimiter)
    return re.compile(f"(?:(?!{mark})[ \t])*+"), re.compile(rf"{mark}|\r\n?|\n|\Z")


def _quoted_record(text: str, line: re.Match[str], delimiter: str, final: bool) -> Record | None:
    padding, boundary = _patterns(delimiter)
    start = at = line.start()
    cells: list[str] = []

    def past_padding(position: int) -> int:
        return found.end() if (found := padding.match(text, position)) else position

    while True:
        opening = past_padding(at)
        if not text.startswith('"', opening):
            end = boundary.search(text, at)
            cells.append(text[at : end.start() if end else None])
        elif quoted := _QUOTED.match(text, opening):
            cells.append(quoted[1].replace('""', '"'))
            end = boundary.match(text, past_padding(quoted.end()))
        elif final:
            return Record(start, line.end(), 1, [], f"field {len(cells) + 1} opens a quote that is never closed")
        else:
            return None
        if not end:
            problem = f'field {len(cells)} has a stray quote (inside quotes, write one as "")'
            return Record(start, line.end(), 1, [], problem)
        at = end.end()
        if end[0] != delimiter:
            return Record(start, at, 1 + len(LINE_END.findall(text, start, end.start())), cells)
