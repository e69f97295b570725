"""Typed Arrow batches through dlt, with no rules. Usage: dlt_load.py DATA GLOB DESTINATION append|merge"""

import json
import sys
from pathlib import Path

import dlt
import pyarrow as pa
from pyarrow import csv

TYPES = {"VARCHAR": pa.string(), "BIGINT": pa.int64(), "DOUBLE": pa.float64(), "BOOLEAN": pa.bool_()}
TYPES |= {"DATE": pa.date32(), "TIMESTAMP": pa.timestamp("us"), "DECIMAL(12,4)": pa.decimal128(12, 4)}


def batches(fields, paths):
    """Arrow reads a date in another format than ISO only as a timestamp, which is then cast."""
    schema = pa.schema({field["name"]: TYPES[field["type"]] for field in fields})
    as_read = {field["name"]: TYPES["TIMESTAMP" if field["format"] else field["type"]] for field in fields}
    formats = sorted((field["format"] for field in fields if field["format"]), key=len, reverse=True)
    convert = csv.ConvertOptions(column_types=as_read, timestamp_parsers=formats, strings_can_be_null=True)
    for path in paths:
        for batch in csv.open_csv(path, csv.ReadOptions(block_size=1 << 24), convert_options=convert):
            yield batch.cast(schema)


def resource(data, paths, disposition):
    rows = batches(data["fields"], paths)
    return dlt.resource(rows, name=data["name"], write_disposition=disposition, primary_key=data["key"])


def run(address, resources):
    destination = dlt.destinations.postgres(address) if "://" in address else dlt.destinations.duckdb(address)
    pipeline = dlt.pipeline("bench", pipelines_dir="pipelines", destination=destination, dataset_name="loaded")
    pipeline.run(resources, loader_file_format="parquet")


if __name__ == "__main__":
    pattern = Path(sys.argv[2])
    run(sys.argv[3], resource(json.loads(sys.argv[1]), pattern.parent.glob(pattern.name), sys.argv[4]))
