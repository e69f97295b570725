"""Checking, storing and publishing files, of each kind of data."""

import sys
from functools import partial
from pathlib import Path

import duckdb

from benchmarks.datasets import ROWS_A_DAY, DataSet
from benchmarks.harness import ELTKIT, Trial, Workload, call
from benchmarks.peers import dbt_load, floe_load, sling_load
from benchmarks.projects import deliver, eltkit_project, published_in, says, stored_in

PEERS = Path(__file__).parents[1] / "peers"
POSTGRES_TYPES = {"VARCHAR": "text", "DOUBLE": "float8"}


def one(bench):
    return bench.data.big_file(bench)


def many(bench):
    return bench.data.small_files(bench) / "*.gz"


def each(pattern):
    return sorted(pattern.parent.glob(pattern.name))


def in_duckdb(statement, file=":memory:"):
    return [sys.executable, "-c", f"import duckdb; print(duckdb.connect({file!r}).execute({statement!r}).fetchall())"]


def row_count(bench):
    return bench.days * ROWS_A_DAY


def eltkit_validate(bench, folder, _):
    eltkit_project(bench, folder)
    deliver(folder, one(bench))
    return Trial([ELTKIT, "validate"], says(f"1 valid. {row_count(bench):,} rows"))


def floor_validate(bench, *_):
    query = f"SELECT count(COLUMNS(*)) FROM {bench.data.typed_scan(one(bench))}"
    return Trial(in_duckdb(query), says(str(row_count(bench))))


def pandera_validate(bench, *_):
    command = [bench.peer("python"), str(PEERS / "pandera_check.py"), bench.data.described(), str(one(bench))]
    return Trial(command, says(f"{row_count(bench):,} rows"))


def stored(bench, source, file, schema="main"):
    return stored_in(bench.data, file, f"{schema}.{bench.data.name}", source(bench))


def load_eltkit(source, bench, folder, _):
    eltkit_project(bench, folder)
    deliver(folder, *each(source(bench)))
    return Trial([ELTKIT, "run"], stored(bench, source, folder / "warehouse.duckdb"))


def load_floor(source, bench, folder, _):
    statement = f"CREATE TABLE {bench.data.name} AS FROM {bench.data.typed_scan(source(bench))}"
    return Trial(in_duckdb(statement, "floor.duckdb"), stored(bench, source, folder / "floor.duckdb"))


def dlt_command(bench, pattern, destination, disposition="append"):
    script = str(PEERS / "dlt_load.py")
    return [bench.peer("python"), script, bench.data.described(), str(pattern), destination, disposition]


def load_dlt(source, bench, folder, _):
    command = dlt_command(bench, source(bench), "bench.duckdb")
    return Trial(command, stored(bench, source, folder / "bench.duckdb", "loaded"))


def load_dbt(source, bench, folder, _):
    command = dbt_load.project(bench, folder)
    call(command(source(bench), "parse"), folder)
    return Trial(command(source(bench)), stored(bench, source, folder / "bench.duckdb"))


def load_floe(source, bench, folder, _):
    def check(_):
        assert duckdb.sql(f"SELECT count(*) FROM '{folder}/accepted/*.parquet'").fetchall() == [(row_count(bench),)]

    return Trial(floe_load.command(bench, folder, source(bench)), check)


def psql_with_table(data, database):
    columns = ", ".join(f"{name} {POSTGRES_TYPES.get(type, type)}" for name, type in data.types.items())
    database(f"CREATE TABLE {data.name} ({columns})")
    order = "MDY" if any((field.format or "").startswith("%m") for field in data.fields) else "DMY"
    login = f"host=127.0.0.1 port={database.port} user=postgres dbname={database.name} options=-cDateStyle={order}"
    return ["psql", "-X", login]


def copy_from(data, file):
    return f"\\copy {data.name} FROM '{file}' (FORMAT csv, HEADER)"


def floor_postgres(bench, _, stack):
    data, database, file = bench.data, bench.database(stack), one(bench)
    command = [*psql_with_table(data, database), "-c", copy_from(data, file)]
    return Trial(command, published_in(data, database, data.name, file))


def to_postgres(start, schema, change, bench, folder, stack):
    """With no `change`, the big file is timed. Otherwise it is loaded first, and the change is upserted onto it."""
    data, database, base = bench.data, bench.database(stack), one(bench)
    command = start(bench, folder, database, upsert=change is not None)
    published = partial(published_in, data, database, f"{schema}.{data.name}")
    if not change:
        return Trial(command(base), published(base))
    call(command(base), folder)
    database("VACUUM ANALYZE")
    database("CHECKPOINT")
    file = change(data, bench)
    return Trial(command(file), published(base, file) if change is DataSet.next_day else published(file))


def start_eltkit(bench, folder, database, *, upsert):
    settings = {"mode": "upsert", "unique_key": ";".join(bench.data.key)} if upsert else {}
    eltkit_project(bench, folder, database, **settings)
    return lambda file: deliver(folder, file) or [ELTKIT, "run", "--target", "pg"]


def start_dlt(bench, folder, database, *, upsert):
    address = f"postgresql://postgres:unused@127.0.0.1:{database.port}/{database.name}"
    # A merge is only needed once there are rows to merge with.
    return lambda file: dlt_command(bench, file, address, "append" if file == one(bench) else "merge")


def start_dbt(bench, folder, database, *, upsert):
    command = dbt_load.project(bench, folder, database, upsert=upsert)
    return lambda file: call(command(file, "parse"), folder) and command(file)


def start_sling(bench, folder, database, *, upsert):
    def command(file):
        stream = sling_load.stream(bench.data, bench.data.name, upsert=file != one(bench))
        return sling_load.command(bench, folder, database, {file: stream})

    return command


def loading(name, source, **more):
    contenders = {"eltkit": load_eltkit, "floor": load_floor, "dlt": load_dlt, "dbt-duckdb": load_dbt} | more
    return Workload(name, {who: partial(prepare, source) for who, prepare in contenders.items()}, any_data=True)


def publishing(name, change, **more):
    starts = {
        "eltkit": (start_eltkit, "public"),
        "dlt": (start_dlt, "loaded"),
        "dbt-duckdb": (start_dbt, "main"),
        "Sling": (start_sling, "public"),
    }
    contenders = {who: partial(to_postgres, *start, change) for who, start in starts.items()}
    return Workload(name, contenders | more, any_data=True)


WORKLOADS = [
    Workload(
        "validate", {"eltkit": eltkit_validate, "floor": floor_validate, "pandera": pandera_validate}, any_data=True
    ),
    loading("load", one, Floe=load_floe),
    loading("files", many),
    publishing("postgres", None, floor=floor_postgres),
    publishing("daily", DataSet.next_day),
    publishing("restate", DataSet.restated),
]
