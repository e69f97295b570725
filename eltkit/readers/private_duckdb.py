"""A separate in-memory DuckDB for readers, which run while the engine's connection is busy taking their records."""

import threading
from functools import cache

import duckdb
import pyarrow as pa
from duckdb.sqltypes import DuckDBPyType

_OPENING = threading.Lock()


@cache
def _database() -> duckdb.DuckDBPyConnection:
    database = duckdb.connect(config={"autoinstall_known_extensions": False, "temp_directory": ""})
    database.execute("SET GLOBAL TimeZone = 'UTC'; SET GLOBAL enable_external_file_cache = false")
    return database


def private_connection() -> duckdb.DuckDBPyConnection:
    with _OPENING:
        connection = _database().cursor()
    connection.execute("SET enable_progress_bar = false")
    return connection


def typed_batches(rows: duckdb.DuckDBPyRelation, size: int) -> pa.RecordBatchReader:
    """Stream rows so that UUID and JSON, and lists of them, keep their types. DuckDB would give them as plain text."""
    values, types = zip(*(_own_type(f"#{at}", type) for at, type in enumerate(rows.types, 1)), strict=True)
    if not any(types):
        return rows.to_arrow_reader(size)
    batches = rows.project(", ".join(values)).to_arrow_reader(size)
    fields = zip(rows.columns, types, batches.schema.types, strict=True)
    schema = pa.schema((name, own or plain) for name, own, plain in fields)
    return pa.RecordBatchReader.from_batches(schema, (b.rename_columns(schema.names).cast(schema) for b in batches))


def _own_type(value: str, type: DuckDBPyType) -> tuple[str, pa.DataType | None]:
    """What to select, and the Arrow type to cast it to if DuckDB's own won't do."""
    if str(type) in ("UUID[]", "JSON[]"):
        item, own = _own_type("item", type.child)
        return f"list_transform({value}, lambda item: {item})", pa.list_(own)
    return {"UUID": (f"{value}::BLOB", pa.uuid()), "JSON": (value, pa.json_())}.get(str(type), (value, None))
