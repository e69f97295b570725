"""Finding a bad value again in the text of its record, so that a person can be shown it."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

from eltkit.project.layout import Layout, Quoting
from eltkit.readers.base import Findings
from eltkit.readers.header import Shape, find_shape
from eltkit.readers.records import Record, split_records
from eltkit.readers.text_lines import editable
from eltkit.results import Fault

Span = tuple[int, int]


class Find(NamedTuple):
    """An error is in `lines` lines from `line` on, and its value at `span` in their text."""

    line: int
    lines: int
    error: Fault
    span: Span | None


# It is given the lines from a record's start on, and counts them from 0.
Finder = Callable[[list[str], Sequence[Fault]], Iterator[Find]]


def cell_finder(layout: Layout, top: list[str]) -> tuple[Finder, str | None]:
    """`top` are the file's first lines. It also gives the one that names the columns."""
    shape = find_shape(text := "".join(top), layout, Findings())
    return partial(_in_cells, shape, layout.quoting), editable(text[: shape.start].splitlines()[-1:]) or None


def column_finder(layout: Layout) -> Finder:
    return partial(_in_columns, layout)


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
