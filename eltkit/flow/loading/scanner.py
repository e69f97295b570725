"""Streaming files through the scan statement: many at once, each judged alone."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from functools import partial

import pyarrow as pa

from eltkit.engine.engine import Engine, columns_of
from eltkit.engine.width import WIDE
from eltkit.errors import MachineError
from eltkit.flow.loading.distinct import doubtful, matches, repetitive, with_proved
from eltkit.flow.loading.faults import faults_of
from eltkit.flow.loading.reading import Reading
from eltkit.flow.loading.stream import Stream, for_storing, grouped, peek
from eltkit.readers.base import LINE, STORED_ERRORS
from eltkit.sql.checks import Cell
from eltkit.sql.scan import CREATE_FAULTS, FAULTS, RECORDS, Sink, scan_statement
from eltkit.sql.types import TEXT, Column


def source_columns(engine: Engine, schema: pa.Schema) -> list[Column]:
    if all(field.type == pa.string() for field in list(schema)[:-1]):
        return [Column(name, TEXT) for name in schema.names[:-1]]
    types = columns_of(engine.connection.from_arrow(Stream(schema, iter(()))))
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
                    verdicts = [matches(batch, cell, pattern) for _, cell, pattern in slow]
                    reading.good_rows += batch.num_rows
                    progress(reading)
                    yield pa.RecordBatch.from_arrays(
                        [*batch.columns, pa.repeat(number, len(batch)), *verdicts], schema=wire
                    )

    groups, given = grouped(batches(), storing=bool(sink)), wire
    proved, groups = peek(groups, partial(repetitive, cells), list[Cell]())
    if proved and not sink and all(cell.source_type == TEXT and check.alone for cell in cells for check in cell.checks):
        proved, groups = peek(doubtful(engine, cells, proved, groups), partial(repetitive, cells), list[Cell]())
    if proved:
        given, groups = peek(with_proved(engine, proved, groups), lambda group: group.schema, wire)
    statement = scan_statement(cells, sink, examples=STORED_ERRORS, all_lines=all_lines, proved=proved)
    engine.execute(CREATE_FAULTS)
    # A statement may hold all its rows at once. That is too much if they are very wide, and needless if no rule
    # looks at other rows.
    apart = len(cells) > WIDE and all(check.alone for cell in cells for check in cell.checks)
    stored = 0
    for lot in ([group] for group in groups) if apart else [groups]:
        joined = (batch for group in lot for batch in (for_storing(group) if sink else group.to_batches()))
        stored += Stream(given, joined).run(engine.connection, RECORDS, statement)[0][0]
    for number, bad_rows, errors, lines, examples in engine.rows(f"FROM {FAULTS}"):
        reading = taken[number]
        reading.good_rows -= bad_rows
        reading.findings.bad_rows += bad_rows
        reading.findings.bad_lines.extend(lines)
        reading.findings.add(faults_of(examples, cells), errors)
    if sink and stored != (expected := sum(reading.good_rows for reading in taken)):
        raise MachineError(f"the engine stored {stored:,} of {expected:,} good rows. Nothing was committed.")
    return taken
