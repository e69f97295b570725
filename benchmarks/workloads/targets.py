"""Publishing a stored table to each kind of target. Redshift, Oracle and S3 are the tests' stand-ins."""

import logging
import shutil
import sys
from functools import partial

import duckdb
import yaml

from benchmarks import datasets
from benchmarks.datasets import prices
from benchmarks.harness import ELTKIT, ENVIRONMENT, Trial, Workload, call
from benchmarks.projects import deliver, eltkit_project, says

FORMATS = ("csv", "tsv", "json", "jsonl", "parquet", "xml", "yaml", "fixed", "xlsx")
SEND = [ELTKIT, "run", "--target", "out"]
AWS = {"region": "us-east-1", "access_key_id": "dummy", "secret_access_key": "dummy"}


def s3_server(stack):
    import boto3
    from moto.server import ThreadedMotoServer

    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    ENVIRONMENT["AWS_EC2_METADATA_DISABLED"] = "true"
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    stack.callback(server.stop)
    url = "http://{}:{}".format(*server.get_host_and_port())
    client = boto3.client("s3", "us-east-1", endpoint_url=url, aws_access_key_id="dummy", aws_secret_access_key="dummy")
    client.create_bucket(Bucket="bench")
    return client, AWS | {"endpoint_url": url}


def redshift(bench, _, stack, *, staged=True):
    from tests.support.redshift import Redshift

    client, settings = s3_server(stack)
    stand_in = Redshift(bench.server.port, client)
    stack.callback(stand_in.close)
    return stand_in.output(**settings, **{"bucket": "bench"} if staged else {})


def oracle(bench, folder, stack):
    from tests.support.oracle import running_oracle

    return stack.enter_context(running_oracle(bench.server.port, folder)).output()


def mysql(bench, folder, stack):
    from tests.support.mariadb import Database, running_mariadb

    server = stack.enter_context(running_mariadb(innodb_buffer_pool_size="1G", innodb_log_file_size="512M"))
    return Database(server.port).output()


def queue(_, folder, stack):
    from tests.support.servers import Broker

    broker = Broker(folder)
    broker.start()
    stack.callback(broker.stop)
    # A topic that nobody hears, since the broker would keep a queue's messages in memory.
    return broker.login | {"destination": "/topic/{table}"}


OUTPUTS = {
    "postgres": lambda bench, _, stack: bench.database(stack).output(),
    "redshift": redshift,
    "redshift-inserts": partial(redshift, staged=False),
    "oracle": oracle,
    "mysql": mysql,
    "sqlite": lambda *_: {"type": "sqlite", "path": "out.db"},
    "lake": lambda *_: {"type": "lake", "path": "out"},
    "lake-s3": lambda bench, _, stack: {"type": "lake", "path": "s3://bench/lake", **s3_server(stack)[1]},
    **{format: lambda *_, format=format: {"type": "file", "format": format, "path": "out"} for format in FORMATS},
}


def stored(make_output, bench, folder, stack, file=None, **settings):
    """A project that has loaded its file, and has not yet published to `out`."""
    eltkit_project(bench, folder, **settings)
    profile = yaml.safe_load((folder / "profiles.yml").read_text())
    profile["bench"]["outputs"]["out"] = make_output(bench, folder, stack)
    (folder / "profiles.yml").write_text(yaml.safe_dump(profile))
    deliver(folder, file or prices.big_file(bench))
    call([ELTKIT, "run"], folder)


def publish(make_output, bench, folder, stack, rows=None):
    # A broker holds a transaction in memory, so it gets one day.
    file = prices.next_day(bench) if rows else None
    stored(make_output, bench, folder, stack, file, partition_by="trading_date")
    return Trial([*SEND, "--json"], says(f'"rows_sent": {rows or bench.days * datasets.ROWS_A_DAY},'))


def verify(make_output, bench, folder, stack):
    stored(make_output, bench, folder, stack, partition_by="trading_date")
    call(SEND, folder)
    return Trial([ELTKIT, "verify", "--target", "out"], says("1 equal"))


def with_trigger(bench, _, stack):
    """Its rows are read back before the commit."""
    database = bench.database(stack)
    columns = ", ".join(f"{name} {type.replace('DOUBLE', 'float8')}" for name, type in prices.types.items())
    database(f"""CREATE TABLE prices ({columns});
        CREATE FUNCTION nothing() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END';
        CREATE TRIGGER watch AFTER INSERT ON prices EXECUTE FUNCTION nothing()""")
    return database.output()


