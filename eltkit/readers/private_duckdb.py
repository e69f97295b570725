"""A separate in-memory DuckDB for readers, which run while the engine's connection is busy taking their records."""

from functools import cache

import duckdb


@cache
def _database() -> duckdb.DuckDBPyConnection:
    database = duckdb.connect(config={"autoinstall_known_extensions": False, "temp_directory": ""})
    database.execute("SET GLOBAL TimeZone = 'UTC'; SET GLOBAL enable_external_file_cache = false")
    return database


def private_connection() -> duckdb.DuckDBPyConnection:
    connection = _database().cursor()
    connection.execute("SET enable_progress_bar = false")
    return connection
