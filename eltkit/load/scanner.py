"""Streaming files through the scan statement: many at once, each judged alone."""

from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from eltkit.engine.engine import Engine, columns_of
from eltkit.engine.width import WIDE
from eltkit.errors import MachineError
from eltkit.load.control_records import totals_needed
from eltkit.load.distinct import first_currency, matches
from eltkit.load.file_scan import FileScan
from eltkit.load.proposals import is_nearly_all, proposals
from eltkit.load.shortcuts import FEWEST_ROWS, Shortcuts
from eltkit.load.stream import Stream, for_storing, grouped, peek, whole_if_short
from eltkit.readers.base import LINE, Findings
from eltkit.readers.lots import Lots
from eltkit.results import Fault
from eltkit.sql.causes import totals_hint
from eltkit.sql.checks import CompiledField
from eltkit.sql.scan import CREATE_FAULTS, CREATE_TOTALS, FAULTS, PART, RECORDS, TOTALS, Sink, scan_statement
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
    totals, parts = totals_needed(pending[0].layout.controlfile), list[Findings]()
    numbers = ["#file", PART.strip('"')] if totals else ["#file"]
    names = [*(cell.raw.strip('"') for cell in cells), LINE, *numbers, *(name for name, _, _ in slow)]
    wire = pa.schema(zip(names, [*schema.types, *[pa.int64()] * len(numbers), *[pa.bool_()] * len(slow)], strict=True))
    amounts = [cell for cell in cells if cell.first_currency]
    wire = pa.schema([*wire, *((cell.first_currency, pa.string()) for cell in amounts)])
    limit = pending[0].findings.limit

    def batches() -> Iterator[pa.RecordBatch]:
        for file_scan in _alike(pending, schema):
            file_scan.number = len(taken)
            taken.append(file_scan)
            number = pa.scalar(file_scan.number, pa.int64())
            currencies: dict[CompiledField, str | None] = dict.fromkeys(amounts)
            with file_scan.guarded():
                for batch in filter(len, file_scan.batches()):
                    added = [pa.repeat(number, len(batch))]
                    if totals:
                        if (part := file_scan.findings.leaf(batch[LINE][0].as_py())) not in parts[-1:]:
                            parts.append(part)
                        added.append(pa.repeat(len(parts) - 1, len(batch)))
                    added += (matches(engine, batch, cell, pattern) for _, cell, pattern in slow)
                    currencies = {cell: own or first_currency(batch, cell) for cell, own in currencies.items()}
                    added += (pa.repeat(pa.scalar(own, pa.string()), len(batch)) for own in currencies.values())
                    file_scan.good_rows += batch.num_rows
                    file_scan.line_sum += pc.sum(batch[LINE]).as_py()
                    progress(file_scan)
                    yield pa.RecordBatch.from_arrays([*batch.columns, *added], schema=wire)

    statement = partial(scan_statement, cells, examples=limit, all_lines=all_lines, totals=totals)
    row_by_row = not totals and all(check.alone for cell in cells for check in cell.checks)
    short, groups = whole_if_short(grouped(batches()), FEWEST_ROWS)
    stored, storing = 0, sink
    if short is not None and sink and row_by_row:
        # Planning takes longer than so few rows do, and half of it is for reporting faults. So that waits for one.
        plain = [cell for cell in cells if _gains_by_ascii(cell) and _is_ascii(short[cell.at])]
        stored, storing = _run(engine, statement(sink, reports=False, in_ascii=plain), wire, [short], stores=True), None
        if stored == len(short):
            return taken
    shortcuts, groups = peek(groups, partial(Shortcuts.like, cells), Shortcuts({}, []))
    given = wire
    if proved := shortcuts.checks:
        given, groups = peek(shortcuts.applied(engine, groups), lambda group: group.schema, wire)
    engine.execute(f"{CREATE_FAULTS}; {CREATE_TOTALS}" if totals else CREATE_FAULTS)
    sql = statement(storing, proved=proved)
    # A statement may hold all its rows at once. That is too much if they are very wide, and needless if no rule
    # looks at other rows.
    for lot in ([group] for group in groups) if len(cells) > WIDE and row_by_row else [groups]:
        written = _run(engine, sql, given, lot, stores=bool(storing))
        stored += written if storing else 0
        # Arrow would keep its spare memory while the engine goes on to need more.
        pa.default_memory_pool().release_unused()
    _take_faults(engine, taken, cells)
    for _, at, values, types in engine.rows(f"FROM {TOTALS}") if totals else ():
        parts[at].totals = dict(zip(totals, zip(values, types, strict=True), strict=True))
    if sink and stored != (expected := sum(file_scan.good_rows for file_scan in taken)):
        raise MachineError(f"the engine stored {stored:,} of {expected:,} good rows. Nothing was committed.")
    return taken


