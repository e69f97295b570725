"""Delimited text. Each chunk is split by Arrow if it is provably regular, and record by record if not."""

from collections.abc import Collection, Iterator
from typing import IO

import pyarrow as pa

from eltkit.errors import plural
from eltkit.project.layout import Layout
from eltkit.project.rules import TYPE_RULES
from eltkit.readers.base import STORED_ERRORS, Findings, batch_of
from eltkit.readers.cells import NOT_TEXT, emptied, nulled, shown_bytes, trimmed, why_not_text, without_blank_rows
from eltkit.readers.content import Chunks, Content, count_lines, last_line_end
from eltkit.readers.header import Shape, filled_width, find_shape, is_blank
from eltkit.readers.lines import copy_records, text_blocks
from eltkit.readers.records import LINE_END, Record, first_line, split_records
from eltkit.readers.repairs import SpareFields, Tally, rejoined
from eltkit.readers.vectorised import split_chunk, whole_records
from eltkit.results import Fault
from eltkit.sql.causes import totals_hint


def read(content: Content, layout: Layout, findings: Findings) -> Iterator[pa.RecordBatch]:
    chunks = Chunks(text_blocks(content, layout, findings), last_line_end)
    data = chunks.take(1)
    while layout.skip and count_lines(data) <= layout.skip and not chunks.final:
        data = chunks.take(1, data)
    text = _decoded(data)
    shape = find_shape(text, layout, findings)
    top = _encoded(text[: shape.start])
    findings.lists_columns = True
    splitter, data = _Splitter(shape, layout, findings, 1 + count_lines(top)), data[len(top) :]
    while True:
        batch, unfinished = splitter.split(data.removesuffix(b"\x1a") if chunks.final else data, chunks.final)
        yield batch
        if chunks.final:
            break
        data = chunks.take(splitter.line, unfinished)
    splitter.joins.report(findings)
    splitter.pads.report(findings)
    splitter.spare.report(findings, last_seen_empty=splitter.last_seen_empty)


def excerpt(content: Content, layout: Layout, lines: Collection[int], out: IO[bytes]) -> None:
    copy_records(read, content, layout, lines, out)


def _decoded(data: bytes) -> str:
    return data.decode(errors="surrogateescape")


