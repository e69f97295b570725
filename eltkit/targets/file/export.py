"""What each format's `write` is given, and the ways of writing that formats share."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, cast

import pyarrow as pa
from duckdb import DuckDBPyRelation

from eltkit.sql.text import quote
from eltkit.sql.types import TEXT, TIMESTAMPTZ, Column, family
from eltkit.targets.base import Cursor, Delivery, Notes
from eltkit.targets.batching import batch_rows
from eltkit.targets.filed.columns import check_fit
from eltkit.targets.fitting import ColumnLimits, fitted

_BATCH_ROWS = 1 << 13


class FileNotes(Notes, total=False):
    """What the cursor of an exported file says about it."""

    options: dict[str, Any]
    # The record template's name and digest.
    template: list[str] | None
    sha256: str
    # Each field's width, in a fixed-width file.
    widths: dict[str, int]


def notes_of_file(cursor: Cursor | None) -> FileNotes:
    """A copy of the notes of a file's cursor."""
    return cast(FileNotes, dict(cursor.notes) if cursor else {})


@dataclass
class Export:
    """One table on its way into a file. `notes` are kept with the cursor, and start as the last export left them."""

    delivery: Delivery
    rows: DuckDBPyRelation
    path: Path
    settings: Mapping[str, Any]
    root: Path
    notes: FileNotes
    warnings: list[str] = field(default_factory=list)

    @property
    def columns(self) -> Sequence[Column]:
        return self.delivery.columns

    def check(self, limits_by_column: Sequence[tuple[Column, ColumnLimits]], holder: str) -> None:
        check_fit(self.delivery, self.delivery.everything, limits_by_column, holder)

    def batches(self, texts: DuckDBPyRelation) -> Iterator[pa.RecordBatch]:
        with texts.to_arrow_reader(batch_rows(self.delivery, _BATCH_ROWS)) as batches:
            yield from (batch for batch in batches if batch.num_rows)

    def text_of(self, record: str) -> Iterator[bytes]:
        """The SQL expression `record` for every row, joined."""
        return (_joined(batch.column(0)) for batch in self.batches(self.rows.project(record)))


def _joined(texts: pa.StringArray) -> bytes:
    """An Arrow array holds its strings end to end."""
    _, offsets, text = texts.buffers()
    ends = memoryview(offsets).cast("B").cast("i")
    return bytes(text[ends[texts.offset] : ends[texts.offset + len(texts)]].to_pybytes())


def as_text(column: Column) -> str:
    """A nested value is JSON."""
    return fitted(column, ColumnLimits(TEXT))


def as_iso(column: Column) -> str:
    """As text, with times as XML Schema and RFC 3339 spell them."""
    text = as_text(column)
    if family(column.type) == "moment" and column.type != "DATE":
        # Earlier times have their era between the day and the clock.
        common_era = f"{quote(column.name)}::DATE >= DATE '0001-01-01'"
        text = f"CASE WHEN {common_era} THEN replace({text}, ' ', 'T') ELSE {text} END"
    return f"regexp_replace({text}, '([+-][0-9][0-9])$', '\\1:00')" if column.type == TIMESTAMPTZ else text


def is_free_text(column: Column) -> bool:
    """Whether its values can hold any character."""
    return family(column.type) not in ("number", "moment", "TIME", "BOOLEAN", "UUID", "INTERVAL")
