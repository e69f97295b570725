"""A tested model in Spark. The floor gives Spark the same work by hand, so the difference is eltkit's share."""

import sys
from functools import partial

import duckdb

from benchmarks import datasets
from benchmarks.harness import Trial, Workload, call
from benchmarks.projects import says
from benchmarks.workloads.targets import SEND, stored
from tests.support.spark import connect_server

QUERY = "select grid_point, trading_date, sum(price) as total, count(*) as n from {} group by all"
TESTS = "models: [{name: m, columns: [{name: grid_point, data_tests: [not_null]}]}]"
BY_HAND = f"""
import os, sys, warnings
from pyspark.sql.connect.session import SparkSession
warnings.simplefilter("ignore")
spark, lake = SparkSession(sys.argv[1]), os.path.abspath("lake")
spark.read.parquet(lake + "/prices").createOrReplaceTempView("prices")
spark.sql({QUERY.format("prices")!r}).write.parquet(lake + "/m")
assert spark.read.parquet(lake + "/m").where("grid_point is null").count() == 0
spark.stop()
"""
_servers = []


def lake(bench, folder, stack):
    """Publish the input, and return the address of a server. It is warmed first, as a cluster's would be."""
    if is_new := not _servers:
        (home := bench.cache / "spark").mkdir(exist_ok=True)
        _servers.append(bench.stack.enter_context(connect_server(home, tuning={})))
    address = _servers[0].address
    stored(lambda *_: {"type": "lake", "path": "lake", "spark": address}, bench, folder, stack)
    call(SEND, folder)
    (folder / "models").mkdir()
    config = "{{ config(materialized='table', runs_on='target') }} "
    (folder / "models/m.sql").write_text(config + QUERY.format("{{ ref('prices') }}"))
    (folder / "models/m.yml").write_text(TESTS)
    if is_new:
        for _ in range(3):
            call([*SEND, "--select", "m", "--full-refresh"], folder)
        for path in [*(folder / "lake/m").iterdir(), folder / "lake/.eltkit/m.cursor"]:
            path.unlink()
        (folder / "lake/m").rmdir()
    return address


def check(bench, folder, _):
    (rows,) = duckdb.connect().execute(f"SELECT sum(n) FROM '{folder}/lake/m/*.parquet'").fetchone()
    assert rows == bench.days * datasets.ROWS_A_DAY


def built(bench, folder, stack):
    lake(bench, folder, stack)
    return Trial(SEND, partial(check, bench, folder))


def by_hand(bench, folder, stack):
    return Trial([sys.executable, "-c", BY_HAND, lake(bench, folder, stack)], partial(check, bench, folder))


def unchanged(bench, folder, stack):
    lake(bench, folder, stack)
    call(SEND, folder)
    return Trial(SEND, says("Models: 1 unchanged"))


WORKLOADS = [
    Workload("spark:model", {"eltkit": built, "floor": by_hand}, by_default=False),
    Workload("spark:unchanged", {"eltkit": unchanged}, by_default=False),
]