def _encoded(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


class _Splitter:
    def __init__(self, shape: Shape, layout: Layout, findings: Findings, line: int) -> None:
        self.shape, self.layout, self.findings, self.line = shape, layout, findings, line
        self.names = dict(zip(shape.positions, shape.names, strict=True))
        fields = layout.controlfile.fields if layout.controlfile else ()
        self.last_is_needed = any(f.name == self.names.get(shape.width - 1) and not f.nullable for f in fields)
        self.last_seen_empty = False
        self.spare = SpareFields(shape, layout)
        typed = {field.name for field in fields if field.rule(*TYPE_RULES, "range", "in")}
        self.free_text = self.names.get(0) not in typed, self.names.get(shape.width - 1) not in typed
        self.joins, self.pads = Tally("rejoined", "broken row"), Tally("padded", "short row")

    def split(self, data: bytes, final: bool) -> tuple[pa.RecordBatch, bytes]:
        """The records of a chunk, and the start of one that goes on in the next."""
        shape, end = self.shape, len(data)
        if not final and "rejoin" in self.layout.clean:
            # The last line may be part of a broken row, so it waits. If it is not whole, so may the one before.
            end = last_line_end(data.rstrip(b"\r\n") + b" ")
            end *= _decoded(data[end:]).count(shape.delimiter) + 1 == shape.padded_width
        found = self._split_quickly(data[:end])
        # The chunk may end inside quotes. That is rare, and finding out costs a pass.
        if not found and not final and (whole := whole_records(data[:end], self.layout.quoting)) < end:
            found, end = self._split_quickly(data[:whole]), whole
        if found and all(column.null_count == len(column) for column in found[0][shape.width :]):
            self.line += found[2]
            self.last_seen_empty |= found[0][shape.width - 1].null_count > found[0][0].null_count
            return self._batch(found[0][: shape.width], found[1]), data[end:]
        return self._split_slowly(_decoded(data), final)

    def _split_quickly(self, data: bytes) -> tuple[list[pa.Array], pa.Array, int] | None:
        shape, quoting = self.shape, self.layout.quoting
        return split_chunk(data, shape.delimiter, quoting, shape.padded_width, self.line) if shape.width else None

    def _batch(self, columns: list[pa.Array], lines: pa.Array) -> pa.RecordBatch:
        columns = [trimmed(column, self.layout) for column in columns]
        batch = batch_of([nulled(columns[at], self.layout) for at in self.shape.positions], self.shape.names, lines)
        return without_blank_rows(batch, columns)

    def _split_slowly(self, text: str, final: bool) -> tuple[pa.RecordBatch, bytes]:
        width, clean = self.shape.width, not NOT_TEXT.search(text)
        records = list(split_records(text, self.shape.delimiter, final=final, quoting=self.layout.quoting))
        joined: set[int] = set()
        if "rejoin" in self.layout.clean:
            records, joined = self._rejoined(records, final)
        self.last_seen_empty |= any(len(r.cells) == width > filled_width(r.cells) > 0 for r in records)
        rows, lines = [], []
        pads = "pad" in self.layout.clean
        for record in records:
            if self._is_one_more_misfit(record, pads):
                self.findings.reject_unlisted((self.line,))
                self.line += 1
                continue
            regular = clean and len(record.cells) == width and record.lines == 1
            if record.start in joined:
                self.joins.add(self.line)
            if regular or self._accept(record, text):
                rows.append(record.cells)
                lines.append(self.line)
            self.line += record.lines
        cells = list(zip(*rows, strict=False))[:width] if rows else [()] * width
        batch = self._batch([emptied(pa.array(column, pa.string())) for column in cells], pa.array(lines, pa.int64()))
        return batch, _encoded(text[records[-1].end if records else 0 :])

    def _is_one_more_misfit(self, record: Record, pads: bool) -> bool:
        """Once the list of errors is full, a plainly ragged line needs only to be counted."""
        cells, findings = record.cells, self.findings
        if len(findings.faults) < STORED_ERRORS or findings.concerns or record.lines > 1 or not cells:
            return False
        return bool(cells[-1].strip()) and (
            len(cells) > self.shape.width or (len(cells) < self.shape.width and not pads)
        )

    def _rejoined(self, pieces: list[Record], final: bool) -> tuple[list[Record], set[int]]:
        """The records, and the starts of those that were joined. The last whole one waits for what may follow it."""
        width = self.shape.padded_width
        found = list(rejoined(pieces, width, self.free_text))
        if not final:
            whole = [at for at, (record, _) in enumerate(found) if len(record.cells) >= width]
            found = found[: whole[-1] if whole else max(len(found) - 1000, 0)]
        return [record for record, _ in found], {record.start for record, joined in found if joined}

    def _accept(self, record: Record, text: str) -> bool:
        """Whether an irregular record can be used. If it can't, and isn't blank, it is reported."""
        problem = record.problem or self._swallows(record, text)
        if not problem and is_blank(record.cells):
            return False
        if not problem and "pad" in self.layout.clean and len(record.cells) < self.shape.width:
            record.cells.extend([""] * (self.shape.width - len(record.cells)))
            self.pads.add(self.line)
        # Once a quote is astray, nobody can tell where the records after it start.
        self.findings.fatal |= problem is not None
        if problem := problem or self._misfit(record.cells):
            faults = [Fault(self.line, None, first_line(text, record), problem)]
        else:
            faults = [
                Fault(self.line, self.names.get(at), shown_bytes(cell), why_not_text(cell, self.layout))
                for at, cell in enumerate(record.cells)
                if NOT_TEXT.search(cell)
            ]
        if faults:
            self.findings.reject(self.line, *faults)
        return not faults

    def _misfit(self, cells: list[str]) -> str | None:
        shape, filled = self.shape, filled_width(cells)
        problem = f"{plural(len(cells), 'field')}, where {shape.width} {'is' if shape.width == 1 else 'are'} expected"
        if len(cells) < shape.width or filled > shape.width:
            return problem + (totals_hint(cells) or self._likely_cause(cells))
        if len(cells) > shape.padded_width and filled > 1 and not self.last_is_needed:
            return self.spare.judge(cells, self.line, last_seen_empty=self.last_seen_empty)
        return None

    def _likely_cause(self, cells: list[str]) -> str:
        delimiter = self.shape.delimiter
        if len(cells) < self.shape.width:
            return " (in rules.csv, clean can rejoin broken rows or pad short ones)" * (not self.layout.clean)
        if self.layout.quote != "'" and any(cell.startswith("'") for cell in cells):
            return " (if values are in single quotes, set quote to single in rules.csv)"
        return f' (if a value holds "{delimiter}", it needs quotes)'

    def _swallows(self, record: Record, text: str) -> str | None:
        """Two stray quotes make one record of all the lines between them."""
        if record.lines == 1 or self.shape.width == 1 or self.layout.trust_quotes:
            return None
        lines = LINE_END.split(text[record.start : record.end].replace(self.layout.quote or "", ""))[: record.lines]
        rows = [line.split(self.shape.delimiter) for line in lines if line]
        if len(rows) < 2 or any(len(cells) != self.shape.padded_width or not cells[0] for cells in rows):
            return None
        if len({cells[0].lstrip(" +-")[:1].isdigit() for cells in rows}) > 1:
            return None
        return (
            f"a quote runs on to line {self.line + record.lines - 1}, over lines that look like whole records "
            "(if they are one value, set trust_quotes to Y in rules.csv)"
        )
