"""Noticing what a table's file has beside its records: comments, control records, footnotes and more header rows."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from itertools import takewhile

import pyarrow as pa
import pyarrow.compute as pc

from eltkit.errors import DataError
from eltkit.inference.profile import Profile
from eltkit.inference.sample import Sample
from eltkit.project.layout import Layout
from eltkit.project.names import distinct_names
from eltkit.readers.control_lines import DELIMITERS
from eltkit.readers.delimited.comments import REMARK
from eltkit.readers.delimited.header import filled_width

_ENDS = 150
_NOTE = re.compile(r"(?i)\W*((source|note|copyright)s?\b|[*©])")
_MOST_HEADER_ROWS = 4
_WORD = re.compile(r"[^\d\s.,:/+-]")
_UNIT = re.compile(
    r"[(\[].*[)\]]|.*[/%°²³µ$€£].*|deg.*|[kmcgM]?(m|g|l|s|t|W|Wh|Pa|V|A|J|Hz)[23]?|hPa|[CFK]|ppm|ppb|UTC|min|h|ft|lbs?",
)


@dataclass(frozen=True)
class Line:
    """A line of a file, and its cells up to the last that has a value."""

    number: int
    text: str
    cells: list[str]


@dataclass
class Edges:
    """A file's first and last lines, less comments, and what its lines that start with # are like."""

    top: list[Line] = field(default_factory=list)
    bottom: list[Line] = field(default_factory=list)
    last_comment: Line | None = None
    delimiter: str = ","
    # The usual number of cells in a line.
    width: int = 1
    # The `comment` setting that fits: None if no line looks like a comment.
    comment: str | None = None

    @property
    def footnotes(self) -> int:
        """How many lines of prose stand below a wider table, if they can be told from records with few values."""
        notes = list(takewhile(self._is_prose, reversed(self.bottom)))
        if not notes or len(notes) == len(self.bottom):
            return 0
        first, above = notes[-1], self.bottom[-len(notes) - 1]
        is_apart = first.number > above.number + 1 or above.text.lstrip('"')[:1].isdigit()
        return len(notes) if is_apart or _NOTE.match(first.text) else 0

    @property
    def is_aligned(self) -> bool:
        """Whether most lines have a run of spaces between values, as those of fixed width do."""
        return 2 * sum(bool(re.search(r"\S  +\S", line.text)) for line in self.top) > len(self.top)

    def _is_prose(self, line: Line) -> bool:
        return 2 * len(line.cells) <= self.width and bool(re.search(r"[^\W\d]\W+[^\W\d]", line.cells[0]))

    @property
    def names(self) -> list[str]:
        """The first line that has a name for nearly every column, if only narrow lines stand above it."""
        full = next((line for line in self.top if 4 * sum(map(bool, line.cells)) >= 3 * self.width > 6), None)
        is_header = full and full is not self.top[0] and not any(cell[:1].isdigit() for cell in full.cells)
        return distinct_names(full.cells) if full and is_header else []


def edges_of(lots: Iterable[tuple[pa.Array, pa.Array]], layout: Layout) -> Edges:
    """`lots` has a file's lines, and their numbers."""
    top, bottom, marked = list[tuple[int, str]](), list[tuple[int, str]](), list[tuple[int, str]]()
    quotes = 0
    for lines, numbers in lots:
        is_marked = pc.starts_with(lines, "#")
        counts = pc.if_else(is_marked, 0, pc.count_substring(lines, layout.quote or "\n")).cast(pa.int64())
        # After an odd number of quotes, a line is part of a value.
        is_marked = pc.and_(is_marked, pc.equal(pc.bit_wise_and(pc.cumulative_sum(counts, quotes), 1), 0))
        quotes += pc.sum(counts).as_py() or 0
        table = pa.table([numbers, lines], ["number", "text"])
        plain = table.filter(pc.and_not(pc.match_substring_regex(lines, r"[^\s,;|\x1a]"), is_marked))
        top, bottom = [*top, *_pairs(plain[:_ENDS])][:_ENDS], [*bottom, *_pairs(plain[-_ENDS:])][-_ENDS:]
        marked = [*marked[:_ENDS], *_pairs(table.filter(is_marked)[-_ENDS:])]
    splits = ((_usual_width([*top, *bottom], own), own) for own in layout.delimiters or DELIMITERS if len(own) == 1)
    width, delimiter = max(splits, key=lambda split: split[0], default=(1, ","))
    first, last, remarks = (
        [Line(number, text, _cells(text, delimiter, filled=True)) for number, text in own]
        for own in (top, bottom, marked)
    )
    edges = Edges(first, last, None, delimiter, width)
    edges.comment = _comment_setting(remarks, edges)
    if edges.comment and last and remarks[-1].number > last[-1].number:
        edges.last_comment = remarks[-1]
    return edges


