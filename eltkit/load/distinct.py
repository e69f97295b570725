"""Running costly rules once for each distinct value of a batch, rather than once for each row."""

import re
from collections.abc import Iterator, Sequence
from contextlib import closing
from typing import Any

import duckdb
import pyarrow as pa
import pyarrow.compute as pc

from eltkit.engine.engine import Engine
from eltkit.errors import DataError
from eltkit.project.perl import Pattern
from eltkit.readers.base import LINE, counted_from, line_of
from eltkit.readers.cells import NO_TEXT
from eltkit.sql import money
from eltkit.sql.checks import CONVERTED, CompiledField
from eltkit.sql.scan import converting, proving_query
from eltkit.sql.slow_patterns import PatternTimeoutError, search_each
from eltkit.sql.text import quote

# With fewer rows, or fewer repeats among them, a query of its own costs more than it saves.
_FEWEST_ROWS = 100_000
_SAMPLE, _MOST_DISTINCT = 16_000, 2_000


def is_repetitive(cell: CompiledField, group: pa.Table) -> bool:
    """Whether a cell is worth `with_proved`, if the groups to come are like this one."""
    return cell.is_costly and len(group) >= _FEWEST_ROWS and len(group[cell.at][:_SAMPLE].unique()) <= _MOST_DISTINCT


def with_proved(engine: Engine, cells: Sequence[CompiledField], groups: Iterator[pa.Table]) -> Iterator[pa.Table]:
    """Each group with a column for each cell, as `proving_query` gives it. The scan takes up what that leaves NULL."""
    with closing(engine.reader()) as connection:
        texts = _Texts(connection, cells)
        query = connection.sql(proving_query(cells, texts.name))
        for group in groups:
            columns = [group[cell.at].dictionary_encode() for cell in cells]
            texts.fill([column.chunks[-1].dictionary for column in columns])
            proved = query.to_arrow_table().sort_by(LINE).drop_columns(LINE)
            for name, column in zip(proved.column_names, columns, strict=True):
                known = proved[name].combine_chunks()
                spread = [pc.take(known, part.indices, boundscheck=False) for part in column.chunks]
                group = group.append_column(name, pa.chunked_array(spread))
            yield group
            del group, columns, spread


class _Texts:
    """An Arrow table of some fields' texts. Its rows can be replaced, so that a query on it is parsed only once."""

    def __init__(self, connection: duckdb.DuckDBPyConnection, cells: Sequence[CompiledField]) -> None:
        self.cells, self.name = cells, cells[0].raw
        self._table = pa.schema([*((c.raw.strip('"'), pa.string()) for c in cells), (LINE, pa.int64())]).empty_table()
        connection.register(self.name.strip('"'), self)

    def fill(self, columns: Sequence[pa.Array | pa.ChunkedArray]) -> None:
        """Replace the rows. A short column is padded with copies of its first text, if it has any."""
        most = max(map(len, columns))
        padded = [
            own
            if len(own) == most
            else pa.concat_arrays([own, pa.repeat(own[0] if len(own) else NO_TEXT, most - len(own))])
            for own in columns
        ]
        self._table = pa.table([*padded, counted_from(0, most)], schema=self._table.schema)

    def __arrow_c_schema__(self) -> Any:
        return self._table.schema.__arrow_c_schema__()

    def __arrow_c_stream__(self, requested_schema: object = None) -> Any:
        return self._table.__arrow_c_stream__()


def matches(engine: Engine, batch: pa.RecordBatch, cell: CompiledField, pattern: Pattern) -> pa.Array:
    """Run a pattern that RE2 can't, once for each distinct value."""
    column = batch[cell.at].cast(pa.string()).dictionary_encode()
    texts = _converted(engine, cell, column.dictionary) if cell.field.rule("convert") else column.dictionary.to_pylist()
    try:
        found = search_each(pattern, texts, f"the pattern for {cell.name} ({cell.field.place})")
    except PatternTimeoutError as error:
        row = pc.index(column.indices, texts.index(error.value)).as_py()
        raise DataError(str(error), line_of(batch[LINE][row].as_py())) from None
    return pa.array(found, pa.bool_()).take(column.indices)


def first_currency(batch: pa.RecordBatch, cell: CompiledField) -> str | None:
    """The currency of the batch's first amount that names one."""
    texts = batch[cell.at].cast(pa.string())
    named = (text.as_py() for text in texts.filter(pc.match_substring_regex(texts, money.CURRENCY)).unique())
    amounts = (text for text in named if text not in cell.field.arguments("null") and money.amount_of(text))
    return next((found for text in amounts for found in re.findall(money.CURRENCY, text)), None)


def _converted(engine: Engine, cell: CompiledField, values: pa.Array) -> list[str]:
    with closing(engine.reader()) as connection:
        table = _Texts(connection, [cell])
        table.fill([values])
        query = (
            f"{converting([cell], table.name)} SELECT coalesce({cell.text}, '') FROM {CONVERTED} ORDER BY {quote(LINE)}"
        )
        return [text for (text,) in connection.execute(query).fetchall()]
