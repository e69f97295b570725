"""Turning a driver's rows into Arrow batches."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import pyarrow as pa

FETCH_ROWS = 10_000
_LOOSE = {b"eltkit": b"number"}


def loose_number(name: str) -> pa.Field:
    """A number with no stated precision, which travels as text."""
    return pa.field(name, pa.string(), metadata=_LOOSE)


def is_loose_number(field: pa.Field) -> bool:
    return bool(field.metadata == _LOOSE)


@contextmanager
def streamed(
    schema: pa.Schema,
    fetch: Callable[[], Sequence[Sequence[Any]]],
    sorted_errors: Callable[[], AbstractContextManager[None]],
    array: Callable[[Sequence[Any], pa.DataType], pa.Array] = pa.array,
) -> Iterator[pa.RecordBatchReader]:
    """`fetch` gives the next rows. Its error is raised as it is, though DuckDB would report it as its own."""
    failures: list[Exception] = []

    def batches() -> Iterator[pa.RecordBatch]:
        try:
            with sorted_errors():
                while rows := fetch():
                    columns = zip(zip(*rows, strict=True), schema, strict=True)
                    yield pa.record_batch([array(values, field.type) for values, field in columns], schema=schema)
        except Exception as error:
            failures.append(error)
            raise

    try:
        yield pa.RecordBatchReader.from_batches(schema, batches())
    finally:
        if failures:
            raise failures[0]
