"""The header of a delimited file or a sheet: finding it, matching it to the fields, and dropping its repeats."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from itertools import chain, islice, takewhile

import pyarrow as pa
import pyarrow.compute as pc

from eltkit.errors import DataError, plural
from eltkit.project.controlfile import Controlfile
from eltkit.project.layout import Layout
from eltkit.project.names import distinct_names, squashed
from eltkit.readers.base import LINE, Findings
from eltkit.readers.cells import NOT_TEXT, may_have_letters, why_not_text
from eltkit.readers.columns import MOST_COLUMNS, check_skipped, check_width, find_fields, match_fields
from eltkit.readers.content import LINE_END, WEB_PAGE
from eltkit.readers.control_lines import DELIMITERS
from eltkit.readers.delimited.comments import refuse_comment_as_header
from eltkit.readers.delimited.records import Record, split_records
from eltkit.readers.delimited.stacked import stacked_names
from eltkit.readers.lines import skipped_lines
from eltkit.readers.skipped_lines import RecordForm

TITLE_LINES = 100
SAMPLE = 100
_CAPTIONS = 12
_BINARY = {"PK\x03\x04": "excel", "\udcd0\udccf\x11": "excel", "PAR1\x15": "parquet"}
_SEPARATOR_LINE = re.compile(r'"?sep=([^\r\n"]+?)"?[,;\t]*(?:\r\n?|\n)', re.IGNORECASE)
_ADVICE = "If this is a record, set footer to 0 in rules.csv."


@dataclass(frozen=True)
class TableShape:
    """Where a file's records start, how they are delimited, and which cell holds each column.

    Records start at `text[start:]`. They have `width` fields, then empty ones up to `padded_width`. `header` has the
    cells of the line that names the columns, if there is one.
    """

    delimiter: str
    start: int
    names: list[str]
    positions: list[int]
    width: int
    padded_width: int
    header: list[str]
    form: RecordForm


def find_shape(text: str, layout: Layout, findings: Findings) -> TableShape:
    """Work out a file's shape from `text`, its start. Raises DataError if no header fits."""
    if not text.strip() and layout.skip != 0 and findings.footer:
        raise DataError("the file has nothing above the lines that footer leaves out. It may be cut short.")
    if not text.strip() and layout.skip != 0:
        raise DataError("the file is empty: it has not even a header.")
    if WEB_PAGE.match(text):
        raise DataError("this is a web page, perhaps an error that was saved in place of the file. Ask for it again.")
    declared = _SEPARATOR_LINE.match(text)
    choices = layout.delimiters or ((declared[1],) if declared else DELIMITERS)
    top = _Top(text, declared.end() if declared else 0, choices, layout, findings)
    try:
        if layout.skip is not None:
            return top.after_skip(skipped_lines(layout, findings))
        if layout.controlfile and not all(field.rule("column") for field in layout.controlfile.fields):
            return top.by_names(layout.controlfile)
        return top.by_width() if layout.header_rows == 1 else top.by_stack()
    except DataError:
        if kind := next((kind for magic, kind in _BINARY.items() if text.startswith(magic)), None):
            raise DataError(
                f"this is no text file: it looks like {kind}.", advice=f"Rename it, or set format to {kind}."
            ) from None
        if (found := NOT_TEXT.search(text, 0, 4096)) and found[0] not in choices:
            line = top.line_at(found.start())
            raise DataError(
                f"no header can be read: {why_not_text(text[found.start() : found.end() + 1], layout)}.", line
            ) from None
        raise


def is_blank(cells: list[str]) -> bool:
    return not "".join(cells).strip()


def _digits_first(cells: list[str]) -> list[bool]:
    return [cell.lstrip(" +-")[:1].isdigit() for cell in cells]


def _filled(cells: list[str]) -> list[str]:
    return [cell.strip() for cell in cells if cell.strip()]


def filled_width(cells: list[str]) -> int:
    """How many cells there are, less any empty ones at the end."""
    width = len(cells)
    while width and not cells[width - 1].strip():
        width -= 1
    return width


