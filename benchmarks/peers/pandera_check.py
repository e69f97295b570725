"""The controlfile's rules in pandera, on Polars. Usage: pandera_check.py DATA FILE"""

import json
import sys

import pandera.polars as pa
import polars as pl

TYPES = {"VARCHAR": pl.String, "BIGINT": pl.Int64, "DOUBLE": pl.Float64, "BOOLEAN": pl.Boolean}
TYPES |= {"DATE": pl.Date, "TIMESTAMP": pl.Datetime("us"), "DECIMAL(12,4)": pl.Decimal(12, 4)}
CHECKS = {
    "longest": lambda longest: pa.Check.str_length(max_value=longest),
    "least": pa.Check.ge,
    "most": pa.Check.le,
    "pattern": pa.Check.str_matches,
    "values": pa.Check.isin,
}
ISO = {"DATE": "%Y-%m-%d", "TIMESTAMP": "%Y-%m-%d %H:%M:%S"}


def column(field):
    checks = [check(field[rule]) for rule, check in CHECKS.items() if field[rule] not in (None, [])]
    return pa.Column(TYPES[field["type"]], checks, nullable=field["nullable"])


def parsed(field):
    return pl.col(field["name"]).str.strptime(TYPES[field["type"]], field["format"] or ISO[field["type"]], strict=False)


fields = json.loads(sys.argv[1])["fields"]
as_read = {field["name"]: pl.String if field["type"] in ISO else TYPES[field["type"]] for field in fields}
frame = pl.scan_csv(sys.argv[2], schema=as_read).with_columns(parsed(f) for f in fields if f["type"] in ISO).collect()
schema = pa.DataFrameSchema({field["name"]: column(field) for field in fields})
print(f"{len(schema.validate(frame, lazy=True)):,} rows")
