"""Many small upsert feeds on their second day, through to Postgres. No two have the same controlfile."""

import json
import random
from dataclasses import asdict, replace
from functools import partial
from itertools import islice
from pathlib import Path

import duckdb

from benchmarks.datasets import ROWS_A_DAY, cached, written
from benchmarks.datasets.dataset import SMALL_FILE
from benchmarks.harness import ELTKIT, Trial, Workload, call
from benchmarks.peers import sling_load
from benchmarks.projects import deliver, eltkit_project

# The second file begins with this many of the first one's keys, and changes their amounts.
RESTATED = SMALL_FILE // 4
ROWS_A_FEED = 2 * SMALL_FILE - RESTATED


def variant(data, number):
    """The data as one feed has it, with its own names for the fields, in its own order."""
    own = f"{{}}_{number}".format
    fields = [replace(f, name=own(f.name), longest=f.longest and f.longest + number) for f in data.fields]
    random.Random(number).shuffle(fields)
    names = {"amount": own(data.amount), "moment": own(data.moment), "key": tuple(map(own, data.key))}
    return replace(data, name=f"feed_{number:04}", fields=tuple(fields), **names)


def file_of(folder, feed, day):
    return folder / f"{feed.name}_2026010{day}.csv"


def written_files(bench, feeds):
    """The folder with both days' files, and with the totals that each table must have after them."""
    data, days = bench.data, len(feeds) * ROWS_A_FEED // ROWS_A_DAY + 1

    def make(folder):
        folder.mkdir()
        totals, engine = {}, duckdb.connect()
        for day, start in ((1, 0), (2, SMALL_FILE - RESTATED)):
            rows = written(bench, f"{data.name}_feeds_{days}_{day}.tsv", data.rows(0, days, day == 2), "DELIMITER '\t'")
            with rows.open() as lines:
                header = next(lines).split()
                for number, feed in enumerate(feeds):
                    order = [header.index(name.removesuffix(f"_{number}")) for name in feed.types]
                    records = [line[:-1].split("\t") for line in islice(lines, ROWS_A_FEED)][start:][:SMALL_FILE]
                    text = [",".join(feed.types), *(",".join(quoted(own[at]) for at in order) for own in records)]
                    file_of(folder, feed, day).write_text("\n".join(text) + "\n")
        for feed in feeds:
            old, new = (feed.typed_scan(file_of(folder, feed, day)) for day in (1, 2))
            merged = f"(FROM {new} UNION ALL FROM {old} ANTI JOIN {new} n USING ({', '.join(feed.key)}))"
            totals[feed.name] = engine.execute(feed.totals_of(merged)).fetchone()
        (folder / "totals.json").write_text(json.dumps(totals))

    return cached(bench, f"feeds_{data.name}_{len(feeds)}", make)


def quoted(value):
    """A value that has a quote in it comes quoted already."""
    return f'"{value}"' if "," in value and not value.startswith('"') else value


def second_day(count, start, schema, bench, folder, stack):
    feeds, database = [variant(bench.data, number) for number in range(count)], bench.database(stack)
    source = written_files(bench, feeds)
    command = start(bench, folder, database, feeds)
    call(command([file_of(source, feed, 1) for feed in feeds], first=True), folder)
    database("VACUUM ANALYZE")
    database("CHECKPOINT")

    def check(_):
        totals = json.loads((source / "totals.json").read_text())
        for feed in feeds:
            (found,) = database(feed.totals_of(f"{schema}.{feed.name}"))
            assert list(found) == totals[feed.name] and found[0] == ROWS_A_FEED, feed.name

    return Trial(command([file_of(source, feed, 2) for feed in feeds], first=False), check)


def start_eltkit(bench, folder, database, feeds):
    eltkit_project(bench, folder, database)
    (folder / f"controlfiles/{bench.data.name}.ctl").unlink()
    for feed in feeds:
        (folder / f"controlfiles/{feed.name}.ctl").write_text(feed.controlfile)
    rows = "".join(f"{feed.name},upsert,{';'.join(feed.key)}\n" for feed in feeds)
    (folder / "rules.csv").write_text(f"name,mode,unique_key\n{rows}")
    return lambda files, first: deliver(folder, *files) or [ELTKIT, "run", "--target", "pg"]


def start_dlt(bench, folder, database, feeds):
    """One pipeline run takes all the feeds, and loads them on its own threads."""
    address = f"postgresql://postgres:unused@127.0.0.1:{database.port}/{database.name}"

    def command(files, first):
        described = {str(file): asdict(feed) for file, feed in zip(files, feeds, strict=True)}
        (folder / "feeds.json").write_text(json.dumps(described))
        # It merges on the first day too, so that its staging tables are there by the second.
        return [bench.peer("python"), str(Path(__file__).parents[1] / "peers/dlt_feeds.py"), "feeds.json", address]

    return command


def start_sling(bench, folder, database, feeds):
    def command(files, first):
        streams = (sling_load.stream(feed, feed.name, upsert=not first) for feed in feeds)
        return sling_load.command(bench, folder, database, dict(zip(files, streams, strict=True)))

    return command


def contenders(count):
    starts = {"eltkit": (start_eltkit, "public"), "dlt": (start_dlt, "loaded"), "Sling": (start_sling, "public")}
    return {who: partial(second_day, count, *start) for who, start in starts.items()}


WORKLOADS = [
    Workload("feeds", contenders(100), any_data=True),
    Workload("scale:1000-feeds-to-postgres", contenders(1000), by_default=False, any_data=True),
]
