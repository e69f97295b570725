"""The reader for fixed-width text. Each field's `position` counts characters, unless `clean` has `bytes`."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import IO

import pyarrow as pa
import pyarrow.compute as pc

from eltkit.errors import DataError
from eltkit.project.controlfile import Field
from eltkit.project.layout import Layout
from eltkit.project.names import distinct_names
from eltkit.readers.base import Find, Finder, Findings, Outline, batch_of
from eltkit.readers.cells import bytes_of, tidied
from eltkit.readers.content import Content
from eltkit.readers.delimited.header import SAMPLE, without_repeated_headers
from eltkit.readers.fixed.alignment import aligned, with_accents_aligned, without_filler
from eltkit.readers.fixed.checks import Checks
from eltkit.readers.lines import all_lines as all_lines
from eltkit.readers.lines import copy_records, read_lines
from eltkit.readers.skipped_lines import RecordForm
from eltkit.readers.text_lines import editable
from eltkit.results import Fault

_FEW_SPANS = 8


def read(content: Content, layout: Layout, findings: Findings) -> Iterator[pa.RecordBatch]:
    fields = layout.controlfile.fields if layout.controlfile else ()
    spans = [(int(rule.args[0]) - 1, int(rule.args[1])) for field in fields if (rule := field.rule("position"))]
    if not fields or len(spans) < len(fields):
        raise DataError("fixed-width text needs a controlfile with position(first,last) on each field.")
    findings.lists_columns = True
    top: dict[int, str] = {}
    lots = read_lines(content, layout, findings, top)
    first = next(lots)

    def cells(line: str) -> list[str]:
        return [line[start:end] for start, end in spans]

    form = RecordForm(layout, fields, lambda: [cells(line) for line in first[0][:SAMPLE].to_pylist()])
    for number, line in top.items():
        form.refuse_skipped(cells(line), number)
    header = next((cells(line) for line in reversed(top.values()) if re.search(r"[^\W_]", line)), [])
    batches = _batches(chain([first], lots), fields, spans, layout, findings)
    yield from without_repeated_headers(batches, header, range(len(spans)), layout)
    form.refuse_footer(map(cells, findings.footer))


def _batches(
    lots: Iterable[tuple[pa.Array, pa.Array]],
    fields: Sequence[Field],
    spans: list[tuple[int, int]],
    layout: Layout,
    findings: Findings,
) -> Iterator[pa.RecordBatch]:
    checks = Checks(fields, spans, layout, findings)
    for lines, numbers in lots:
        # Where feeds share the file, the other feeds' lines say nothing about this one's.
        own = findings.takes(numbers) if findings.takes else None
        if bytes_of(lines).isascii():
            lines, numbers = checks.passed(lines, numbers, own)
            columns = [pc.binary_slice(lines.view(pa.binary()), *span).view(pa.string()) for span in spans]
        else:
            lines = aligned(lines, own, checks.last, layout, accepted=findings.accepted)
            checks.refuse_shifted(lines, numbers, own)
            lines, numbers = checks.passed(lines, numbers, own)
            columns = [without_filler(column, layout) for column in _cut(lines, spans)]
        yield batch_of([tidied(column, layout) for column in columns], [field.name for field in fields], numbers)
    checks.finish()


def _cut(lines: pa.Array, spans: Sequence[tuple[int, int]]) -> list[pa.Array]:
    """The text of each span. Characters are counted from the start for each, so many spans are first halved."""
    middle = sorted(start for start, _ in spans)[len(spans) // 2]
    left = [span for span in spans if span[0] < middle]
    if len(spans) <= _FEW_SPANS or not left:
        return [pc.utf8_slice_codeunits(lines, *span) for span in spans]
    right = [(start - middle, end - middle) for start, end in spans if start >= middle]
    lefts = iter(_cut(pc.utf8_slice_codeunits(lines, 0, max(end for _, end in left)), left))
    rights = iter(_cut(pc.utf8_slice_codeunits(lines, middle, middle + max(end for _, end in right)), right))
    return [next(lefts if start < middle else rights) for start, _ in spans]


def finder(layout: Layout, top: list[str]) -> tuple[Finder, None]:
    return partial(_in_columns, layout), None


def _in_columns(layout: Layout, lines: list[str], errors: Sequence[Fault]) -> Iterator[Find]:
    rules = {field.name: rule for field, rule in layout.controlfile.rules("position")} if layout.controlfile else {}
    for error in errors:
        rule = rules.get(error.field or "")
        ends = (int(rule.args[0]) - 1, int(rule.args[-1])) if rule else None
        yield Find(0, 1, error, ends and (len(editable([lines[0][: ends[0]]])), len(editable([lines[0][: ends[1]]]))))


def excerpt(content: Content, layout: Layout, lines: Collection[int], out: IO[bytes]) -> None:
    copy_records(read, content, layout, lines, out)


def outline(content: Content, layout: Layout) -> Outline:
    """A field starts wherever a place that is blank on every line ends. The last skipped line gives the names."""
    filled = 0
    for lines, _ in read_lines(content, layout, Findings()):
        for mask in set(re.sub("[^ \n]", "1", "\n".join(with_accents_aligned(lines).to_pylist())).split("\n")):
            filled |= int("0" + mask[::-1].replace(" ", "0"), 2)
    runs = list(re.finditer("1+", f"{filled:b}"[::-1]))
    if not runs:
        raise DataError("it has no lines to go by.")
    starts = [0, *(run.start() for run in runs[1:])]
    spans = list(zip(starts, [*starts[1:], runs[-1].end()], strict=True))
    top = next(read_lines(content, replace(layout, skip=layout.skip - 1), Findings()))[0] if layout.skip else []
    header = top[0].as_py() if len(top) else ""
    names = distinct_names(header[start : end if end < runs[-1].end() else None] for start, end in spans)
    fields = {name: f"position({start + 1},{end})" for name, (start, end) in zip(names, spans, strict=True)}
    note = "Positions follow the places that are blank on every line. Check them: fields that touch come out as one."
    return Outline(dict(fields), {"format": "fixed"}, (note,), fits_all=True)
