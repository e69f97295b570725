"""Parquet."""

from pyarrow import parquet

from eltkit.targets.batching import batch_rows
from eltkit.targets.file.export import Export
from eltkit.targets.filed.columns import parquet_limits, projection

_GROUP_ROWS, _BATCHES_A_GROUP = 1 << 17, 8


def write(export: Export) -> None:
    limits_by_column = [(column, parquet_limits(column.type)) for column in export.columns]
    export.check(limits_by_column, "Parquet")
    group = min(batch_rows(export.delivery, _GROUP_ROWS) * _BATCHES_A_GROUP, _GROUP_ROWS)
    # Not by DuckDB's COPY, which holds much of the table in memory in order to keep its order.
    with (
        export.rows.project(projection(limits_by_column)).to_arrow_reader(group) as batches,
        parquet.ParquetWriter(export.path, batches.schema) as writer,
    ):
        for batch in batches:
            writer.write_batch(batch)
