"""Each kind of inbox, on a loopback server, with 1,000 small files and with one large one."""

import logging
import sqlite3
from contextlib import closing
from functools import partial

import yaml

from benchmarks import datasets
from benchmarks.datasets import prices
from benchmarks.harness import ELTKIT, Trial, Workload
from benchmarks.projects import eltkit_project, stored_in
from benchmarks.workloads.width import holds
from tests.support import servers

LOGIN = {"host": servers.HOST, "user": "etl", "password": servers.PASSWORD}
MESSAGES = 1000


def served(folder, files):
    (top := folder / "server").mkdir()
    for path in files:
        (top / path.name).hardlink_to(path)
    return top


def on_s3(folder, stack, files):
    import boto3

    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    settings = stack.enter_context(servers.s3_server())
    keys = {"aws_access_key_id": "testing", "aws_secret_access_key": "testing", "region_name": "us-east-1"}
    client = boto3.client("s3", endpoint_url=settings["endpoint_url"], **keys)
    client.create_bucket(Bucket=(bucket := f"prices-{servers.free_port()}"))
    for path in files:
        client.put_object(Bucket=bucket, Key=path.name, Body=path.read_bytes())
    return "s3://supplier", {"type": "s3", "bucket": bucket, **settings}


def on_sftp(folder, stack, files):
    port, known, _ = stack.enter_context(servers.sftp_server(served(folder, files)))
    (folder / "known_hosts").write_text(known)
    return "sftp://supplier/", {"type": "sftp", "port": port, "known_hosts": "known_hosts", **LOGIN}


def on_ftp(folder, stack, files):
    port, _ = stack.enter_context(servers.ftp_server(served(folder, files)))
    return "ftp://supplier/", {"type": "ftp", "port": port, **LOGIN}


def on_http(folder, stack, files):
    site, (path,) = stack.enter_context(servers.web_server()), files
    site.pages["/prices.csv"] = 200, {}, path.read_bytes()
    return "http://supplier/prices.csv", {"type": "http", "host": site.url.partition("//")[2]}


def connect(folder, connection):
    profiles = yaml.safe_load((folder / "profiles.yml").read_text())
    profiles["bench"]["connections"] = {"supplier": connection}
    (folder / "profiles.yml").write_text(yaml.safe_dump(profiles))


def fetch(serve, bench, folder, stack, *, small, **settings):
    """With `settle` 0, since the fixed wait for a file to stay the same is no work."""
    files = sorted(prices.small_files(bench).glob("*.gz")) if small else [prices.big_file(bench)]
    url, connection = serve(folder, stack, files)
    eltkit_project(bench, folder, inbox=url, settle="0", **settings)
    connect(folder, connection)
    source = prices.small_files(bench) / "*.gz" if small else files[0]
    return Trial([ELTKIT, "run"], stored_in(prices, folder / "warehouse.duckdb", "prices", source))


def queue(bench, folder, stack):
    (folder / "broker").mkdir()
    (broker := servers.Broker(folder / "broker")).start()
    stack.callback(broker.stop)
    broker.send("prices", *(f'{{"id": {number}, "price": 1.5}}' for number in range(MESSAGES)))
    eltkit_project(bench, folder, None, "id N integer\nprice N float\n", inbox="stomp://supplier/queue/prices")
    connect(folder, broker.login)
    return Trial([ELTKIT, "run"], holds(folder, MESSAGES))


def sqlite(bench, folder, _):
    rows = bench.days * datasets.ROWS_A_DAY
    numbers = f"WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {rows})"
    with closing(sqlite3.connect(folder / "erp.db")) as erp:
        erp.execute(
            f"CREATE TABLE prices AS {numbers} SELECT i AS id, 'GP' || (i % 250) AS point, i / 8.0 AS price FROM n"
        )
    controlfile = "id N integer\npoint N varchar(8)\nprice N float;range(0,)\n"
    eltkit_project(bench, folder, None, controlfile, inbox="sqlite:///erp.db")
    return Trial([ELTKIT, "run"], holds(folder, rows))


SERVERS = {"s3": on_s3, "sftp": on_sftp, "ftp": on_ftp}
TRIALS = {
    **{f"inbox:{name}-1000-files": partial(fetch, serve, small=True) for name, serve in SERVERS.items()},
    **{
        f"inbox:{name}-large": partial(fetch, serve, small=False)
        for name, serve in (SERVERS | {"http": on_http}).items()
    },
    "inbox:s3-1000-files-moved": partial(fetch, on_s3, small=True, after_load="move"),
    "inbox:queue-1000-messages": queue,
    "inbox:sqlite": sqlite,
}
WORKLOADS = [Workload(name, {"eltkit": prepare}, by_default=False) for name, prepare in TRIALS.items()]
