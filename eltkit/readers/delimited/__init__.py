"""The reader for CSV and other delimited text.

`header` finds the columns, and `splitter` takes the rest in chunks. Arrow splits a chunk that is provably regular
(`vectorised`). Any other is split record by record (`records`), then checked and repaired (`irregular`).
"""

from collections.abc import Collection, Iterator, Sequence
from functools import partial
from typing import IO

import pyarrow as pa

from eltkit.project.layout import Layout, Quoting
from eltkit.readers.base import Find, Finder, Findings
from eltkit.readers.columns import with_all_fields
from eltkit.readers.content import LONGEST_RECORD, Chunks, Content, TooLongError, count_lines
from eltkit.readers.delimited.comments import refusing_comments
from eltkit.readers.delimited.header import TableShape, find_shape, without_repeated_headers
from eltkit.readers.delimited.irregular import RecordValidator
from eltkit.readers.delimited.records import Record, split_records
from eltkit.readers.delimited.splitter import Splitter, decoded, encoded
from eltkit.readers.lines import all_lines as all_lines
from eltkit.readers.lines import copy_records, skipped_lines, text_blocks, without_control_lines
from eltkit.readers.text_lines import editable
from eltkit.results import Fault


def read(content: Content, layout: Layout, findings: Findings) -> Iterator[pa.RecordBatch]:
    chunks = Chunks(text_blocks(content, layout, findings, quoted=True))
    data = chunks.take(1)
    while layout.skip and count_lines(data) <= skipped_lines(layout, findings) and not chunks.final:
        if len(data) > LONGEST_RECORD:
            raise TooLongError(1)
        data += chunks.take(1)
    text = decoded(data)
    shape = find_shape(text, layout, findings)
    top = encoded(text[: shape.start])
    findings.lists_columns = True
    validator = RecordValidator(shape, layout, findings, 1 + count_lines(top))
    try:
        batches = Splitter(shape, layout, validator).batches(data[len(top) :], chunks, content.lots)
        batches = without_repeated_headers(batches, shape.header, shape.positions, layout)
        batches = refusing_comments(batches, shape.form, shape.positions, text[: shape.start], layout)
        yield from (with_all_fields(batch, layout) for batch in batches)
    except TooLongError:
        raise TooLongError(validator.line) from None
    validator.report()
    footer = split_records("\n".join(findings.footer), shape.delimiter, final=True, quoting=layout.quoting)
    shape.form.refuse_footer(record.cells for record in footer)


def excerpt(content: Content, layout: Layout, lines: Collection[int], out: IO[bytes]) -> None:
    copy_records(read, content, layout, lines, out)


def finder(layout: Layout, top: list[str]) -> tuple[Finder, str | None]:
    """A function that locates errors in a record's cells, and the header line. `top` is the file's first lines."""
    findings = Findings()
    text = decoded(b"".join(without_control_lines(iter([encoded("".join(top))]), layout, findings, layout.quoting)))
    shape = find_shape(text, layout, findings)
    return partial(_in_cells, shape, layout.quoting), editable(text[: shape.start].splitlines()[-1:]) or None


def _in_cells(shape: TableShape, quoting: Quoting, lines: list[str], errors: Sequence[Fault]) -> Iterator[Find]:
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
