"""Checking, storing and publishing price files."""

import sys
from functools import partial
from pathlib import Path

from benchmarks import prices
from benchmarks.harness import ELTKIT, Trial, Workload, call
from benchmarks.peers import dbt_prices
from benchmarks.projects import deliver, eltkit_project, published_in, says, stored_in

PEERS = Path(__file__).parents[1] / "peers"
POSTGRES_TYPES = {"VARCHAR": "text", "DOUBLE": "float8"}


def many(bench):
    return prices.small_files(bench) / "*.gz"


def each(pattern):
    return sorted(pattern.parent.glob(pattern.name))


def in_duckdb(statement, file=":memory:"):
    return [sys.executable, "-c", f"import duckdb; print(duckdb.connect({file!r}).execute({statement!r}).fetchall())"]


def row_count(bench):
    return bench.days * prices.ROWS_A_DAY


def eltkit_validate(bench, folder, _):
    eltkit_project(bench, folder)
    deliver(folder, prices.big_file(bench))
    return Trial([ELTKIT, "validate"], says(f"1 valid. {row_count(bench):,} rows"))


def floor_validate(bench, *_):
    query = f"SELECT count(COLUMNS(*)) FROM {prices.typed_scan(prices.big_file(bench))}"
    return Trial(in_duckdb(query), says(str(row_count(bench))))


def pandera_validate(bench, *_):
    command = [bench.peer("python"), str(PEERS / "pandera_check.py"), str(prices.big_file(bench))]
    return Trial(command, says(f"{row_count(bench):,} rows"))


def eltkit_load(source, bench, folder, _):
    eltkit_project(bench, folder)
    deliver(folder, *each(source(bench)))
    return Trial([ELTKIT, "run"], stored_in(folder / "warehouse.duckdb", "prices", source(bench)))


def floor_load(source, bench, folder, _):
    command = in_duckdb(f"CREATE TABLE prices AS FROM {prices.typed_scan(source(bench))}", "floor.duckdb")
    return Trial(command, stored_in(folder / "floor.duckdb", "prices", source(bench)))


def dlt_command(bench, pattern, destination, disposition="append"):
    return [bench.peer("python"), str(PEERS / "dlt_load.py"), str(pattern), destination, disposition]


def dlt_load(source, bench, folder, _):
    command = dlt_command(bench, source(bench), "bench.duckdb")
    return Trial(command, stored_in(folder / "bench.duckdb", "loaded.prices", source(bench)))


def dbt_load(source, bench, folder, _):
    command = dbt_prices.project(bench, folder)
    call(command(source(bench), "parse"), folder)
    return Trial(command(source(bench)), stored_in(folder / "bench.duckdb", "prices", source(bench)))


def psql_with_table(database):
    columns = ", ".join(f"{name} {POSTGRES_TYPES.get(type, type)}" for name, type in prices.TYPES.items())
    database(f"CREATE TABLE prices ({columns})")
    login = f"host=127.0.0.1 port={database.port} user=postgres dbname={database.name} options=-cDateStyle=DMY"
    return ["psql", "-X", login]


def copy_from(file):
    return f"\\copy prices FROM '{file}' (FORMAT csv, HEADER)"


def floor_postgres(bench, _, stack):
    database, file = bench.database(stack), prices.big_file(bench)
    return Trial([*psql_with_table(database), "-c", copy_from(file)], published_in(database, "prices", file))


def to_postgres(start, table, change, bench, folder, stack):
    """With no `change`, the big file is timed. Otherwise it is loaded first, and the change is upserted onto it."""
    database, base = bench.database(stack), prices.big_file(bench)
    command = start(bench, folder, database, upsert=change is not None)
    if not change:
        return Trial(command(base), published_in(database, table, base))
    call(command(base), folder)
    database("VACUUM ANALYZE")
    database("CHECKPOINT")
    expected = [base, change(bench)] if change is prices.next_day else [change(bench)]
    return Trial(command(change(bench)), published_in(database, table, *expected))


def start_eltkit(bench, folder, database, *, upsert):
    eltkit_project(
        bench, folder, database, **({"mode": "upsert", "unique_key": ";".join(prices.KEY)} if upsert else {})
    )
    return lambda file: deliver(folder, file) or [ELTKIT, "run", "--target", "pg"]


def start_dlt(bench, folder, database, *, upsert):
    address = f"postgresql://postgres:unused@127.0.0.1:{database.port}/{database.name}"
    # A merge is only needed once there are rows to merge with.
    later = partial(dlt_command, bench, destination=address, disposition="merge")
    return lambda file: later(file) if file != prices.big_file(bench) else dlt_command(bench, file, address)


def start_dbt(bench, folder, database, *, upsert):
    command = dbt_prices.project(bench, folder, database, upsert=upsert)
    return lambda file: call(command(file, "parse"), folder) and command(file)


def loading(name, source):
    contenders = {"eltkit": eltkit_load, "floor": floor_load, "dlt": dlt_load, "dbt-duckdb": dbt_load}
    return Workload(name, {who: partial(prepare, source) for who, prepare in contenders.items()})


def publishing(name, change, **more):
    starts = {
        "eltkit": (start_eltkit, "prices"),
        "dlt": (start_dlt, "loaded.prices"),
        "dbt-duckdb": (start_dbt, "main.prices"),
    }
    return Workload(name, {who: partial(to_postgres, *start, change) for who, start in starts.items()} | more)


WORKLOADS = [
    Workload("validate", {"eltkit": eltkit_validate, "floor": floor_validate, "pandera": pandera_validate}),
    loading("load", prices.big_file),
    loading("files", many),
    publishing("postgres", None, floor=floor_postgres),
    publishing("daily", prices.next_day),
    publishing("restate", prices.restated),
]
