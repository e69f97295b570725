"""The format of the bookkeeping in an engine file. A release only ever adds a step to this list."""

import duckdb

from eltkit.errors import MachineError

SCHEMA = "_eltkit"

MIGRATIONS = (
    f"""
    CREATE SCHEMA {SCHEMA};
    CREATE TABLE {SCHEMA}.format AS SELECT 0 AS version;
    CREATE TABLE {SCHEMA}.counters AS SELECT 0::BIGINT AS file_id, 0::BIGINT AS place;
    CREATE TABLE {SCHEMA}.tables (id VARCHAR, state JSON);
    CREATE TABLE {SCHEMA}.receipts (
        tbl VARCHAR, feed VARCHAR, name VARCHAR, file VARCHAR, digest VARCHAR, file_id BIGINT, place BIGINT,
        rows BIGINT, rejected BIGINT, original VARCHAR, rejects VARCHAR, state VARCHAR, archived BOOLEAN,
        serial BIGINT
    );
    CREATE TABLE {SCHEMA}.failures (tbl VARCHAR, name VARCHAR, place BIGINT, open BOOLEAN);
    """,
    # A pending action lists what it waits for. A reply that is owed waits for its feed's table to reach its targets.
    # Files were applied as they came, so that is their order. `ledger/baseline.py` works out their load times.
    f"""
    CREATE TABLE IF NOT EXISTS {SCHEMA}.dues (number BIGINT, kind VARCHAR, feed VARCHAR, details VARCHAR);
    CREATE OR REPLACE TABLE {SCHEMA}.dues AS
    SELECT number, kind, feed, json_merge_patch(details, '{{"targets": null, "version": null}}')::VARCHAR AS details,
    to_json(
        [[feed, target] FOR target IN coalesce((details::JSON -> 'targets')::VARCHAR[], [])]
    )::VARCHAR AS waits FROM {SCHEMA}.dues;
    CREATE TABLE IF NOT EXISTS {SCHEMA}.hooked (
        feed VARCHAR, tbl VARCHAR, version BIGINT, file VARCHAR, file_id BIGINT
    );
    CREATE TABLE IF NOT EXISTS {SCHEMA}.fetched (
        inbox VARCHAR, name VARCHAR, local VARCHAR, version VARCHAR, size BIGINT, hint VARCHAR, state VARCHAR
    );
    CREATE TABLE {SCHEMA}.facts AS SELECT NULL::VARCHAR AS epoch, 0 AS widest;
    CREATE TABLE {SCHEMA}.ledger (archive VARCHAR, number BIGINT, size BIGINT, crc BIGINT, stamp VARCHAR, line VARCHAR);
    CREATE OR REPLACE TABLE {SCHEMA}.receipts AS
    SELECT *, max(place) OVER (PARTITION BY tbl ORDER BY serial) AS turn, false AS forced, false AS superseded,
        NULL::BIGINT AS delivery, NULL::VARCHAR AS loaded_at, NULL::VARCHAR AS starts, NULL::VARCHAR AS path,
        NULL::VARCHAR AS rewritten, false AS shaped, NULL::BIGINT[] AS set_aside, original AS came_as,
        NULL::VARCHAR AS fingerprint, NULL::BIGINT AS line_sum
    FROM {SCHEMA}.receipts;
    """,
)


def format_version(connection: duckdb.DuckDBPyConnection, catalog: str) -> int:
    """0 for a database that eltkit has not used. Raises MachineError for a format from a later release."""
    try:
        version = int(connection.execute(f"SELECT version FROM {catalog}.{SCHEMA}.format").fetchall()[0][0])
    except (duckdb.CatalogException, duckdb.BinderException):
        return 0
    if version > len(MIGRATIONS):
        raise newer_format("the engine file", version, len(MIGRATIONS))
    return version


def migrate(connection: duckdb.DuckDBPyConnection, catalog: str) -> None:
    if steps := MIGRATIONS[format_version(connection, catalog) :]:
        connection.execute(f"BEGIN; {''.join(steps)} UPDATE {SCHEMA}.format SET version = {len(MIGRATIONS)}; COMMIT")


def newer_format(what: str, found: int, known: int) -> MachineError:
    return MachineError(f"{what} has format version {found}, newer than this eltkit reads ({known}). Upgrade eltkit.")
