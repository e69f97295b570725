"""Inputs that the main workloads don't show: other shapes of file, other modes, large projects, long histories.

The files are a fifth of the big one, so each can be compared by the byte with `shape:clean`.
"""

import gzip
import re
import shutil
import sys
from functools import partial

import duckdb

from benchmarks import datasets
from benchmarks.datasets import prices
from benchmarks.harness import ELTKIT, Trial, Workload, call
from benchmarks.projects import deliver, eltkit_project, says

KEY = ";".join(prices.key)


def days(bench):
    return max(bench.days // 5, 1)


def count(bench):
    return days(bench) * datasets.ROWS_A_DAY


def clean(bench):
    return datasets.written(bench, f"prices_1_{days(bench)}.csv", prices.rows(0, days(bench)))


def rewritten(name, change, suffix=""):
    def source(bench):
        return datasets.cached(
            bench,
            f"prices_{name}_{days(bench)}.csv{suffix}",
            lambda path: path.write_bytes(change(clean(bench).read_bytes())),
        )

    return source


def selected(name, select, options="FORMAT csv", suffix="csv"):
    def source(bench):
        query = select.format(f"({prices.rows(0, days(bench))})")
        return datasets.written(bench, f"prices_{name}_{days(bench)}.{suffix}", query, options)

    return source


def holds(folder, rows, table="prices"):
    def check(_):
        with duckdb.connect(folder / "warehouse.duckdb", read_only=True) as engine:
            assert engine.execute(f"SELECT count(*) FROM {table}").fetchall() == [(rows,)]

    return check


def loaded(source, bench, folder, _, *, controlfile=None, share=1, **settings):
    eltkit_project(bench, folder, controlfile=controlfile, **settings)
    deliver(folder, source(bench))
    return Trial([ELTKIT, "run"], holds(folder, count(bench) // share))


def big_with_a_bad_row(bench):
    island = "if(row_number() OVER () = 50000, 'South', island)"
    query = f"SELECT * REPLACE ({island} AS island) FROM ({prices.rows(0, bench.days)})"
    return datasets.written(bench, f"prices_one_south_{bench.days}.csv", query)


def refused(source, share, bench, folder, _):
    """One row in `share` is bad. With None, just one is."""
    eltkit_project(bench, folder)
    deliver(folder, source(bench))
    return Trial([ELTKIT, "run"], says(f"failed: {count(bench) // share if share else 1:,} error"), status=1)


def changed(bench, folder, _, **settings):
    """The same rows again, with 1% of the prices changed."""
    call(loaded(clean, bench, folder, None, **settings).command, folder)
    query = prices.rows(0, days(bench), "hash(-n) % 100 = 0")
    deliver(folder, datasets.written(bench, f"prices_3_{days(bench)}.csv", query))
    return Trial([ELTKIT, "run"], says("1 loaded"))


def snapshots(bench, folder, _, **settings):
    """1,000 small files that all have the same 250 keys."""
    eltkit_project(bench, folder, unique_key="grid_point", **settings)

    def make(path):
        path.mkdir()
        header, *lines = clean(bench).read_text().splitlines(keepends=True)
        for number in range(1000):
            (path / f"prices_{number}.csv").write_text(header + "".join(lines[number * 250 : number * 250 + 250]))

    deliver(folder, *datasets.cached(bench, "snapshots", make).iterdir())
    return Trial([ELTKIT, "run"], says("1,000 loaded"))


def many_feeds(bench, folder, _, *, busy):
    """1,000 feeds, each with its own controlfile. Each has a file, or just one has."""
    eltkit_project(bench, folder)
    names = [f"feed_{number}_x" for number in range(1000)]
    (folder / "rules.csv").write_text("name\n" + "\n".join(names))
    sample = datasets.written(bench, "ten.csv", prices.rows(0, 1) + " LIMIT 10")
    (folder / "data/incoming").mkdir(parents=True)
    for name in names:
        (folder / f"controlfiles/{name}.ctl").write_text(prices.controlfile)
    call([ELTKIT, "run"], folder)
    for name in names[: None if busy else 1]:
        shutil.copy2(sample, folder / f"data/incoming/{name}.csv")
    return Trial([ELTKIT, "run"], says("1,000 loaded" if busy else "1 loaded"))


def long_history(command, expected, bench, folder, _):
    """One more file, or a question, after 100,000 files."""

    def make(path):
        path.mkdir()
        eltkit_project(bench, path, controlfile="k N integer\n")
        (path / "data/incoming").mkdir(parents=True)
        for number in range(100_000):
            (path / f"data/incoming/prices_{number}.csv").write_text(f"k\n{number}\n")
        call([ELTKIT, "run"], path)
        shutil.rmtree(path / "data")

    shutil.copytree(datasets.cached(bench, "long_history", make), folder, dirs_exist_ok=True)
    deliver(folder, datasets.cached(bench, "prices_new.csv", lambda path: path.write_text("k\n-1\n")))
    return Trial([ELTKIT, *command], says(expected))


def on_postgres(command, expected, bench, folder, stack, *, first=True, table=None):
    database = bench.database(stack)
    eltkit_project(bench, folder, database)
    deliver(folder, clean(bench))
    if table:
        database(f"CREATE TABLE prices ({table})")
    if not first:
        call([ELTKIT, "run", "--target", "pg"], folder)
    return Trial([ELTKIT, *command, "--target", "pg"], says(expected))


def through_the_api(bench, folder, _):
    trial = loaded(clean, bench, folder, None)
    return Trial([sys.executable, "-c", "import eltkit; assert eltkit.run().ok"], trial.check)


WIDE = ", ".join(f"{['price', 'grid_point', 'trading_period', 'trading_date'][at % 4]} AS c{at}" for at in range(200))
WIDE_RULES = "".join(f"c{at} N {['float', 'varchar(8)', 'integer', 'date(%d/%m/%Y)'][at % 4]}\n" for at in range(200))
PROSE = """repeat('She said "' || price || '", and left.' || chr(10), 20) AS note"""
DBA_TABLE = (
    "grid_point varchar(8), trading_date date, trading_period smallint, market_time varchar(8), price numeric(9,2), "
    "island char(2), area char(2), market_flag char(1), runtime timestamp(0), file_id integer"
)
VARIED = """
  strftime(make_timestamp((hash(grid_point, runtime) % 1e15::BIGINT)::BIGINT), '%d/%m/%Y %H:%M:%S') AS runtime,
  runtime[12:16] || ':' || lpad((hash(price) % 60)::VARCHAR, 2, '0') AS market_time"""
LOOKAHEAD = prices.controlfile.replace("qr/^", "qr/^(?!99)")
TRIALS = {
    "shape:clean": partial(loaded, clean),
    "shape:python-api": through_the_api,
    "shape:windows": partial(loaded, rewritten("crlf", lambda data: data.replace(b"\n", b"\r\n"))),
    "shape:title": partial(loaded, rewritten("title", lambda data: b"Prices\n\n" + data)),
    "shape:gzip": partial(loaded, rewritten("packed", partial(gzip.compress, compresslevel=6), ".gz")),
    "shape:compress": partial(loaded, clean, compress="Y"),
    "shape:non-ascii": partial(loaded, rewritten("macron", lambda data: data.replace(b"A2201", "Ā2201".encode()))),
    "shape:spaces": partial(loaded, rewritten("spaces", lambda data: data.replace(b",", b", "))),
    "shape:all-quoted": partial(loaded, selected("quoted", "FROM {}", "FORMAT csv, FORCE_QUOTE *")),
    "shape:long-text": partial(
        loaded,
        selected("prose", f"SELECT grid_point, {PROSE} FROM {{}} WHERE grid_point LIKE '_AA%' AND grid_point < 'Z'"),
        controlfile="grid_point N varchar(8)\nnote N text\n",
        share=10,
    ),
    "shape:200-columns": partial(
        loaded,
        selected("wide", f"SELECT {WIDE} FROM {{}} WHERE grid_point LIKE '_AA%' AND grid_point < 'K'"),
        controlfile=WIDE_RULES,
        share=25,
    ),
    "shape:lookahead": partial(loaded, clean, controlfile=LOOKAHEAD),
    "shape:no-repeats": partial(
        loaded, selected("varied", f"SELECT * REPLACE ({VARIED}) FROM {{}} ORDER BY hash(grid_point, runtime)")
    ),
    "shape:one-bad-row-in-the-big-file": partial(refused, big_with_a_bad_row, None),
    "shape:some-rows-ragged": partial(
        refused, rewritten("some_ragged", partial(re.sub, rb"(?m)^(AAA2201),", rb"\1,,")), 250
    ),
    "shape:one-bad-row": partial(refused, rewritten("one_bad", lambda data: data + b"x\n"), None),
    "shape:one-set-aside": partial(loaded, rewritten("one_bad", lambda data: data + b"x\n"), max_errors="1"),
    "shape:every-row-bad": partial(refused, rewritten("all_bad", lambda data: data.replace(b",F,", b",FF,")), 1),
    "shape:every-row-ragged": partial(refused, rewritten("ragged", lambda data: data.replace(b",F,", b",")), 1),
    "mode:replace": partial(changed, mode="replace"),
    "mode:keyed-replace": partial(changed, mode="replace", unique_key=KEY),
    "mode:upsert": partial(changed, mode="upsert", unique_key=KEY),
    "mode:insert-new": partial(changed, mode="insert_new", unique_key=KEY),
    "mode:scd2": partial(changed, mode="scd2", unique_key=KEY),
    "mode:dated-scd2": partial(changed, mode="scd2", unique_key=KEY, updated_at="runtime"),
    "mode:upsert-1000-files": partial(snapshots, mode="upsert"),
    "mode:scd2-1000-files": partial(snapshots, mode="scd2"),
    "scale:1000-feeds-one-file": partial(many_feeds, busy=False),
    "scale:1000-feeds-all-busy": partial(many_feeds, busy=True),
    "scale:run-after-100000-files": partial(long_history, ["run"], "1 loaded"),
    "scale:history-of-100000-files": partial(long_history, ["history"], "succeeded"),
    "command:publish": partial(on_postgres, ["run"], "1 published"),
    "command:publish-to-a-dbas-table": partial(on_postgres, ["run"], "1 published", table=DBA_TABLE),
    "command:nothing-to-do": partial(on_postgres, ["run"], "1 unchanged", first=False),
    "command:verify": partial(on_postgres, ["verify"], "1 equal", first=False),
}
WORKLOADS = [Workload(name, {"eltkit": prepare}, by_default=False) for name, prepare in TRIALS.items()]
