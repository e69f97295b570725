"""Parquet."""

from eltkit.sql.text import literal
from eltkit.targets.file.export import Export
from eltkit.targets.filed.columns import parquet_room, projection


def write(export: Export) -> None:
    rooms, engine = [(column, parquet_room(column.type)) for column in export.columns], export.delivery.engine
    export.check(rooms, "Parquet")
    engine.register("#export", export.rows.project(projection(rooms)))
    engine.execute(f'COPY "#export" TO {literal(export.path)} (FORMAT parquet, USE_TMP_FILE false)')