def _comment_setting(marked: Sequence[Line], edges: Edges) -> str | None:
    """The setting that passes over the lines that start with #, but for a header and any records among them."""
    wide = [line for line in marked if len(_cells(line.text, edges.delimiter)) == edges.width]
    wide = [line for line in wide if len(line.cells) >= min(edges.width, 2)]
    above = [line for line in wide if edges.width > 1 and line.number < edges.top[0].number]
    if above and any(cell[:1].isdigit() for cell in edges.top[0].cells):
        # A row of units may follow the names, and is then a comment too.
        names = above[-2] if above[1:] and above[-2].number + 1 == above[-1].number else above[-1]
        return f"qr/^#(?!{escaped(names.text[1:].partition(edges.delimiter)[0] + edges.delimiter)})/"
    records = [line for line in wide if not re.match(REMARK, line.text)]
    return None if len(records) == len(marked) else f"qr/{REMARK}/" if records else "#"


def escaped(text: str) -> str:
    """The pattern of just this text, with no more backslashes than it needs."""
    return re.sub(r"([][\\/.*+?^$|(){}])", r"\\\1", text).replace("\t", r"\t")


def _pairs(table: pa.Table) -> list[tuple[int, str]]:
    return list(zip(table[0].to_pylist(), table[1].to_pylist(), strict=True))


def _cells(text: str, delimiter: str, *, filled: bool = False) -> list[str]:
    cells = [cell.strip() for cell in next(csv.reader([text[:100_000]], delimiter=delimiter), [])]
    return cells[: filled_width(cells)] if filled else cells


def _usual_width(lines: Sequence[tuple[int, str]], delimiter: str) -> int:
    widths = Counter(len(_cells(text, delimiter)) for _, text in lines)
    return max(widths, key=lambda width: (widths[width], width), default=1)


def header_settings(sample: Sample) -> dict[str, str]:
    """`header_rows` or `units`, if the header has more than one row."""
    head = sample.head()
    names, extra = head.column_names[:-1], _rows_of_names(head, sample.layout)
    if _has_blank_or_repeat(names):
        # A sparse row of groups may have been taken as a title, so one more row is tried too.
        for count in (extra + 1, extra + 2) if extra else (2,):
            with suppress(DataError):
                stacked = sample.under(settings := {"header_rows": str(count)}).head()
                if stacked[-1][:1] == head[-1][extra : extra + 1] and not _has_blank_or_repeat(stacked.column_names):
                    return settings
    if not extra:
        return {}
    cells = [cell for column in head.columns[:-1] if (cell := column[0].as_py())]
    are_units = 2 * sum(bool(_UNIT.fullmatch(cell)) for cell in cells) >= len(cells)
    return {"units": str(extra)} if are_units else {"header_rows": str(extra + 1)}


def _has_blank_or_repeat(names: Sequence[str]) -> bool:
    numbered = (re.fullmatch(r"(.*)_[0-9]+", name) for name in names)
    return any(found and found[1] in ("column", *names) for found in numbered)


def _rows_of_names(head: pa.Table, layout: Layout) -> int:
    """How many of the first records have words wherever the others have numbers or dates."""

    def profile_of(column: pa.ChunkedArray) -> Profile:
        (profile := Profile(layout)).add(column)
        return profile

    most = max(0, min(_MOST_HEADER_ROWS - 1, len(head) - 2, len(head) // 2) or len(head) - 1)
    is_typed = cache(lambda number: profile_of(head[number][most:]).is_typed)
    for at in range(most):
        words = []
        for number in filter(is_typed, range(head.num_columns - 1)):
            if (cell := profile_of(head[number][at : at + 1])).is_typed:
                return at
            if cell.texts > len(cell.null_words):
                words.append(head[number][at].as_py())
        # One word among numbers may be a bad value, unless it is a unit or the header lacks names.
        is_enough = len(words) > 1 or any(map(_UNIT.fullmatch, words)) or _has_blank_or_repeat(head.column_names)
        if not words or not is_enough or not all(map(_WORD.search, words)):
            return at
    return most
