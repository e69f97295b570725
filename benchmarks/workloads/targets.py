"""Publishing a stored table to each kind of target. Redshift, Oracle and S3 are the tests' stand-ins."""

import logging
from functools import partial

import yaml

from benchmarks import prices
from benchmarks.harness import ELTKIT, ENVIRONMENT, Trial, Workload, call
from benchmarks.projects import deliver, eltkit_project

FORMATS = ("csv", "tsv", "json", "jsonl", "parquet", "xml", "yaml", "fixed", "xlsx")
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


OUTPUTS = {
    "postgres": lambda bench, _, stack: bench.database(stack).output(),
    "redshift": redshift,
    "redshift-inserts": partial(redshift, staged=False),
    "oracle": oracle,
    "lake": lambda *_: {"type": "lake", "path": "out"},
    "lake-s3": lambda bench, _, stack: {"type": "lake", "path": "s3://bench/lake", **s3_server(stack)[1]},
    **{format: lambda *_, format=format: {"type": "file", "format": format, "path": "out"} for format in FORMATS},
}


def publish(make_output, bench, folder, stack):
    eltkit_project(bench, folder, partition_by="trading_date")
    profile = yaml.safe_load((folder / "profiles.yml").read_text())
    profile["bench"]["outputs"]["out"] = make_output(bench, folder, stack)
    (folder / "profiles.yml").write_text(yaml.safe_dump(profile))
    deliver(folder, prices.big_file(bench))
    call([ELTKIT, "run"], folder)

    def check(output):
        assert f'"rows_sent": {bench.days * prices.ROWS_A_DAY},' in output, output[-2000:]

    return Trial([ELTKIT, "run", "--target", "out", "--json"], check)


WORKLOADS = [
    Workload(f"target:{name}", {"eltkit": partial(publish, make)}, by_default=False) for name, make in OUTPUTS.items()
]
