"""Excerpts of a failed file: the lines that hold its errors, with the bad cells marked."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from html import escape

from eltkit.errors import DataError
from eltkit.readers.base import Find, Finder, Span
from eltkit.readers.choice import reader_for
from eltkit.readers.content import Content
from eltkit.readers.text_lines import TextLines, editable
from eltkit.results import Fault

LONGEST_EXCERPT = 20_000
_LINES_OF_A_RECORD = 200


@dataclass
class Excerpt:
    """Consecutive lines of a file that hold errors: `count` of them, from `line` on.

    `marks` are the spans of the bad cells in `text`. An excerpt that was `cut` for length can't be edited.
    """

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
    """The excerpts for one page of a file's errors.

    `unlocated` errors belong to no line of text. `header` is the line that names the columns.
    """

    items: list[Excerpt]
    unlocated: list[Fault]
    header: str | None = None


def find_excerpts(content: Content, errors: Sequence[Fault]) -> Excerpts:
    records: dict[int, list[Fault]] = {}
    for error in errors:
        records.setdefault(error.line or 0, []).append(error)
    unlocated = records.pop(0, [])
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
            unlocated += faults
    return Excerpts([_shortened(excerpt) for excerpt in _merged(found, lines)], unlocated, header)


def _from(lines: Mapping[int, str], number: int) -> list[str]:
    return [lines[at] for at in range(number, number + _LINES_OF_A_RECORD) if at in lines]


def _finder(content: Content, top: list[str]) -> tuple[Finder, str | None]:
    if own := getattr(reader_for(next(iter(content.members), content), content.layout), "finder", None):
        with suppress(DataError):
            finder, header = own(content.layout, top)
            return finder, header and header[:LONGEST_EXCERPT]
    return _in_text, None


def _in_text(lines: list[str], errors: Sequence[Fault]) -> Iterator[Find]:
    """Find errors by searching the text, for formats such as JSON whose reader has no finder.

    A value stands somewhere after its record's start, and most likely just after its name.
    """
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


def _merged(found: list[Find], lines: Mapping[int, str]) -> list[Excerpt]:
    """Join overlapping finds into excerpts. A line that was in two excerpts could be edited twice."""
    excerpts: list[Excerpt] = []
    for line, count, error, span in sorted(found, key=lambda find: find.line):
        if not excerpts or line >= excerpts[-1].line + excerpts[-1].count:
            excerpts.append(Excerpt(line, 0, ""))
        excerpt = excerpts[-1]
        if (count := line + count - excerpt.line) > excerpt.count:
            excerpt.count, excerpt.text = count, editable(lines[at] for at in range(excerpt.line, excerpt.line + count))
        offset = sum(len(editable([lines[at]])) + 1 for at in range(excerpt.line, line))
        excerpt.errors.append(error)
        if span:
            excerpt.marks.append((span[0] + offset, span[1] + offset))
    return excerpts


def _shortened(excerpt: Excerpt) -> Excerpt:
    if len(excerpt.text) > LONGEST_EXCERPT:
        start = max(min(excerpt.marks, default=(0, 0))[0] - 100, 0)
        excerpt.marks = [(first - start, last - start) for first, last in excerpt.marks if last <= start + 400]
        excerpt.text, excerpt.cut = excerpt.text[start : start + 400], True
    return excerpt
