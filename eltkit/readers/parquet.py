"""The reader for Parquet, through DuckDB. Columns keep their types, and a record's "line" is its row number."""

import glob
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import duckdb
import pyarrow as pa
import pyarrow.compute as pc

from eltkit.errors import DataError, MachineError
from eltkit.project.layout import Layout
from eltkit.project.names import distinct_names
from eltkit.readers.base import Findings, batch_of, counted_from
from eltkit.readers.cells import tidied, why_not_text
from eltkit.readers.columns import check_width, match_fields, with_all_fields
from eltkit.readers.content import Content
from eltkit.readers.private_duckdb import private_connection, typed_batches
from eltkit.readers.type_inference import MOST_PRECISION
from eltkit.results import Fault
from eltkit.sql.text import literal, quote

_ROWS = 1 << 16


def read(content: Content, layout: Layout, findings: Findings) -> Iterator[pa.RecordBatch]:
    return (with_all_fields(batch, layout) for batch in _batches(content, layout, findings))


def _batches(content: Content, layout: Layout, findings: Findings) -> Iterator[pa.RecordBatch]:
    findings.lists_columns = findings.may_lack_columns = True
    with _opened(content) as file:
        check_width(len(file.columns), None)
        names = distinct_names(file.columns)
        if layout.controlfile:
            positions = match_fields(file.columns, layout, findings, None)
            if not positions:
                raise DataError(f"it has none of the fields of {layout.controlfile.path}.")
            file, names = file.project(", ".join(quote(file.columns[at]) for at in positions.values())), list(positions)
        # A controlfile's rules take UUID and JSON as text.
        batches, line = file.to_arrow_reader(_ROWS) if layout.controlfile else typed_batches(file, _ROWS), 1
        yield batch_of([pa.nulls(0, field.type) for field in batches.schema], names, counted_from(line, 0))
        for batch in batches:
            tidy = [
                tidied(column, layout) if layout.controlfile and column.type == pa.string() else column
                for column in batch.columns
            ]
            yield _without_nul(batch_of(tidy, names, counted_from(line, batch.num_rows)), layout, findings)
            line += batch.num_rows


def excerpt(content: Content, layout: Layout, lines: Collection[int], out: IO[bytes]) -> None:
    import pyarrow.parquet as pq

    wanted, line = pa.array(lines, pa.int64()), 1
    with _opened(content) as file:
        batches = typed_batches(file, _ROWS)
        with pq.ParquetWriter(out, batches.schema) as writer:
            for batch in batches:
                writer.write_batch(batch.filter(pc.is_in(counted_from(line, batch.num_rows), wanted)))
                line += batch.num_rows


def _without_nul(batch: pa.RecordBatch, layout: Layout, findings: Findings) -> pa.RecordBatch:
    texts = [at for at, column in enumerate(batch.columns) if column.type == pa.string() and column.buffers()[2]]
    for at in texts:
        if b"\0" in batch[at].buffers()[2].to_pybytes():
            bad = pc.match_substring(batch[at], "\0").fill_null(False)
            found = batch.filter(bad)
            for value, line in zip(found[at].to_pylist(), found.columns[-1].to_pylist(), strict=True):
                findings.reject(line, Fault(line, batch.schema.names[at], value, why_not_text(value, layout)))
            batch = batch.filter(pc.invert(bad))
    return batch


def _with_wide_decimals_as_text(path: Path) -> pa.RecordBatchReader:
    import pyarrow.parquet as pq

    file = pq.ParquetFile(path)
    own = file.schema_arrow
    wide = [pa.types.is_decimal(type) and type.precision > MOST_PRECISION for type in own.types]
    if sum(column.precision > MOST_PRECISION for column in file.schema) > sum(wide):
        raise DataError(
            f"a list or struct in it has decimals of more than {MOST_PRECISION} digits, which is the limit."
        )
    schema = pa.schema(
        field.with_type(pa.string()) if is_wide else field for field, is_wide in zip(own, wide, strict=True)
    )

    def converted(batch: pa.RecordBatch) -> pa.RecordBatch:
        pairs = zip(batch.columns, wide, strict=True)
        return pa.record_batch([_plain_numbers(column) if is_wide else column for column, is_wide in pairs], schema)

    return pa.RecordBatchReader.from_batches(schema, map(converted, file.iter_batches(_ROWS)))


def _plain_numbers(decimals: pa.Array) -> pa.Array:
    """With no exponent, and no zeros at the end of a fraction."""
    texts = pa.array([None if value is None else f"{value:f}" for value in decimals.to_pylist()], pa.string())
    return pc.replace_substring_regex(texts, r"\.0*$|(\.[0-9]*[1-9])0+$", r"\1")


@contextmanager
def _opened(content: Content) -> Iterator[duckdb.DuckDBPyRelation]:
    with content.on_disk() as path, private_connection() as connection:
        try:
            name = literal(glob.escape(str(path)))
            rows = connection.sql(f"FROM read_parquet({name}, hive_partitioning = false)")
            # DuckDB reads a decimal that is too wide for it as a DOUBLE.
            wide = f"SELECT count(*) FROM parquet_schema({name}) WHERE precision > {MOST_PRECISION}"
            if "DOUBLE" in str(rows.types) and connection.execute(wide).fetchall()[0][0]:
                rows = connection.from_arrow(_with_wide_decimals_as_text(path))
            yield rows
        except (duckdb.Error, pa.ArrowException, OSError) as error:
            cause = str(error).splitlines()[0].replace(str(path), content.name)
            # A file that can be read to its end is at fault itself.
            if isinstance(error, MemoryError) or "Out of Memory" in cause or getattr(error, "errno", None):
                raise MachineError(f"can't read {content.path.name}: {cause}") from None
            _ = content.digest
            raise DataError(f"not a whole Parquet file ({cause}).") from None
