"""The controlfile's rules in pandera, on Polars. Usage: pandera_check.py FILE"""

import sys

import pandera.polars as pa
import polars as pl


def text(longest):
    return pa.Column(pl.String, pa.Check.str_length(max_value=longest))


schema = pa.DataFrameSchema(
    {
        "grid_point": text(8),
        "trading_date": pa.Column(pl.Date),
        "trading_period": pa.Column(pl.Int64, pa.Check.in_range(1, 50)),
        "market_time": pa.Column(pl.String, pa.Check.str_matches(r"^([01]?\d|2[0-3])(:[0-5]\d){1,2}$")),
        "price": pa.Column(pl.Float64, pa.Check.ge(0)),
        "island": text(2),
        "area": text(2),
        "market_flag": text(1),
        "runtime": pa.Column(pl.Datetime),
    }
)
scan = pl.scan_csv(sys.argv[1], infer_schema=False, schema_overrides={"trading_period": pl.Int64, "price": pl.Float64})
frame = scan.with_columns(
    pl.col("trading_date").str.to_date("%d/%m/%Y", strict=False),
    pl.col("runtime").str.to_datetime("%d/%m/%Y %H:%M:%S", strict=False),
).collect()
print(f"{len(schema.validate(frame, lazy=True)):,} rows")
