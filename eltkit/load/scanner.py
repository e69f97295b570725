"""Streaming files through the scan statement: many at once, each judged alone."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import pyarrow as pa

from eltkit.engine.engine import Engine, columns_of
from eltkit.engine.width import WIDE
from eltkit.errors import MachineError
from eltkit.load.distinct import doubtful, matches, repetitive, with_proved
from eltkit.load.file_scan import FileScan
from eltkit.load.stream import Stream, for_storing, grouped, peek
from eltkit.readers.base import LINE, STORED_ERRORS
from eltkit.results import Fault
from eltkit.sql.causes import totals_hint
from eltkit.sql.checks import CompiledField
from eltkit.sql.scan import CREATE_FAULTS, FAULTS, RECORDS, Sink, scan_statement
from eltkit.sql.types import TEXT, Column


def source_columns(engine: Engine, schema: pa.Schema) -> list[Column]:
    if all(field.type == pa.string() for field in list(schema)[:-1]):
        return [Column(name, TEXT) for name in schema.names[:-1]]
    types = columns_of(engine.connection.from_arrow(Stream(schema, iter(()))))
    return [Column(name, column.type) for name, column in zip(schema.names[:-1], types, strict=False)]


def scan(
    engine: Engine,
    pending: deque[FileScan],
    cells: Sequence[CompiledField],
    sink: Sink | None,
    *,
    all_lines: bool,
    progress: Callable[[FileScan], None],
) -> list[FileScan]:
    """Scan the first pending file and those after it that have the same columns. Each gets its `number`."""
    schema = pending[0].schema() or pa.schema([])
    taken: list[FileScan] = []
    slow = [(name, cell, pattern) for cell in cells for name, pattern in cell.slow_patterns.items()]
    names = [*(cell.raw.strip('"') for cell in cells), LINE, "#file", *(name for name, _, _ in slow)]
    wire = pa.schema(zip(names, [*schema.types, pa.int64(), *[pa.bool_()] * len(slow)], strict=True))

    def batches() -> Iterator[pa.RecordBatch]:
        while pending and pending[0].schema() in (None, schema):
            file_scan = pending.popleft()
            file_scan.number = len(taken)
            taken.append(file_scan)
            number = pa.scalar(file_scan.number, pa.int64())
            with file_scan.guarded():
                for batch in filter(len, file_scan.batches()):
                    verdicts = [matches(batch, cell, pattern) for _, cell, pattern in slow]
                    file_scan.good_rows += batch.num_rows
                    progress(file_scan)
                    yield pa.RecordBatch.from_arrays(
                        [*batch.columns, pa.repeat(number, len(batch)), *verdicts], schema=wire
                    )

    groups, given = grouped(batches(), storing=bool(sink)), wire
    proved, groups = peek(groups, partial(repetitive, cells), list[CompiledField]())
    if proved and not sink and all(cell.source_type == TEXT and check.alone for cell in cells for check in cell.checks):
        proved, groups = peek(
            doubtful(engine, cells, proved, groups), partial(repetitive, cells), list[CompiledField]()
        )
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
        file_scan = taken[number]
        file_scan.good_rows -= bad_rows
        file_scan.findings.bad_rows += bad_rows
        file_scan.findings.bad_lines.extend(lines)
        file_scan.findings.add(faults_of(examples, cells), errors)
    if sink and stored != (expected := sum(file_scan.good_rows for file_scan in taken)):
        raise MachineError(f"the engine stored {stored:,} of {expected:,} good rows. Nothing was committed.")
    return taken


def faults_of(examples: Sequence[dict[str, Any]], cells: Sequence[CompiledField]) -> list[Fault]:
    """For `Findings.add`: each one's `line` is its record's position."""
    return [fault for example in examples for fault in _faults(example, cells)]


def _faults(example: dict[str, Any], cells: Sequence[CompiledField]) -> Iterator[Fault]:
    flags, hint = iter(example["passed"]), totals_hint(example["cells"])
    for cell, raw in zip(cells, example["cells"], strict=True):
        if broken := [check for check in cell.checks if not next(flags)]:
            yield Fault(
                example["line"], cell.name, cell.shown(raw), broken[0].cause(raw or "") + hint, rule=broken[0].rule
            )
