"""Finding the records of a file that a `forget` means, whether or not they pass their rules."""

import io
from collections.abc import Iterator
from dataclasses import replace

import pyarrow as pa

from eltkit.engine.receipts import Receipt
from eltkit.erase.rows import Subjects
from eltkit.erase.texts import Texts
from eltkit.errors import ReplayError
from eltkit.load.file_load import FileLoad
from eltkit.load.readings import Reading
from eltkit.load.replay import Replay
from eltkit.load.retyping import present_value, retyped_columns
from eltkit.load.scanner import source_columns
from eltkit.project.layout import Layout
from eltkit.project.names import FILE_ID
from eltkit.project.strategy import Strategy
from eltkit.readers.base import LINE, Findings, has_real_dates
from eltkit.readers.choice import reader_for
from eltkit.readers.content import Content
from eltkit.sql.checks import CONVERTED, Context, compile_cells
from eltkit.sql.scan import converting
from eltkit.sql.staging import STAGED
from eltkit.sql.text import quote

_BATCH = '"#erasing"'


class UnreadableError(Exception):
    """A file's records can't all be told apart."""


def matching_records(
    replay: Replay, file_load: FileLoad, load: Receipt, reading: Reading, subjects: Subjects, *, live: bool
) -> set[int]:
    """Their positions in the file, as its `pre` scripts leave it if it is `live`."""
    feed, project = file_load.feed, replay.session.project
    erased = set[int]()
    if live:
        replay.reader.run_scripts(file_load, load, subjects.table)
    file_load.left_out = ()
    if schema := file_load.schema():
        context = Context(feed.layout, Strategy(), lambda _: True, real_dates=has_real_dates(schema))
        cells = compile_cells(source_columns(replay.engine, schema), context)
        given = f"(FROM {_BATCH} AS given({', '.join(cell.raw for cell in cells)}))"
        retyped = retyped_columns(subjects.table, [cell.column for cell in cells]) if reading.is_earlier else {}
        values = (present_value(own.stored, own.column, retyped.get(own.column, own.column), reading) for own in cells)
        names = ", ".join(
            [*(f"{value} AS {cell.value}" for value, cell in zip(values, cells, strict=True)), quote(LINE)]
        )
        typed = f"({converting(cells, given)} SELECT {names}, {load.file_id} AS {FILE_ID} FROM {CONVERTED})"
        for batch in filter(len, file_load.batches()):
            replay.engine.connection.register(_BATCH.strip('"'), pa.table(batch))
            erased |= _meeting(subjects, typed)
            replay.engine.connection.unregister(_BATCH.strip('"'))
    if file_load.trouble:
        raise file_load.trouble
    if file_load.findings.fatal:
        raise UnreadableError(file_load.findings.errors[0].message)
    if live:
        erased = _as_stored(replay, file_load, load, subjects, erased)
    if unread := set(file_load.findings.bad_lines):
        lines = enumerate(_lines(file_load.content), 1)
        erased |= {at for at, line in lines if at in unread and _has_any(line, file_load.content, subjects.texts)}
    if erased and any(project.feeds[name].layout.part != feed.layout.part for name in feed.sharers):
        raise UnreadableError("other feeds read other parts of it.")
    return erased


def _meeting(subjects: Subjects, records: str) -> set[int]:
    """A column that the records lack is NULL in them."""
    rows = f"(FROM {records} UNION ALL BY NAME (FROM {subjects.table.sql} LIMIT 0))"
    return {line for (line,) in subjects.engine.rows(f"SELECT {quote(LINE)} FROM {rows} WHERE {subjects.condition}")}


def _as_stored(replay: Replay, file_load: FileLoad, load: Receipt, subjects: Subjects, raw: set[int]) -> set[int]:
    """The records that meet the condition once `intermediate` hooks have changed them, as the stored rows were.

    Those that meet it as they came are `raw`, and count only if they give no row.
    """
    hooks = replay.session.project.hooks.get(file_load.feed.name, ())
    if not any(hook.point == "intermediate" and not hook.target for hook in hooks):
        return raw
    meeting, others = _shaped(replay, file_load, load, subjects)
    chosen = (set(meeting) | raw.difference(others)) - {0}
    if 0 not in meeting and (0 not in others or not raw):
        return chosen
    # Some rows can't be traced to their records, so the choice is put to the test.
    without = replace(load, set_aside=sorted(chosen.union(load.set_aside or ())), line_sum=None)
    still_meeting, remaining = _shaped(replay, file_load, without, subjects)
    if not still_meeting and len(remaining) >= len(others):
        return chosen
    if meeting:
        raise ReplayError(
            f"a hook makes the rows of {load.file} anew, so those that are to go can't be traced to their records.",
            advice="Have it UPDATE and DELETE the staged rows instead, or use a condition that it leaves as it is.",
        )
    return set()


def _shaped(replay: Replay, file_load: FileLoad, load: Receipt, subjects: Subjects) -> tuple[list[int], list[int]]:
    """The position of each row that meets the condition after the hooks, and of each other. 0 is an unknown one."""
    found = list[int](), list[int]()
    scratch = replay.scratch_table()
    scratch.conform(subjects.table.columns, declared=True)
    rows = f"(FROM {STAGED} UNION ALL BY NAME (FROM {subjects.table.sql} LIMIT 0))"
    query = f"SELECT ({subjects.condition}) IS NOT TRUE, list({quote(LINE)}) FROM {rows} GROUP BY 1"
    for _, staged in replay.reader.read(scratch, [load], {load.serial: file_load.path}):
        for stays, lines in replay.engine.rows(query) if staged else ():
            found[stays].extend(lines)
    replay.discard(scratch)
    return found


def positions_in(content: Content, layout: Layout) -> list[int]:
    """Those of all the file's records, good or bad, in the order that it has them."""
    findings = Findings(accepted=True)
    batches = reader_for(content, layout).read(content, layout, findings)
    found = [position for batch in batches for position in batch[LINE].to_pylist()]
    return sorted({*found, *findings.bad_lines}, key=findings.order)


def without_lines(content: Content, texts: Texts) -> bytes | None:
    """A text file without the lines that have one of these texts. None if no line has."""
    lines = list(_lines(content))
    if any(b"\0" in line for line in lines[:100]):
        raise UnreadableError
    kept = [line for line in lines if not _has_any(line, content, texts)]
    return b"".join(kept) if len(kept) < len(lines) else None


def _lines(content: Content) -> Iterator[bytes]:
    with content.open() as (_, stream):
        yield from (line.encode("latin-1") for line in io.TextIOWrapper(stream, "latin-1", newline=""))


def _has_any(line: bytes, content: Content, texts: Texts) -> bool:
    return texts.are_in(line.decode(content.layout.encoding, "replace"))
