"""Parquet."""

from pyarrow import parquet

from eltkit.targets.file.export import Export
from eltkit.targets.filed.columns import parquet_room, projection

_GROUP_ROWS = 1 << 17


def write(export: Export) -> None:
    rooms = [(column, parquet_room(column.type)) for column in export.columns]
    export.check(rooms, "Parquet")
    # Not by DuckDB's COPY, which holds much of the table in memory in order to keep its order.
    with (
        export.rows.project(projection(rooms)).to_arrow_reader(_GROUP_ROWS) as batches,
        parquet.ParquetWriter(export.path, batches.schema) as writer,
    ):
        for batch in batches:
            writer.write_batch(batch)