@dataclass(frozen=True)
class _Top:
    """The first lines of a file, in which the header is sought."""

    text: str
    start: int
    delimiters: tuple[str, ...]
    layout: Layout
    findings: Findings

    def line_at(self, offset: int) -> int:
        return 1 + len(LINE_END.findall(self.text, 0, offset))

    def _line_starts(self, start: int, most: int) -> Iterator[int]:
        starts = chain([start], (end.end() for end in LINE_END.finditer(self.text, start)))
        return (at for at in islice(starts, most) if at < len(self.text))

    def _record(self, start: int, delimiter: str) -> Record:
        return next(self._records(start, delimiter))

    def _records(self, start: int, delimiter: str) -> Iterator[Record]:
        return split_records(self.text, delimiter, final=True, start=start, quoting=self.layout.quoting)

    def _splits(self, start: int) -> list[tuple[str, Record]]:
        """The record at `start` under each delimiter, widest first. Empty for a blank line."""
        end = LINE_END.search(self.text, start, start + 65536)
        line = self.text[start : end.start() if end else start + 65536]
        if not line.strip(' \t"' + "".join(self.delimiters)):
            return []
        present = [delimiter for delimiter in self.delimiters if delimiter in line] or self.delimiters[:1]
        check_width(max(map(line.count, present)) + 1 if '"' not in line else 0, None)
        splits = [(delimiter, self._record(start, delimiter)) for delimiter in present]
        return sorted(splits, key=lambda split: -len(split[1].cells))

    def by_names(self, controlfile: Controlfile) -> TableShape:
        best: tuple[int, str, Record] | None = None
        for start in self._line_starts(self.start, TITLE_LINES + 1):
            for delimiter, first in self._splits(start):
                record = self._header_from(first, delimiter)
                found = find_fields(record.cells, controlfile)
                known = sum(bool(found[field.name]) for field in controlfile.fields if not field.rule("column"))
                if known and all(map(found.get, controlfile.required)):
                    return self._below_title(delimiter, record)
                if known > (best[0] if best else 0):
                    best = known, delimiter, record
        if best:
            return self._named(best[1], best[2], best[2].end)
        advice = "If the file has no header, set skip to 0. If it has other names, set skip to 1 to go by position."
        if controlfile.rules("position"):
            advice = "If the file is fixed-width, set format to fixed."
        names = ", ".join(controlfile.names[:10])
        raise DataError(f"no header names the fields of {controlfile.path} ({names}).", 1, advice=advice)

    def _lines_from(self, start: int, delimiter: str, count: int) -> list[Record]:
        """The next records, less empty lines. A line of separators alone is one."""
        return list(islice((own for own in self._records(start, delimiter) if own.cells != [""]), count))

    def _header_from(self, first: Record, delimiter: str) -> Record:
        """The header that starts with this record, with one name for each column however many rows it has."""
        if self.layout.header_rows == 1:
            return first
        rows = self._lines_from(first.start, delimiter, self.layout.header_rows)
        cells = stacked_names([row.cells for row in rows], self.layout.controlfile)
        problem = next((row.problem for row in rows if row.problem), None)
        return Record(first.start, rows[-1].end, sum(row.lines for row in rows), cells, problem)

    def by_stack(self) -> TableShape:
        """A header of several rows, with no names to look for. A line with only a first cell is a title."""
        starts = self._line_starts(self.start, TITLE_LINES + 1)
        lines = [splits[0] for splits in map(self._splits, starts) if splits]
        if not lines:
            raise DataError("the file has no header: its lines are blank.")
        for delimiter, record in lines:
            below = self._sample(record.end, delimiter, 1)
            if filled_width(record.cells) > 1 or (len(record.cells) > 1 and below and not below[0][0].strip()):
                return self._below_title(delimiter, self._header_from(record, delimiter))
        return self._below_title(lines[0][0], self._header_from(lines[0][1], lines[0][0]))

    def by_width(self) -> TableShape:
        """With no names to look for, one-cell lines above wider rows are the title."""
        starts = self._line_starts(self.start, TITLE_LINES + 1)
        first = None
        for delimiter, record in (splits[0] for splits in map(self._splits, starts) if splits):
            wide = len(_filled(record.cells)) > 1
            wide = wide and not self._is_a_sentence(record, delimiter) and not self._is_a_caption(record, delimiter)
            if wide and first and (self._is_data(record, delimiter) or self._ends_a_list(first[1], record, delimiter)):
                break
            if wide and first:
                line = self.line_at(record.start)
                self.findings.warn(f"took line {line} as the header, and the lines above it as a title")
            if wide:
                return self._below_title(delimiter, record)
            first = first or (delimiter, record)
        if not first:
            raise DataError("the file has no header: its lines are blank.")
        return self._below_title(*first)

    def _is_a_sentence(self, record: Record, delimiter: str) -> bool:
        """Whether it is a title that happens to hold a delimiter, above lines that another one splits evenly."""
        if any(len(cells) == len(record.cells) for cells in self._sample(record.end, delimiter, 3)[:1]):
            return False
        # With the same delimiter, only a blank line and a space after the comma tell it from a header that is short.
        apart = not self._splits(record.end) and all(cell.startswith(" ") for cell in record.cells[1:])
        others = (other for other in self.delimiters if other != delimiter or apart)
        samples = ([len(cells) for cells in self._sample(record.end, other, 3)] for other in others)
        return any(len(widths) > 1 and len(set(widths)) == 1 and widths[0] > 1 for widths in samples)

    def _is_a_caption(self, record: Record, delimiter: str) -> bool:
        """Whether it is a few cells above a fuller line of names, like `Printed,2026-03-01` or names of groups."""
        labels, below = _filled(record.cells), self._sample(record.end, delimiter, _CAPTIONS)
        at = next((at for at, cells in enumerate(below[:-1]) if len(_filled(cells)) > len(labels)), None)
        if at is None or len(_filled(below[at + 1])) <= len(labels):
            return False
        names = _filled(below[at])
        if len(names) < filled_width(below[at]) or any(_digits_first(names)):
            return False
        groups = at == 0 and len(record.cells) >= len(names) > len(labels) + 1 and any(_digits_first(below[1]))
        return groups or labels[0].endswith(":") or any(_digits_first(labels)) or not self._splits(record.end)

    def _is_data(self, record: Record, delimiter: str) -> bool:
        """Whether the first wide line is no header, but a row below a header with one name."""
        narrow_again = any(len(cells) == 1 for cells in self._sample(record.end, delimiter, 1))
        return narrow_again or re.fullmatch(r"[-+.,:/ ]*[0-9][-+0-9.,:/ ]*", record.cells[0]) is not None

    def _ends_a_list(self, first: Record, record: Record, delimiter: str) -> bool:
        """Whether the lines above are one column, and this is a value with a delimiter in it, like Smith, J."""
        above = LINE_END.split(self.text[first.start : record.start])[:-1]
        if not all(line.strip() and delimiter not in line for line in above):
            return False
        is_prose = len(above) > 1 and len(record.cells) == 2 and record.cells[1].startswith(" ")
        return is_prose or not self._sample(record.end, delimiter, 1)

    def after_skip(self, skip: int) -> TableShape:
        shape = self._shape_after(skip)
        for start in list(self._line_starts(0, skip))[-TITLE_LINES:]:
            shape.form.refuse_skipped(self._record(start, shape.delimiter).cells, self.line_at(start))
        if skip and not shape.width:
            self._refuse_only_record(list(self._line_starts(0, skip))[-1], shape.form)
        return shape

    def _refuse_only_record(self, start: int, form: RecordForm) -> None:
        """With no record below to give the width, the last line that is skipped is judged by its own."""
        for _, record in self._splits(start)[:1]:
            if len(record.cells) > 1:
                replace(form, fields=[None] * len(record.cells)).refuse_skipped(record.cells, self.line_at(start))

    def _shape_after(self, skip: int) -> TableShape:
        skipped = list(self._line_starts(0, skip + 1))
        if len(skipped) < skip:
            raise DataError(f"the file has {plural(len(skipped), 'line')}, and skip is {skip}.")
        start = max(skipped[skip] if len(skipped) > skip else len(self.text), self.start)
        controlfile = self.layout.controlfile
        for line_start in reversed(skipped[:skip]):
            for delimiter, record in self._splits(line_start) if controlfile else ():
                if controlfile and _names_just(record.cells[: filled_width(record.cells)], controlfile):
                    return self._named(delimiter, record, start)
        return self._positional(start, skipped[:skip])

    def _positional(self, start: int, skipped: list[int]) -> TableShape:
        controlfile = self.layout.controlfile
        first = next(filter(None, map(self._splits, self._line_starts(start, TITLE_LINES))), [])
        widths = _widths(controlfile) if controlfile else range(0)
        fitting = [split for split in first if len(split[1].cells) in widths]
        if len(widths) == 1:
            fitting.sort(key=lambda split: self.delimiters.index(split[0]))
        delimiter, record = next(iter(fitting or (first if 1 not in widths else [])), (self.delimiters[0], None))
        header = self._record(skipped[-1], delimiter).cells if skipped else []
        if not controlfile:
            count = len(record.cells) if record else 0
            columns = {name: at for at, name in enumerate(distinct_names([""] * count))}
            return self._shape(delimiter, start, columns, count, count, header)
        named = replace(controlfile, positions=tuple(field.without("column") for field in controlfile.positions))
        found = find_fields(record.cells, named) if record else {}
        if record and all(map(found.get, controlfile.required)) and sum(map(bool, found.values())) > 1:
            line = self.line_at(record.start)
            raise DataError(
                f"this line is the header, yet skip is {self.layout.skip}.",
                line,
                advice=f"Set skip to {(self.layout.skip or 0) + line - len(skipped)}, or leave it empty.",
            )
        for line_start in skipped[-TITLE_LINES:]:
            cells, last = self._record(line_start, delimiter).cells, line_start == skipped[-1]
            check_skipped(cells, self.line_at(line_start), controlfile, last=last)
        count = widths[0]
        if len(widths) > 1:
            # The usual width of the records says how many optional or unwanted columns this file has.
            seen = Counter(len(cells) for cells in self._sample(start, delimiter))
            count = min(max(max(seen, key=seen.__getitem__, default=0), count), widths[-1])
        placed = zip(controlfile.places, controlfile.positions, strict=True)
        columns = {field.name: at for at, field in placed if not field.shadowed and at < count}
        return self._shape(delimiter, start, columns, count, count, header)

    def _below_title(self, delimiter: str, header: Record) -> TableShape:
        """The shape under a header that was found, with any lines above it taken as a title."""
        controlfile, line = self.layout.controlfile, self.line_at(header.start)
        units = self._lines_from(header.end, delimiter, self.layout.units)
        by_names = controlfile and not all(field.rule("column") for field in controlfile.fields)
        if not by_names:
            refuse_comment_as_header(header.cells, self._sample(header.end, delimiter, 3), line, self.layout)
        shape = self._named(delimiter, header, units[-1].end if units else header.end)
        for record in units:
            shape.form.refuse_units(record.cells, self.line_at(record.start))
        for record in takewhile(lambda record: record.end <= header.start, self._records(self.start, delimiter)):
            shape.form.refuse_title(record.cells, self.line_at(record.start))
        if self.layout.header_rows > 1:
            last = self._lines_from(header.start, delimiter, self.layout.header_rows)[-1]
            shape.form.refuse_header(last.cells, self.line_at(last.start))
        elif not by_names:
            shape.form.refuse_header(header.cells, line)
        return shape

    def _named(self, delimiter: str, header: Record, start: int) -> TableShape:
        line = self.line_at(header.start)
        if header.problem or NOT_TEXT.search("".join(header.cells)):
            raise DataError(f"the header can't be read: {header.problem or 'it is not text'}.", line)
        check_width(len(header.cells), line)
        width = filled_width(header.cells)
        if width < len(header.cells):
            # A blank name is a column if values stand under it, and otherwise a trailing separator.
            used = (filled_width(cells) for cells in self._sample(start, delimiter))
            width = max([width, *(count for count in used if count <= len(header.cells))])
        cells = header.cells[:width]
        shown = [
            cell if cell.strip() or not self.layout.controlfile else f"column_{at}" for at, cell in enumerate(cells, 1)
        ]
        columns = match_fields(shown, self.layout, self.findings, line)
        return self._shape(delimiter, start, columns, width, len(header.cells), cells)

    def _sample(self, start: int, delimiter: str, count: int = SAMPLE) -> list[list[str]]:
        records = self._records(start, delimiter)
        return list(islice((record.cells for record in records if not is_blank(record.cells)), count))

    def _shape(
        self,
        delimiter: str,
        start: int,
        columns: dict[str, int],
        width: int,
        padded: int,
        header: list[str],
    ) -> TableShape:
        check_width(width, None)
        first = [] if self.findings.of_rejects else self._sample(start, delimiter, 1)
        if first and len(first[0]) != padded and filled_width(first[0]) <= width <= len(first[0]):
            widths = {len(cells) for cells in self._sample(start, delimiter)}
            padded = widths.pop() if len(widths) == 1 else padded
        controlfile = self.layout.controlfile
        fields = {columns[own.name]: own for own in controlfile.fields if own.name in columns} if controlfile else {}
        names, positions = list(columns), list(columns.values())
        form = RecordForm(self.layout, [fields.get(at) for at in range(width)], partial(self._sample, start, delimiter))
        return TableShape(
            delimiter, start, names, positions, width, padded, header if len(header) >= width else [], form
        )


