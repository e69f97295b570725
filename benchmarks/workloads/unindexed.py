"""Changes that a database must find in a table with no index that fits, where a poor plan tries every pair of rows."""

import sqlite3
from contextlib import closing
from functools import partial

import yaml

from benchmarks.datasets import ROWS_A_DAY, written
from benchmarks.harness import ELTKIT, Trial, Workload, call
from benchmarks.projects import deliver, says
from tests.support.mariadb import Database, running_mariadb

SEND = [ELTKIT, "run", "--target", "out"]
NEW = "{% if is_incremental() %} where file_id > (select max(file_id) from {{ this }}) {% endif %}"


def postgres(bench, _, stack):
    database = bench.database(stack)
    return database.output(), database


def mysql(bench, _, stack):
    database = Database(stack.enter_context(running_mariadb(innodb_buffer_pool_size="1G")).port)
    return database.output(), database


def sqlite(_, folder, stack):
    connection = stack.enter_context(closing(sqlite3.connect(folder / "out.db")))
    return {"type": "sqlite", "path": "out.db"}, connection.executescript


def start(target, bench, folder, stack, settings):
    """A project with the feed `t`. Returns what runs SQL in the target."""
    output, execute = target(bench, folder, stack)
    outputs = {"local": {"type": "duckdb", "path": "warehouse.duckdb"}, "out": output}
    (folder / "profiles.yml").write_text(yaml.safe_dump({"bench": {"target": "local", "outputs": outputs}}))
    (folder / "rules.csv").write_text(f"name,mode,unique_key,publish\nt,{settings}\n")
    (folder / "controlfiles").mkdir()
    (folder / "controlfiles/t.ctl").write_text("id N integer\nv N integer\n")
    return execute


def send(bench, folder, number, share=1):
    rows = f"SELECT id, {number} AS v FROM range(0, {bench.days * ROWS_A_DAY}, {share}) ids(id)"
    deliver(folder, written(bench, f"t_{number}_{bench.days}.csv", rows))


def verified(folder, command):
    return Trial(command, lambda _: says("1 equal")(call([ELTKIT, "verify", "--target", "out"], folder)[1]))


def second_file(bench, folder):
    """It changes a tenth of the rows."""
    send(bench, folder, 1)
    call(SEND, folder)
    send(bench, folder, 2, share=10)
    return verified(folder, SEND)


def upsert(target, bench, folder, stack):
    start(target, bench, folder, stack, "upsert,id,Y")("CREATE TABLE t (id bigint, v bigint, file_id bigint)")
    return second_file(bench, folder)


def adopt(target, bench, folder, stack):
    execute = start(target, bench, folder, stack, "upsert,id,Y")
    execute("CREATE TABLE t (id bigint PRIMARY KEY, v bigint)")
    digits = ", ".join(f"(SELECT {' AS n UNION ALL SELECT '.join('0123456789')}) d{at}" for at in range(5))
    execute(f"INSERT INTO t SELECT {' + '.join(f'{10**at} * d{at}.n' for at in range(5))}, 0 FROM {digits}")
    send(bench, folder, 1)
    return verified(folder, [*SEND, "--adopt"])


def model(config, query, target, bench, folder, stack):
    start(target, bench, folder, stack, "upsert,id,N")
    (folder / "models").mkdir()
    (folder / "models/m.sql").write_text(f"{{{{ config(**{config}) }}}} select {query}")
    return second_file(bench, folder)


GROUPS = {"materialized": "incremental", "incremental_strategy": "delete+insert", "unique_key": ["a", "b"]}
TRIALS = {
    "upsert": upsert,
    "adopt": adopt,
    "null-keys": partial(model, GROUPS, f"id as a, nullif(id % 4, 0) as b, v, file_id from {{{{ ref('t') }}}} {NEW}"),
    "no-key": partial(model, {"materialized": "table"}, "id, v from {{ ref('t') }}"),
}
WORKLOADS = [
    Workload(f"unindexed:{name}-{target.__name__}", {"eltkit": partial(prepare, target)}, by_default=False)
    for name, prepare in TRIALS.items()
    for target in (postgres, mysql, sqlite)
]
