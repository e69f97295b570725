"""Each reader on 100 MB (Excel: 500,000 rows), beside the bare library. `--days 7` gives a tenth of that."""

import bz2
import sys
import zipfile
from datetime import datetime
from functools import partial
from pathlib import Path

import duckdb
import pyarrow as pa

from benchmarks import datasets
from benchmarks.datasets import prices
from benchmarks.harness import Trial, Workload
from benchmarks.peers.read_file import WIDTHS
from benchmarks.projects import says

SCRIPT = Path(__file__).parents[1] / "peers/read_file.py"
NUMBERS = ("trading_period", "price")


def members(names):
    return ", ".join(f'"{name}": {{{name}}}' if name in NUMBERS else f'"{name}": "{{{name}}}"' for name in names)


OBJECT = "{{" + members(WIDTHS) + "}}"
SITE = ("island", "area")
NESTED = "{{" + members(name for name in WIDTHS if name not in SITE) + ', "site": {{' + members(SITE) + "}}}}"
CSV = ",".join(WIDTHS) + "\n", ",".join(f"{{{name}}}" for name in WIDTHS), "\n", "\n"
LOG = (
    '10.0.{trading_period}.7 - - [10/Oct/2026:{market_time}:36 -0700] "GET /prices/{grid_point}?p={price} HTTP/1.1" '
    '200 2326 "http://www.example.com/{area}/{grid_point}" '
    '"Mozilla/5.0 (X11; Linux i686) Gecko/2 Firefox/{trading_period}.0"'
)
# The suffix, then the text before, of, between and after the records.
TEXTS = {
    "csv": ("csv", *CSV),
    "quoted": ("csv", CSV[0], ",".join(f'"{{{name}}}"' for name in WIDTHS), "\r\n", "\r\n"),
    "gzip": ("csv.gz", *CSV),
    "bzip2": ("csv.bz2", *CSV),
    "zstd": ("csv.zst", *CSV),
    "zip": ("zip", *CSV),
    "fixed": ("txt", "", "".join(f"{{{name}!s:{width}}}" for name, width in WIDTHS.items()), "\n", "\n"),
    "apache": ("log", "", LOG, "\n", "\n"),
    "jsonl": ("jsonl", "", OBJECT, "\n", "\n"),
    "json": ("json", "[", OBJECT, ",\n", "]"),
    "nested": ("json", '{"prices": [', NESTED, ",\n", "]}"),
    "xml": ("xml", "<rows>\n", "<row>" + "".join(f"<{n}>{{{n}}}</{n}>" for n in WIDTHS) + "</row>", "\n", "</rows>"),
    "yaml": ("yml", "", "- " + "\n  ".join(f"{name}: {{{name}}}" for name in WIDTHS), "\n", "\n"),
}


def query(count):
    return f"{prices.rows(0, count // datasets.ROWS_A_DAY + 1)} LIMIT {count}"


def records(count):
    for batch in duckdb.connect().sql(query(count)).to_arrow_reader(1 << 16):
        yield from batch.to_pylist()


def write_text(kind, count, path):
    _, before, record, between, after = TEXTS[kind]
    data = (before + between.join(map(record.format_map, records(count))) + after).encode()
    if kind == "zip":
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
            archive.writestr("prices.csv", data)
    elif kind == "bzip2":
        path.write_bytes(bz2.compress(data, 1))
    else:
        with pa.output_stream(path) as out:
            out.write(data)


def write_workbook(count, path):
    import xlsxwriter

    with xlsxwriter.Workbook(path, {"constant_memory": True, "default_date_format": "yyyy-mm-dd hh:mm"}) as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, WIDTHS)
        for at, row in enumerate(records(count), 1):
            day = datetime(*map(int, row["trading_date"].split("/")[::-1]))
            sheet.write_row(at, 0, (row | {"trading_date": day}).values())


def sample(bench, kind):
    """The file, and its count of records."""
    if kind == "excel":
        count = 500_000 * bench.days // 70
        return datasets.cached(bench, f"excel-{count}.xlsx", partial(write_workbook, count)), count
    suffix, _, record, between, _ = TEXTS.get(kind, TEXTS["csv"])
    count = 100_000_000 * bench.days // 70 // len(record.format_map(next(records(1))) + between)
    if kind == "parquet":
        return datasets.written(bench, f"parquet-{count}.parquet", query(count), "FORMAT parquet"), count
    return datasets.cached(bench, f"{kind}-{count}.{suffix}", partial(write_text, kind, count)), count


def trial(who, kind, bench, *_):
    path, count = sample(bench, kind)
    return Trial([sys.executable, str(SCRIPT), who, kind, str(path)], says(f"{count} records"))


WORKLOADS = [
    Workload(f"reader:{kind}", {"eltkit": partial(trial, "eltkit", kind), "floor": partial(trial, "bare", kind)}, False)
    for kind in (*TEXTS, "excel", "parquet")
]
