"""One file on its way through a scan."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path

import pyarrow as pa

from eltkit import plugins
from eltkit.errors import DataError, MachineError
from eltkit.project.layout import Layout
from eltkit.project.routing import extension
from eltkit.project.text import storable
from eltkit.readers.base import Findings, Reader
from eltkit.readers.content import Content
from eltkit.results import FileResult

DEFAULT_FORMAT = "csv"


class Reading:
    """`trouble` is a fault of the machine, not of the file, which then gets no verdict."""

    def __init__(self, path: Path, layout: Layout, feed: str | None) -> None:
        self.path, self.layout = path, layout
        self.findings = Findings()
        self.result = FileResult(file=storable(path.name), feed=feed)
        self.trouble: Exception | None = None
        self.number: int | None = None
        self.good_rows = 0
        self.copies = 0
        self.bytes_shown = 0
        self._batches: Iterator[pa.RecordBatch] | None = None
        self._schema: pa.Schema | None = None
        self.content = Content(path)

    @property
    def reader(self) -> Reader:
        by_name = extension(self.path.name)
        format = self.layout.format or (by_name if by_name in plugins.available("readers") else DEFAULT_FORMAT)
        reader: Reader = plugins.load("readers", format)
        return reader

    @property
    def rows(self) -> int:
        return self.good_rows + self.findings.bad_rows

    @contextmanager
    def guarded(self) -> Iterator[None]:
        """Keep whatever goes wrong with this file from touching the others."""
        try:
            yield
        except DataError as error:
            self.findings.fail(str(error), error.line)
        except (OSError, MachineError) as error:
            self.trouble = error

    def schema(self) -> pa.Schema | None:
        """Start reading. None if that shows the file to have no columns to give."""
        if self._batches is None:
            self._batches = iter(())
            with self.guarded():
                batches = self.reader.read(self.content, self.layout, self.findings)
                first = next(batches)
                if first.num_columns > 1:
                    self._schema, self._batches = first.schema, chain([first], batches)
                elif any(batch.num_rows for batch in chain([first], batches)):
                    raise DataError("its records have no fields.")
        return self._schema

    def batches(self) -> Iterator[pa.RecordBatch]:
        batches, self._batches = self._batches, iter(())
        with self.guarded():
            yield from batches or ()

    def conclude(self) -> FileResult:
        """The result, with what was found."""
        result, findings = self.result, self.findings
        result.rows, result.error_count, result.errors = self.rows or result.rows, findings.error_count, findings.errors
        return result
