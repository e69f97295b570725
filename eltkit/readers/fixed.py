"""Fixed-width text. Each field's `position` counts characters, not bytes."""

from collections.abc import Collection, Iterator
from typing import IO

import pyarrow as pa
import pyarrow.compute as pc

from eltkit.errors import DataError
from eltkit.project.layout import Layout
from eltkit.readers.base import Findings, batch_of
from eltkit.readers.cells import bytes_of, composed, tidied
from eltkit.readers.content import Content
from eltkit.readers.lines import copy_records, read_lines


def read(content: Content, layout: Layout, findings: Findings) -> Iterator[pa.RecordBatch]:
    fields = layout.controlfile.fields if layout.controlfile else ()
    spans = [(int(rule.args[0]) - 1, int(rule.args[1])) for field in fields if (rule := field.rule("position"))]
    if not fields or len(spans) < len(fields):
        raise DataError("fixed-width text needs a controlfile with position(first,last) on each field.")
    findings.lists_columns = True
    for lines, numbers in read_lines(content, layout, findings):
        if bytes_of(lines).isascii():
            columns = [pc.binary_slice(lines.view(pa.binary()), *span).view(pa.string()) for span in spans]
        else:
            lines = _as_aligned(lines)
            columns = [pc.utf8_slice_codeunits(lines, *span) for span in spans]
        yield batch_of([tidied(column, layout) for column in columns], [field.name for field in fields], numbers)


def excerpt(content: Content, layout: Layout, lines: Collection[int], out: IO[bytes]) -> None:
    copy_records(read, content, layout, lines, out)


def _as_aligned(lines: pa.Array) -> pa.Array:
    """A letter and its separate accent take one place, unless the lines only line up when they take two."""
    joined = composed(lines)
    if joined is lines or len(pc.unique(pc.utf8_length(lines))) == 1 < len(pc.unique(pc.utf8_length(joined))):
        return lines
    return joined
