"""A file's errors, each found again in the text that holds it."""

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

LONGEST_PASSAGE = 20_000
_LINES_OF_A_RECORD = 200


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
    if own := getattr(reader_for(next(iter(content.members), content), content.layout), "finder", None):
        with suppress(DataError):
            finder, header = own(content.layout, top)
            return finder, header and header[:LONGEST_PASSAGE]
    return _in_text, None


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
