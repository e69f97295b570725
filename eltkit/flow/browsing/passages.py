"""A file's errors, each found again in the text that holds it."""

import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from html import escape
from typing import NamedTuple

from eltkit.errors import DataError
from eltkit.project.layout import Layout, Quoting
from eltkit.readers.base import Findings
from eltkit.readers.choice import reader_for
from eltkit.readers.content import Content
from eltkit.readers.header import Shape, find_shape
from eltkit.readers.records import Record, split_records
from eltkit.readers.text_lines import TextLines, editable
from eltkit.results import Fault

LONGEST_PASSAGE = 20_000
_LINES_OF_A_RECORD = 200
Span = tuple[int, int]


class Find(NamedTuple):
    """An error is in `lines` lines from `line` on, and its value at `span` in their text."""

    line: int
    lines: int
    error: Fault
    span: Span | None


# It is given the lines from a record's start on, and counts them from 0.
Finder = Callable[[list[str], Sequence[Fault]], Iterator[Find]]


@dataclass
class Passage:
    """`count` lines from `line` on. `marks` are the bad cells in `text`. One that is `cut` can't be edited."""

    line: int
    count: int
    text: str
    errors: list[Fault] = field(default_factory=list)
    marks: list[Span] = field(default_factory=list)
    cut: bool = False

    def pieces(self) -> Iterator[tuple[str, bool]]:
        """The text, and whether each part is marked. An empty cell is an empty part."""
        at = 0
        for start, end in sorted(set(self.marks)):
            if start >= at:
                yield self.text[at:start], False
                yield self.text[start:end], True
                at = end
        yield self.text[at:], False


@dataclass(frozen=True)
class Excerpts:
    """`loose` errors are in no line of text. `header` is the line that names the columns."""

    passages: list[Passage]
    loose: list[Fault]
    header: str | None = None


def excerpts(content: Content, errors: Sequence[Fault]) -> Excerpts:
    records: dict[int, list[Fault]] = {}
    for error in errors:
        records.setdefault(error.line or 0, []).append(error)
    loose = records.pop(0, [])
    wanted = [number + more for number in (1, *records) for more in range(_LINES_OF_A_RECORD)]
    try:
        lines = TextLines(content).read(wanted) if records else {}
    except DataError:
        lines = {}
    finder, header = _finder(content, _from(lines, 1)) if lines else (_in_text, None)
    found: list[Find] = []
    for number, faults in records.items():
        if number in lines:
            found += [find._replace(line=number + find.line) for find in finder(_from(lines, number), faults)]
        else:
            loose += faults
    return Excerpts([_shortened(passage) for passage in _merged(found, lines)], loose, header)


def _from(lines: Mapping[int, str], number: int) -> list[str]:
    return [lines[at] for at in range(number, number + _LINES_OF_A_RECORD) if at in lines]


def _finder(content: Content, top: list[str]) -> tuple[Finder, str | None]:
    layout, reader = (
        content.layout,
        getattr(reader_for(next(iter(content.members), content), content.layout), "__name__", ""),
    )
    if reader.endswith(".fixed"):
        return partial(_in_columns, layout), None
    if reader.endswith(".delimited"):
        with suppress(DataError):
            shape = find_shape(text := "".join(top), layout, Findings())
            above = editable(text[: shape.start].splitlines()[-1:])
            return partial(_in_cells, shape, layout.quoting), above[:LONGEST_PASSAGE] or None
    return _in_text, None


def _in_cells(shape: Shape, quoting: Quoting, lines: list[str], errors: Sequence[Fault]) -> Iterator[Find]:
    def first_record(text: str) -> Record:
        return next(split_records(f"{text}\n", delimiter, final=True, quoting=quoting))

    delimiter = editable([shape.delimiter])
    record = first_record(editable(lines[:1]))
    if record.problem or quoting.escape:
        record = first_record(editable(lines))
    text, spans, at = editable(lines[: record.lines]) + delimiter, [], 0
    for cell in record.cells:
        # Quotes and escapes make a cell's text longer than its value: it ends at the first delimiter where they agree.
        end = text.find(delimiter, at + len(cell))
        while end >= 0 and text[at:end] != cell and first_record(text[at:end]).cells != [cell]:
            end = text.find(delimiter, end + 1)
        if end < 0:
            break
        spans.append((at, end))
        at = end + len(delimiter)
    cells = {name: spans[at] for name, at in zip(shape.names, shape.positions, strict=True) if at < len(spans)}
    for error in errors:
        yield Find(0, record.lines, error, cells.get(error.field or ""))


def _in_columns(layout: Layout, lines: list[str], errors: Sequence[Fault]) -> Iterator[Find]:
    rules = {field.name: rule for field, rule in layout.controlfile.rules("position")} if layout.controlfile else {}
    for error in errors:
        rule = rules.get(error.field or "")
        ends = (int(rule.args[0]) - 1, int(rule.args[-1])) if rule else None
        yield Find(0, 1, error, ends and (len(editable([lines[0][: ends[0]]])), len(editable([lines[0][: ends[1]]]))))


def _in_text(lines: list[str], errors: Sequence[Fault]) -> Iterator[Find]:
    """In nested text, a value stands somewhere after its record's start, and most likely just after its name."""
    text = editable(lines)
    for error in errors:
        found = None
        if error.field and error.value:
            forms = {error.value, escape(error.value, quote=False)}
            forms |= {json.dumps(error.value, ensure_ascii=only)[1:-1] for only in (True, False)}
            value = rf"(?<![\w.])({'|'.join(map(re.escape, forms))})(?![\w.])"
            found = re.search(rf"(?i:{re.escape(error.field)})\W{{1,20}}?{value}", text) or re.search(value, text)
        if found:
            line_start = text.rfind("\n", 0, found.start(1)) + 1
            span = found.start(1) - line_start, found.end(1) - line_start
            yield Find(text.count("\n", 0, line_start), 1 + found[1].count("\n"), error, span)
        else:
            yield Find(0, 1, error, None)


def _merged(found: list[Find], lines: Mapping[int, str]) -> list[Passage]:
    """No line may be in two passages, or it could be edited twice."""
    passages: list[Passage] = []
    for line, count, error, span in sorted(found, key=lambda find: find.line):
        if not passages or line >= passages[-1].line + passages[-1].count:
            passages.append(Passage(line, 0, ""))
        passage = passages[-1]
        if (count := line + count - passage.line) > passage.count:
            passage.count, passage.text = count, editable(lines[at] for at in range(passage.line, passage.line + count))
        offset = sum(len(editable([lines[at]])) + 1 for at in range(passage.line, line))
        passage.errors.append(error)
        passage.marks += [(span[0] + offset, span[1] + offset)] if span else []
    return passages


def _shortened(passage: Passage) -> Passage:
    if len(passage.text) > LONGEST_PASSAGE:
        start = max(min(passage.marks, default=(0, 0))[0] - 100, 0)
        passage.marks = [(first - start, last - start) for first, last in passage.marks if last <= start + 400]
        passage.text, passage.cut = passage.text[start : start + 400], True
    return passage
