"""The example's nine fields as benchmark data: 250 grid points, 288 intervals a day."""

import gzip
import os
from itertools import islice
from pathlib import Path

import duckdb

CONTROLFILE = Path(__file__).parents[1] / "controlfiles/five_minute_prices.ctl"
ROWS_A_DAY = 250 * 288
KEY = ("grid_point", "trading_date", "market_time")
TYPES = {
    "grid_point": "VARCHAR",
    "trading_date": "DATE",
    "trading_period": "BIGINT",
    "market_time": "VARCHAR",
    "price": "DOUBLE",
    "island": "VARCHAR",
    "area": "VARCHAR",
    "market_flag": "VARCHAR",
    "runtime": "TIMESTAMP",
}
# Works in DuckDB and in Postgres.
TOTALS = "SELECT count(*), sum(round(price * 100)::bigint)::bigint, count(DISTINCT runtime::date) FROM {}"


def rows(first_day, days, changed="false"):
    """A query for the rows as they are spelt in a file. `changed` picks rows whose price is restated."""
    return f"""
        SELECT chr(65 + (point % 26)::INT) || chr(65 + (point // 26)::INT) || 'A2201' AS grid_point,
          strftime(day, '%d/%m/%Y') AS trading_date, slot // 6 + 1 AS trading_period,
          strftime(day + slot * INTERVAL 5 MINUTE, '%H:%M') AS market_time,
          ((hash(n) % 30000 + ({changed})::INT) / 100)::DECIMAL(9,2) AS price, ['NI', 'SI'][point % 2 + 1] AS island,
          ['AK', 'CH', 'WN', 'HM'][point % 4 + 1] AS area, 'F' AS market_flag,
          strftime(day + slot * INTERVAL 5 MINUTE + INTERVAL 31 SECOND, '%d/%m/%Y %H:%M:%S') AS runtime
        FROM (
          SELECT n, DATE '2026-01-01' + (n // {ROWS_A_DAY})::INT AS day,
            n % {ROWS_A_DAY} // 250 AS slot, n % 250 AS point
          FROM range({first_day * ROWS_A_DAY}, {(first_day + days) * ROWS_A_DAY}) numbers(n)
        )"""


def cached(bench, name, make):
    """The file or folder `name`, made by `make(path)` if it isn't there. It is an hour old, so not still arriving."""
    path = bench.cache / name
    if not path.exists():
        bench.cache.mkdir(parents=True, exist_ok=True)
        make(partial := path.with_name(f"partial-{name}"))
        for file in partial.iterdir() if partial.is_dir() else [partial]:
            os.utime(file, (file.stat().st_mtime - 3600,) * 2)
        partial.rename(path)
    return path


def written(bench, name, query, options="FORMAT csv"):
    return cached(bench, name, lambda path: duckdb.connect().execute(f"COPY ({query}) TO '{path}' ({options})"))


def big_file(bench):
    return written(bench, f"prices_1_{bench.days}.csv", rows(0, bench.days))


def next_day(bench):
    return written(bench, f"prices_2_{bench.days}.csv", rows(bench.days, 1))


def restated(bench):
    return written(bench, f"prices_3_{bench.days}.csv", rows(0, bench.days, "hash(-n) % 100 = 0"))


def small_files(bench):
    """1,000 gzip files of 1,152 rows."""

    def make(folder):
        folder.mkdir()
        with written(bench, "prices_1_16.csv", rows(0, 16)).open("rb") as lines:
            header = next(lines)
            for number in range(1000):
                (folder / f"prices_{number}.csv.gz").write_bytes(
                    gzip.compress(header + b"".join(islice(lines, 1152)), 6)
                )

    return cached(bench, "small", make)


def typed_scan(path):
    formats = "dateformat = '%d/%m/%Y', timestampformat = '%d/%m/%Y %H:%M:%S'"
    return f"read_csv('{path}', auto_detect = false, header = true, columns = {TYPES}, {formats})"


_totals = {}


def totals(*paths):
    """What TOTALS gives for the rows of these files."""
    if paths not in _totals:
        scans = " UNION ALL ".join(f"FROM {typed_scan(path)}" for path in paths)
        _totals[paths] = duckdb.connect().execute(TOTALS.format(f"({scans})")).fetchall()
    return _totals[paths]