def _alike(pending: deque[FileScan], schema: pa.Schema) -> Iterator[FileScan]:
    """Take the leading files that have these columns, or none. Short ones are begun early, to be split together."""
    lots, begun = Lots(), deque[tuple[FileScan, int]]()
    while True:
        # Nothing is begun beyond a file that has handed in no text, since that one may be long.
        while pending and (not begun or (begun[-1][1] < lots.size and lots.has_room(len(begun), begun[0][1]))):
            pending[0].content.lots, size_before = lots, lots.size
            if pending[0].schema() not in (None, schema):
                break
            begun.append((pending.popleft(), size_before))
        if not begun:
            return
        yield begun.popleft()[0]


def _gains_by_ascii(cell: CompiledField) -> bool:
    return cell.is_read_as_written and any(check.for_ascii for check in cell.checks)


def _is_ascii(texts: pa.ChunkedArray) -> bool:
    return not pc.string_is_ascii(texts).combine_chunks().false_count


def _run(engine: Engine, statement: str, schema: pa.Schema, groups: Iterable[pa.Table], *, stores: bool) -> int:
    """Stream the groups through a statement, and return its count."""
    batches = (batch for group in groups for batch in (for_storing(group) if stores else group.to_batches()))
    return int(Stream(schema, batches).run(engine.connection, RECORDS, statement)[0][0])


def _take_faults(engine: Engine, file_scans: Sequence[FileScan], cells: Sequence[CompiledField]) -> None:
    """Give each file the errors that the scan has found in it. Each one's `line` is its record's position."""
    checks = [(cell, check) for cell in cells for check in cell.checks]

    def fault(example: dict[str, Any], number: int, at: int, hint: str = "") -> Fault:
        (cell, check), raw = checks[number], example["cells"][at]
        cause = cell.cause(check, raw, example["texts"][at] if example["texts"] else None)
        return Fault(example["line"], cell.name, cell.shown(raw), cause + hint, rule=check.rule)

    values = defaultdict[tuple[int, int], list[str | None]](list)
    for file, number, count, lines, examples in engine.rows(f"FROM {FAULTS} ORDER BY file, broken NULLS FIRST"):
        file_scan, findings = file_scans[file], file_scans[file].findings
        if number is not None:
            cell, check = checks[number]
            findings.fatal |= check.fatal
            findings.tally(cell.name, check.rule, count, [fault(example, number, 0) for example in examples])
            if is_nearly_all(count, file_scan.rows):
                seen = [*values[file, number], *(example["cells"][0] for example in examples)]
                findings.proposals[cell.name, check.rule] = proposals(engine, cell, check, seen)
            continue
        file_scan.good_rows -= count
        file_scan.line_sum -= sum(lines or ())
        findings.bad_rows += count
        findings.bad_lines.extend(lines or ())
        listed: list[Fault] = []
        for example in examples:
            hint = totals_hint(example["cells"])
            for broken in example["broken"]:
                at = checks[broken][0].at
                values[file, broken].append(example["cells"][at])
                listed += [fault(example, broken, at, hint)] if len(listed) < findings.limit or findings.parts else []
        findings.merge(listed)
