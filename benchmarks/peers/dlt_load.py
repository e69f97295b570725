"""Typed Arrow batches through dlt, with no rules. Usage: dlt_load.py GLOB DESTINATION append|merge"""

import sys
from pathlib import Path

import dlt
import pyarrow as pa
from pyarrow import csv

pattern, address, disposition = Path(sys.argv[1]), sys.argv[2], sys.argv[3]
TYPES = dict.fromkeys(("grid_point", "market_time", "island", "area", "market_flag"), pa.string())
TYPES |= {"trading_period": pa.int64(), "price": pa.float64()}
TYPES |= dict.fromkeys(("trading_date", "runtime"), pa.timestamp("us"))
OPTIONS = {
    "read_options": csv.ReadOptions(block_size=1 << 24),
    "convert_options": csv.ConvertOptions(column_types=TYPES, timestamp_parsers=["%d/%m/%Y %H:%M:%S", "%d/%m/%Y"]),
}


@dlt.resource(write_disposition=disposition, primary_key=("grid_point", "trading_date", "market_time"))
def prices():
    for path in pattern.parent.glob(pattern.name):
        for batch in csv.open_csv(path, **OPTIONS):
            yield batch.set_column(1, "trading_date", batch["trading_date"].cast(pa.date32()))


destination = dlt.destinations.postgres(address) if "://" in address else dlt.destinations.duckdb(address)
pipeline = dlt.pipeline("bench", pipelines_dir="pipelines", destination=destination, dataset_name="loaded")
pipeline.run(prices(), loader_file_format="parquet")
