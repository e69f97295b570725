"""Handing Arrow batches to the engine as it asks for them."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import chain, islice
from typing import Any, TypeVar

import duckdb
import pyarrow as pa

T = TypeVar("T")

# The engine stores a batch of just this many rows as it is. Any other it copies first, at a third more time.
_ROW_GROUP = 122_880
_GROUP_BYTES = 24 << 20


def grouped(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.Table]:
    """The same rows in lots of a whole number of the engine's row groups, unless the rows are very wide."""
    held, size, rows = [], 0, 0
    for batch in batches:
        held.append(batch)
        size, rows = size + batch.nbytes, rows + len(batch)
        if size >= _GROUP_BYTES or rows >= _ROW_GROUP:
            table = pa.Table.from_batches(held)
            end = len(table) // _ROW_GROUP * _ROW_GROUP or len(table)
            held, size, rows = table[end:].to_batches(), size * (rows - end) // rows, rows - end
            yield table[:end]
            del table
    if any(map(len, held)):
        yield pa.Table.from_batches(held)


def peek(groups: Iterator[pa.Table], look: Callable[[pa.Table], T], otherwise: T) -> tuple[T, Iterator[pa.Table]]:
    """What `look` finds in the first group, and all the groups. That one is let go once it has been passed on."""
    held = list(islice(groups, 1))
    return look(held[0]) if held else otherwise, chain((held.pop() for _ in range(len(held))), groups)


def whole_if_short(groups: Iterator[pa.Table], most: int) -> tuple[pa.Table | None, Iterator[pa.Table]]:
    """The only group, if there is just one and it has fewer than `most` rows; and all the groups."""
    held = list(islice(groups, 1))
    held += islice(groups, 1) if held and len(held[0]) < most else ()
    only = held[0] if len(held) == 1 and len(held[0]) < most else None
    return only, chain((held.pop(0) for _ in range(len(held))), groups)


def for_storing(group: pa.Table) -> Iterator[pa.RecordBatch]:
    yield from group.combine_chunks().to_batches(_ROW_GROUP)


class Stream:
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

    def run(self, connection: duckdb.DuckDBPyConnection, name: str, statement: str) -> list[tuple[Any, ...]]:
        """The result of a statement that reads the batches as the table `name`."""
        connection.register(name.strip('"'), self)
        try:
            result = connection.execute(statement).fetchall()
        finally:
            with suppress(duckdb.Error):
                connection.unregister(name.strip('"'))
        # With no rule to check, the engine may see no need to read at all.
        for _ in self._pulled():
            pass
        if self._error:
            raise self._error
        return result