def _names_just(cells: list[str], controlfile: Controlfile) -> bool:
    """Whether these are the fields' names, in any order, and no others."""
    if controlfile.rules("column"):
        return False
    owners = {squashed(own): squashed(field.name) for field in controlfile.positions for own in field.spellings}
    given = Counter(owners.get(squashed(cell)) for cell in cells)
    needed = Counter(squashed(field.name) for field in controlfile.positions if not field.rule("optional"))
    return bool(given) and needed <= given <= Counter(squashed(field.name) for field in controlfile.positions)


def _widths(controlfile: Controlfile) -> range:
    """How many cells a record may have, if columns go by position. Fields with `column` may leave any others unread."""
    placed = zip(controlfile.places, controlfile.positions, strict=True)
    least = 1 + max((at for at, field in placed if not field.rule("optional")), default=0)
    return range(least, 1 + (MOST_COLUMNS if controlfile.rules("column") else len(controlfile.positions)))


def without_repeated_headers(
    batches: Iterable[pa.RecordBatch], header: Sequence[str], positions: Sequence[int], layout: Layout
) -> Iterator[pa.RecordBatch]:
    """Leave out each line that repeats the `header`, whose cells at `positions` name the batches' columns.

    Raises DataError for a header that differs, since the records below it would go to the wrong columns.
    """
    names = [name.strip() for name in header if name.strip()] if layout.footer != 0 else []
    own = [squashed(header[at]) if at < len(header) else "" for at in positions]
    spellings = _spellings(tuple(names))
    for batch in batches:
        # A header that starts or ends with a name that is new still has a known one at its other end.
        ends = [batch[at] for at in {0, len(own) - 1} if names and own and may_have_letters(batch[at])]
        found = [mask for column in ends if (mask := pc.is_in(column, spellings)).true_count]
        suspects = batch.filter(pc.or_(found[0], found[-1])).columns if found else []
        rows = zip(*(column.to_pylist() for column in suspects), strict=True)
        if repeats := [row[-1] for row in rows if _is_repeat(row[:-1], row[-1], own, set(map(squashed, names)))]:
            batch = batch.filter(pc.invert(pc.is_in(batch[LINE], pa.array(repeats, pa.int64()))))
        yield batch


@lru_cache(16)
def _spellings(names: tuple[str, ...]) -> pa.Array:
    cased = {spelt for name in names for spelt in (name, name.lower(), name.upper(), name.title())}
    return pa.array([*cased, *(f"\ufeff{name}" for name in cased)], pa.string())


def _is_repeat(cells: Sequence[str | None], line: int, own: list[str], names: set[str]) -> bool:
    found = [squashed(cell or "") for cell in cells]
    if found == own and len(own) > 1:
        return True
    if found == own:
        raise DataError("this is the header again, or a value that is spelt like it.", line, advice=_ADVICE)
    if 2 * len(names.intersection(found)) > len(own):
        cause = "this looks like a second header, with other columns or another order. Send each part as its own file."
        raise DataError(cause, line, advice=_ADVICE)
    return False
