"""Delimited text. Arrow splits whatever is provably regular, on several threads. The rest goes record by record."""

from collections.abc import Collection, Iterator
from typing import IO, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from eltkit.project.layout import Layout
from eltkit.readers.base import LINE, STORED_ERRORS, Findings, batch_of
from eltkit.readers.cells import emptied, nulled, trimmed, without_blank_rows
from eltkit.readers.content import LONGEST_RECORD, Chunks, Content, TooLongError, count_lines, last_line_end
from eltkit.readers.header import Shape, find_shape
from eltkit.readers.irregular import RecordValidator
from eltkit.readers.lines import copy_records, text_blocks
from eltkit.readers.prefetch import ahead
from eltkit.readers.records import split_records
from eltkit.readers.repeated_headers import without_repeated_headers
from eltkit.readers.vectorised import Odd, sifted, split_chunk, whole_records

_SAMPLE = 1 << 16


def read(content: Content, layout: Layout, findings: Findings) -> Iterator[pa.RecordBatch]:
    chunks = Chunks(text_blocks(content, layout, findings))
    data = chunks.take(1)
    while layout.skip and count_lines(data) <= layout.skip and not chunks.final:
        if len(data) > LONGEST_RECORD:
            raise TooLongError(1)
        data += chunks.take(1)
    text = _decoded(data)
    shape = find_shape(text, layout, findings)
    top = _encoded(text[: shape.start])
    findings.lists_columns = True
    judge = RecordValidator(shape, layout, findings, 1 + count_lines(top))
    try:
        batches = _Splitter(shape, layout, judge).batches(data[len(top) :], chunks)
        yield from without_repeated_headers(batches, shape.header, shape.positions, layout)
    except TooLongError:
        raise TooLongError(judge.line) from None
    judge.report()
    footer = split_records("\n".join(findings.footer), shape.delimiter, final=True, quoting=layout.quoting)
    shape.form.refuse_footer(record.cells for record in footer)


def finder(layout: Layout, top: list[str]) -> object:
    from eltkit.readers.finding import cell_finder

    return cell_finder(layout, top)


def excerpt(content: Content, layout: Layout, lines: Collection[int], out: IO[bytes]) -> None:
    copy_records(read, content, layout, lines, out)


def _decoded(data: bytes) -> str:
    return data.decode(errors="surrogateescape")


