"""Splitting delimited text into batches, chunk by chunk: on Arrow's fast path where possible, else record by record."""

from collections.abc import Generator, Iterator
from functools import lru_cache, partial
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from eltkit.project.layout import Layout
from eltkit.readers.base import LINE, batch_of
from eltkit.readers.cells import emptied, nulled, trimmed, without_blank_rows
from eltkit.readers.content import BLOCK, LONGEST_RECORD, Chunks, TooLongError, last_line_end
from eltkit.readers.delimited.header import TableShape
from eltkit.readers.delimited.irregular import RecordValidator
from eltkit.readers.delimited.vectorised import (
    Cells,
    IrregularLines,
    separate_irregular,
    split_chunk,
    split_together,
    whole_records,
)
from eltkit.readers.lots import LONGEST_TEXT, Lots
from eltkit.readers.prefetch import prefetch

_SAMPLE = 1 << 16
# Enough to keep the threads busy while the engine works on what came before.
_PREFETCHED = 8
# An open quote can hold up a million lines, and Python's lists of their cells are twenty times their size.
_MOST_IN_TURN = 50_000


def decoded(data: bytes) -> str:
    return data.decode(errors="surrogateescape")


def encoded(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


@lru_cache(16)
def _no_records(names: tuple[str, ...]) -> pa.RecordBatch:
    return batch_of([pa.array([], pa.string())] * len(names), names, pa.array([], pa.int64()))


class _Split(NamedTuple):
    """A chunk's regular records, and any irregular lines between them. Lines are counted from 0."""

    batch: pa.RecordBatch
    lines: int
    last_seen_empty: bool
    irregular: IrregularLines | None


class _Chunk(NamedTuple):
    """A block of the file that ends at a line end. Its `split` is valid only if a record starts where it does."""

    data: bytes
    final: bool
    split: _Split | None = None


class Splitter:
    """Turns the text below a file's header into batches, in order, splitting later chunks on other threads."""

    def __init__(self, shape: TableShape, layout: Layout, validator: RecordValidator) -> None:
        self.shape, self.layout, self.validator = shape, layout, validator
        self.rejoins = "rejoin" in layout.clean

    def batches(self, first: bytes, rest: Chunks, lots: Lots | None) -> Iterator[pa.RecordBatch]:
        """A short text is handed in to any `lots`. Then an empty batch comes first, so that others can join it."""
        chunks, unfinished, wanted = self._chunks(first, rest), b"", 0
        if not rest.final and not self.rejoins:
            chunks = prefetch(self._with_split, chunks, _PREFETCHED)
        elif lots and rest.final and 0 < len(first) <= LONGEST_TEXT and self.shape.width:
            only, shape = next(chunks), self.shape
            kind = id(self.layout), shape.delimiter, shape.width, shape.padded_width
            result = lots.add(only.data, kind, partial(split_together, self._cells))
            yield _no_records(tuple(shape.names))
            chunks = iter([only._replace(split=self._records(cells, None)) if (cells := result()) else only])
        for data, final, split in chunks:
            if split and not unfinished:
                yield self._placed(split)
                continue
            unfinished += data
            if final or len(unfinished) >= wanted:
                unfinished = yield from self._backlog(unfinished, final)
                if len(unfinished) > LONGEST_RECORD:
                    raise TooLongError(self.validator.line)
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
        """Split a chunk on the fast path, or return None. It changes nothing, so any thread may call it."""
        shape, quoting, irregular = self.shape, self.layout.quoting, None
        if not shape.width:
            return None
        cells = self._cells(data)
        if not cells and not self.rejoins and (apart := separate_irregular(data, shape, quoting)):
            cells, irregular = self._cells(apart[0]), apart[1]
        return cells and self._records(cells, irregular)

    def _cells(self, data: bytes) -> Cells | None:
        """The trimmed cells of a chunk whose records are all regular."""
        shape = self.shape
        cells = split_chunk(data, shape.delimiter, self.layout.quoting, shape.padded_width)
        if not cells or any(column.null_count < len(column) for column in cells.columns[shape.width :]):
            return None
        return cells._replace(columns=[trimmed(column, self.layout) for column in cells.columns[: shape.width]])

    def _records(self, cells: Cells, irregular: IrregularLines | None) -> _Split:
        batch = self._batch(cells.columns, cells.starts)
        blank_rows = len(cells.starts) - len(batch)
        return _Split(batch, cells.lines, cells.columns[-1].null_count > blank_rows, irregular)

    def _backlog(self, data: bytes, final: bool) -> Generator[pa.RecordBatch, None, bytes]:
        """Yield the records of text that could not be split ahead, and return what must wait for the next chunk."""
        while True:
            batch, left = self._split_in_turn(data, final)
            yield batch
            if not left or (not final and (len(left) == len(data) or len(left) < BLOCK)):
                return left
            data = left

    def _split_in_turn(self, data: bytes, final: bool) -> tuple[pa.RecordBatch, bytes]:
        """The records of a chunk, and the start of one that goes on in the next."""
        end = len(data)
        if not final and self.rejoins:
            # The last line may be part of a broken row, so it waits. If it is not whole, so may the one before.
            end = last_line_end(data.rstrip(b"\r\n") + b" ")
            if decoded(data[end:]).count(self.shape.delimiter) + 1 != self.shape.padded_width:
                end = 0
        split = self._split(data[:end])
        if not split and not final and (whole := whole_records(data[:end], self.layout.quoting)) < end:
            split, end = self._split(data[:whole]), whole
        if split:
            return self._placed(split), data[end:]
        most = None if self.rejoins else _MOST_IN_TURN
        rows, lines, unfinished = self.validator.rows(decoded(data), final, most=most)
        return self._batch_of_rows(rows, lines), encoded(unfinished)

    def _placed(self, split: _Split) -> pa.RecordBatch:
        """The split's records with their lines in the file, and with the irregular lines that can be used."""
        validator, first = self.validator, pa.scalar(self.validator.line, pa.int64())
        validator.last_seen_empty |= split.last_seen_empty
        batch = split.batch.set_column(split.batch.num_columns - 1, LINE, pc.add(split.batch[LINE], first))
        if split.irregular and len(
            used := self._validated(split.irregular.texts, pc.add(split.irregular.lines, first), split.irregular.ragged)
        ):
            batch = pa.concat_batches([batch, used]).sort_by(LINE)
        validator.line = first.as_py() + split.lines
        return batch

    def _validated(self, texts: pa.Array, lines: pa.Array, ragged: pa.Array) -> pa.RecordBatch:
        findings = self.validator.findings
        # Once the list of errors is full, a plainly ragged line needs only to be counted.
        if len(findings.faults) >= findings.limit and not findings.concerns and "pad" not in self.layout.clean:
            findings.reject_unlisted(lines.filter(ragged).to_pylist())
            texts, lines = (column.filter(pc.invert(ragged)) for column in (texts, lines))
        rows, starts, _ = self.validator.rows(decoded(b"\n".join(texts.to_pylist())), True, iter(lines.to_pylist()))
        return self._batch_of_rows(rows, starts)

    def _batch_of_rows(self, rows: list[list[str]], lines: list[int]) -> pa.RecordBatch:
        cells = list(zip(*rows, strict=False))[: self.shape.width] if rows else [()] * self.shape.width
        columns = [trimmed(emptied(pa.array(column, pa.string())), self.layout) for column in cells]
        return self._batch(columns, pa.array(lines, pa.int64()))

    def _batch(self, columns: list[pa.Array], lines: pa.Array) -> pa.RecordBatch:
        batch = batch_of([nulled(columns[at], self.layout) for at in self.shape.positions], self.shape.names, lines)
        return without_blank_rows(batch, columns)
