"""A reader of labelled tab-separated values: one record on each line, as `name:value` pairs."""

from collections.abc import Collection, Iterator
from typing import IO

import pyarrow as pa

from eltkit.errors import DataError
from eltkit.project.layout import Layout
from eltkit.readers.base import Findings, batch_of
from eltkit.readers.cells import tidied
from eltkit.readers.columns import warn_unknown
from eltkit.readers.content import Content
from eltkit.readers.lines import copy_records, read_lines
from eltkit.results import Fault


def read(content: Content, layout: Layout, findings: Findings) -> Iterator[pa.RecordBatch]:
    if not layout.controlfile:
        raise DataError("LTSV needs a controlfile, to name the labels that are wanted.")
    names, others = layout.controlfile.names, set[str]()
    for lines, numbers in read_lines(content, layout, findings):
        records = {}
        for text, number in zip(lines.to_pylist(), numbers.to_pylist(), strict=True):
            pairs = [part.partition(":") for part in text.split("\t")]
            record = {label: value or None for label, colon, value in pairs if colon}
            if len(record) < len(pairs):
                findings.reject(number, Fault(number, None, text, "a label is missing or repeated"))
            else:
                records[number] = record
                others |= record.keys() - names
        columns = (pa.array([record.get(name) for record in records.values()], pa.string()) for name in names)
        yield batch_of([tidied(column, layout) for column in columns], names, pa.array(records, pa.int64()))
    warn_unknown(sorted(others), layout, findings)


def excerpt(content: Content, layout: Layout, lines: Collection[int], out: IO[bytes]) -> None:
    copy_records(read, content, layout, lines, out)