def _encoded(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


class _Split(NamedTuple):
    """A chunk's regular records, and any `odd` lines between them. Lines are counted from 0."""

    batch: pa.RecordBatch
    lines: int
    last_seen_empty: bool
    odd: Odd | None


class _Chunk(NamedTuple):
    """`split` is right only if a record starts where the chunk does."""

    data: bytes
    final: bool
    split: _Split | None = None


class _Splitter:
    def __init__(self, shape: Shape, layout: Layout, judge: RecordValidator) -> None:
        self.shape, self.layout, self.judge = shape, layout, judge
        self.rejoins = "rejoin" in layout.clean

    def batches(self, first: bytes, rest: Chunks) -> Iterator[pa.RecordBatch]:
        chunks, unfinished, wanted = self._chunks(first, rest), b"", 0
        for data, final, split in chunks if rest.final or self.rejoins else ahead(self._with_split, chunks):
            if split and not unfinished:
                yield self._placed(split)
                continue
            unfinished += data
            if final or len(unfinished) >= wanted:
                batch, unfinished = self._split_in_turn(unfinished, final)
                yield batch
                if len(unfinished) > LONGEST_RECORD:
                    raise TooLongError(self.judge.line)
                # Doubling keeps the work on one long record in proportion to its length.
                wanted = min(2 * len(unfinished), LONGEST_RECORD)

    def _chunks(self, data: bytes, rest: Chunks) -> Iterator[_Chunk]:
        # Cutting outside quotes costs a pass, so it is done only if values hold line breaks from the start.
        quote = (self.layout.quote or "").encode()
        wary = not rest.final and quote and any(line.count(quote) % 2 for line in data[:_SAMPLE].split(b"\n")[:-1])
        while not rest.final:
            end = (wary and whole_records(data, self.layout.quoting)) or len(data)
            yield _Chunk(data[:end], False)
            data = data[end:] + rest.take(0)
        yield _Chunk(data.removesuffix(b"\x1a"), True)

    def _with_split(self, chunk: _Chunk) -> _Chunk:
        return chunk._replace(split=self._split(chunk.data))

    def _split(self, data: bytes) -> _Split | None:
        """It changes nothing, so any thread may call it."""
        shape, quoting, odd = self.shape, self.layout.quoting, None
        if not shape.width:
            return None
        found = split_chunk(data, shape.delimiter, quoting, shape.padded_width)
        if not found and not self.rejoins and (apart := sifted(data, shape, quoting)):
            found, odd = split_chunk(apart[0], shape.delimiter, quoting, shape.padded_width), apart[1]
        if not found or any(column.null_count < len(column) for column in found[0][shape.width :]):
            return None
        columns, starts, lines = found
        columns = [trimmed(column, self.layout) for column in columns[: shape.width]]
        batch = self._batch(columns, starts)
        blank_rows = len(starts) - len(batch)
        return _Split(batch, lines, columns[-1].null_count > blank_rows, odd)

    def _split_in_turn(self, data: bytes, final: bool) -> tuple[pa.RecordBatch, bytes]:
        """The records of a chunk, and the start of one that goes on in the next."""
        end = len(data)
        if not final and self.rejoins:
            # The last line may be part of a broken row, so it waits. If it is not whole, so may the one before.
            end = last_line_end(data.rstrip(b"\r\n") + b" ")
            end *= _decoded(data[end:]).count(self.shape.delimiter) + 1 == self.shape.padded_width
        split = self._split(data[:end])
        if not split and not final and (whole := whole_records(data[:end], self.layout.quoting)) < end:
            split, end = self._split(data[:whole]), whole
        if split:
            return self._placed(split), data[end:]
        rows, lines, unfinished = self.judge.rows(_decoded(data), final)
        return self._batch_of_rows(rows, lines), _encoded(unfinished)

    def _placed(self, split: _Split) -> pa.RecordBatch:
        """Its records on their own lines, with those of its odd lines that can be used."""
        judge, first = self.judge, pa.scalar(self.judge.line, pa.int64())
        judge.last_seen_empty |= split.last_seen_empty
        batch = split.batch.set_column(split.batch.num_columns - 1, LINE, pc.add(split.batch[LINE], first))
        if split.odd and len(used := self._judged(split.odd.texts, pc.add(split.odd.lines, first), split.odd.ragged)):
            batch = pa.concat_batches([batch, used]).sort_by(LINE)
        judge.line = first.as_py() + split.lines
        return batch

    def _judged(self, texts: pa.Array, lines: pa.Array, ragged: pa.Array) -> pa.RecordBatch:
        findings = self.judge.findings
        # Once the list of errors is full, a plainly ragged line needs only to be counted.
        if len(findings.faults) >= STORED_ERRORS and not findings.concerns and "pad" not in self.layout.clean:
            findings.reject_unlisted(lines.filter(ragged).to_pylist())
            texts, lines = (column.filter(pc.invert(ragged)) for column in (texts, lines))
        rows, starts, _ = self.judge.rows(_decoded(b"\n".join(texts.to_pylist())), True, iter(lines.to_pylist()))
        return self._batch_of_rows(rows, starts)

    def _batch_of_rows(self, rows: list[list[str]], lines: list[int]) -> pa.RecordBatch:
        cells = list(zip(*rows, strict=False))[: self.shape.width] if rows else [()] * self.shape.width
        columns = [trimmed(emptied(pa.array(column, pa.string())), self.layout) for column in cells]
        return self._batch(columns, pa.array(lines, pa.int64()))

    def _batch(self, columns: list[pa.Array], lines: pa.Array) -> pa.RecordBatch:
        batch = batch_of([nulled(columns[at], self.layout) for at in self.shape.positions], self.shape.names, lines)
        return without_blank_rows(batch, columns)
