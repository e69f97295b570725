"""Streaming files through the scan statement: many at once, each judged alone."""

import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any

import duckdb
import pyarrow as pa
import pyarrow.compute as pc

from eltkit.engine.engine import Engine, columns_of
from eltkit.errors import DataError, MachineError
from eltkit.flow.loading.faults import faults_of
from eltkit.flow.loading.reading import Reading
from eltkit.project.perl import Pattern
from eltkit.readers.base import LINE, STORED_ERRORS, line_of
from eltkit.sql.checks import Cell
from eltkit.sql.scan import CREATE_FAULTS, FAULTS, RECORDS, Sink, scan_statement
from eltkit.sql.types import TEXT, Column

# The engine works best on batches of about this size, so small files are joined.
_BATCH_BYTES = 1 << 19
_PATTERN_SECONDS = 2.0
_PATTERN_SECONDS_EACH = 0.0005


def source_columns(engine: Engine, schema: pa.Schema) -> list[Column]:
    if all(field.type == pa.string() for field in list(schema)[:-1]):
        return [Column(name, TEXT) for name in schema.names[:-1]]
    types = columns_of(engine.connection.from_arrow(_Stream(schema, iter(()))))
    return [Column(name, column.type) for name, column in zip(schema.names[:-1], types, strict=False)]


def scan(
    engine: Engine,
    pending: deque[Reading],
    cells: Sequence[Cell],
    sink: Sink | None,
    *,
    all_lines: bool,
    progress: Callable[[Reading], None],
) -> list[Reading]:
    """Scan the first pending file and those after it that have the same columns. Each gets its `number`."""
    schema = pending[0].schema() or pa.schema([])
    taken: list[Reading] = []
    slow = [(name, cell, pattern) for cell in cells for name, pattern in cell.slow_patterns.items()]
    names = [*(cell.raw.strip('"') for cell in cells), LINE, "#file", *(name for name, _, _ in slow)]
    wire = pa.schema(zip(names, [*schema.types, pa.int64(), *[pa.bool_()] * len(slow)], strict=True))

    def batches() -> Iterator[pa.RecordBatch]:
        while pending and pending[0].schema() in (None, schema):
            reading = pending.popleft()
            reading.number = len(taken)
            taken.append(reading)
            number = pa.scalar(reading.number, pa.int64())
            with reading.guarded():
                for batch in filter(len, reading.batches()):
                    verdicts = [_matches(batch, cell, pattern) for _, cell, pattern in slow]
                    reading.good_rows += batch.num_rows
                    progress(reading)
                    yield pa.RecordBatch.from_arrays(
                        [*batch.columns, pa.repeat(number, len(batch)), *verdicts], schema=wire
                    )

    stream = _Stream(wire, _joined(batches()))
    engine.execute(CREATE_FAULTS)
    stored = stream.run(engine, scan_statement(cells, sink, examples=STORED_ERRORS, all_lines=all_lines))
    for number, bad_rows, errors, lines, examples in engine.rows(f"FROM {FAULTS}"):
        reading = taken[number]
        reading.good_rows -= bad_rows
        reading.findings.bad_rows += bad_rows
        reading.findings.bad_lines.extend(lines)
        reading.findings.add(faults_of(examples, cells), errors)
    if sink and stored != (expected := sum(reading.good_rows for reading in taken)):
        raise MachineError(f"the engine stored {stored:,} of {expected:,} good rows. Nothing was committed.")
    return taken


def _matches(batch: pa.RecordBatch, cell: Cell, pattern: Pattern) -> pa.Array:
    """Run a pattern that RE2 can't, once for each distinct value."""
    column = batch[cell.at].cast(pa.string()).dictionary_encode()
    search, verdicts = pattern.compiled().search, []
    deadline = time.process_time() + _PATTERN_SECONDS * 2 + _PATTERN_SECONDS_EACH * len(column.dictionary)
    for value in column.dictionary.to_pylist():
        try:
            verdicts.append(search(value, timeout=_PATTERN_SECONDS) is not None)
            late = len(verdicts) % 8 == 0 and time.process_time() > deadline
        except TimeoutError:
            late = True
        if late:
            line = line_of(batch[LINE][pc.index(batch[cell.at].cast(pa.string()), value).as_py()].as_py())
            problem = f"the pattern for {cell.name} ({cell.field.place}) ran past its time limit on {value[:40]!r}."
            raise DataError(f"{problem} Rewrite it without nested repeats.", line)
    return pa.array(verdicts, pa.bool_()).take(column.indices)


def _joined(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    held, size = [], 0
    for batch in batches:
        held.append(batch)
        size += batch.get_total_buffer_size()
        if size >= _BATCH_BYTES:
            yield pa.concat_batches(held) if len(held) > 1 else batch
            held, size = [], 0
    if held:
        yield pa.concat_batches(held)


class _Stream:
    """Batches for the engine to pull, from its own threads. An exception there is raised again in the caller's."""

    def __init__(self, schema: pa.Schema, batches: Iterator[pa.RecordBatch]) -> None:
        self._schema, self._batches = schema, batches
        self._error: BaseException | None = None

    def __arrow_c_schema__(self) -> Any:
        return self._schema.__arrow_c_schema__()

    def __arrow_c_stream__(self, requested_schema: object = None) -> Any:
        return pa.RecordBatchReader.from_batches(self._schema, self._pulled()).__arrow_c_stream__()

    def _pulled(self) -> Iterator[pa.RecordBatch]:
        while True:
            try:
                batch = next(self._batches, None)
            except BaseException as error:
                self._error, batch = error, None
            if batch is None:
                return
            yield batch

    def run(self, engine: Engine, statement: str) -> int:
        name = RECORDS.strip('"')
        engine.connection.register(name, self)
        try:
            count = int(engine.value(statement))
        finally:
            with suppress(duckdb.Error):
                engine.connection.unregister(name)
        # With no rule to check, the engine may see no need to read at all.
        for _ in self._pulled():
            pass
        if self._error:
            raise self._error
        return count