def wide(bench, folder, stack):
    """As many cells as the usual file."""
    kinds = {
        "price": "float",
        "grid_point": "varchar(8)",
        "trading_period": "integer",
        "trading_date": "date(%d/%m/%Y)",
    }
    columns, rows = list(kinds.items()) * 50, bench.days * datasets.ROWS_A_DAY * 9 // 200
    listed = ", ".join(f"{name} AS c{at}" for at, (name, _) in enumerate(columns))
    query = f"SELECT {listed} FROM ({prices.rows(0, bench.days)}) LIMIT {rows}"
    file = datasets.written(bench, f"prices_wide_target_{bench.days}.csv", query)
    controlfile = "".join(f"c{at} N {rule}\n" for at, (_, rule) in enumerate(columns))
    stored(OUTPUTS["postgres"], bench, folder, stack, file, controlfile=controlfile)
    return Trial([*SEND, "--json"], says(f'"rows_sent": {rows},'))


def many_tables(bench, folder, stack, *, busy):
    names, sample = [f"feed_{number}_x" for number in range(1000)], ten_rows(bench)
    stored(OUTPUTS["postgres"], bench, folder, stack, sample)
    (folder / "rules.csv").write_text("name,controlfile\n" + "".join(f"{name},prices.ctl\n" for name in names))
    for name in names:
        shutil.copy2(sample, folder / f"data/incoming/{name}.csv")
    call([ELTKIT, "run"] if busy else SEND, folder)
    return Trial(SEND, says(f"Tables in out: 1,000 {'published' if busy else 'unchanged'}"))


def ten_rows(bench):
    return datasets.written(bench, "prices_ten.csv", prices.rows(0, 1) + " LIMIT 10")


def pushed(bench, folder, stack, *, models):
    """One model on the big file, or many on a small one. The input is in the target already."""
    stored(OUTPUTS["postgres"], bench, folder, stack, None if models == 1 else ten_rows(bench))
    call(SEND, folder)
    (folder / "models").mkdir()
    for number in range(models):
        (folder / f"models/m{number}.sql").write_text(
            "{{ config(materialized='table', runs_on='target') }} select grid_point, trading_date, "
            f"round(avg(price), 2) + {number} as mean, count(*) as n from {{{{ ref('prices') }}}} group by all"
        )
    return Trial(SEND, says(f"Models: {models} built"))


BARE_XLSX = """
import duckdb, xlsxwriter
rows = duckdb.connect("warehouse.duckdb", read_only=True).execute("FROM prices")
with xlsxwriter.Workbook("out.xlsx", {"constant_memory": True, "default_date_format": "yyyy-mm-dd"}) as book:
    at = 0
    for batch in iter(lambda: rows.fetchmany(2048), []):
        for row in batch:
            if at % 2**20 == 0:
                sheet = book.add_worksheet()
            sheet.write_row(at % 2**20, 0, row)
            at += 1
print(at, "rows")
"""


def bare_xlsx(bench, folder, stack):
    stored(OUTPUTS["xlsx"], bench, folder, stack)
    return Trial([sys.executable, "-c", BARE_XLSX], says(f"{bench.days * datasets.ROWS_A_DAY} rows"))


def bare_load_data(bench, folder, stack):
    """The server's own client loads a file that is ready for it, into the table that eltkit makes."""
    stored(mysql, bench, folder, stack)
    call(SEND, folder)
    out = yaml.safe_load((folder / "profiles.yml").read_text())["bench"]["outputs"]["out"]
    with duckdb.connect(folder / "warehouse.duckdb", read_only=True) as engine:
        engine.execute(f"COPY prices TO '{folder}/rows.tsv' (DELIMITER '\t', HEADER false)")
    client = [
        "mariadb",
        "--no-defaults",
        "-h",
        out["host"],
        "-P",
        str(out["port"]),
        "-u",
        "root",
        out["database"],
        "-e",
    ]
    call([*client, "TRUNCATE prices"], folder)
    load = "LOAD DATA LOCAL INFILE 'rows.tsv' INTO TABLE prices; SELECT ROW_COUNT()"
    return Trial([*client, load], says(str(bench.days * datasets.ROWS_A_DAY)))


FLOORS = {"target:xlsx": {"floor": bare_xlsx}, "target:mysql": {"floor": bare_load_data}}
TRIALS = {
    **{f"target:{name}": partial(publish, make) for name, make in OUTPUTS.items()},
    "target:queue": partial(publish, queue, rows=datasets.ROWS_A_DAY),
    "target:postgres-with-a-trigger": partial(publish, with_trigger),
    "target:postgres-200-columns": wide,
    "target:postgres-1000-tables": partial(many_tables, busy=True),
    "target:postgres-1000-tables-unchanged": partial(many_tables, busy=False),
    **{f"verify:{name}": partial(verify, OUTPUTS[name]) for name in ("postgres", "sqlite", "lake")},
    "pushdown:one-model": partial(pushed, models=1),
    "pushdown:100-models": partial(pushed, models=100),
}
WORKLOADS = [
    Workload(name, {"eltkit": prepare, **FLOORS.get(name, {})}, by_default=False) for name, prepare in TRIALS.items()
]
