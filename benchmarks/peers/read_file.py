"""Read a file of the nine price fields and print its count of records: `read_file.py WHO KIND PATH`.

WHO is eltkit, for its reader, or bare, for the library under it with no checks and no line numbers.
"""

import sys
from pathlib import Path

WIDTHS = {"grid_point": 8, "trading_date": 11, "trading_period": 3, "market_time": 6, "price": 8}
WIDTHS |= {"island": 3, "area": 3, "market_flag": 2, "runtime": 19}
SPANS = [(sum(list(WIDTHS.values())[:at]), sum(list(WIDTHS.values())[: at + 1])) for at in range(len(WIDTHS))]
LOG = r'^(?P<a>\S+) (?P<b>\S+) (?P<c>\S+) \[(?P<d>[^]]+)\] "(?P<e>[^"]*)" (?P<f>\d+) (?P<g>\S+) '
LOG += '"(?P<h>[^"]*)" "(?P<i>[^"]*)"$'
SETTINGS = {"nested": {"records": "prices"}, "fixed": {"format": "fixed"}, "apache": {"format": "apache_log"}}


def with_eltkit(kind, path):
    from eltkit.load.file_scan import FileScan
    from eltkit.project.controlfile import parse_controlfile
    from eltkit.project.layout import Layout

    places = {name: f"position({start + 1},{end})" for name, (start, end) in zip(WIDTHS, SPANS, strict=True)}
    if kind == "nested":
        places |= {name: f"path(site/{name})" for name in ("island", "area")}
    controlfile = parse_controlfile("".join(f"{name} N text;{place}\n" for name, place in places.items()), "prices.ctl")
    reading = FileScan(path, Layout(None if kind == "apache" else controlfile, **SETTINGS.get(kind, {})), None)
    reading.schema()
    count = sum(map(len, reading.batches()))
    assert not reading.findings.errors, reading.findings.errors
    return count


def delimited(path):
    from zipfile import Path as InZip

    import pyarrow as pa
    from pyarrow import csv

    source = InZip(path, "prices.csv").open("rb") if path.suffix == ".zip" else path
    texts = csv.ConvertOptions(column_types=dict.fromkeys(WIDTHS, pa.string()))
    return sum(map(len, csv.open_csv(source, csv.ReadOptions(use_threads=False), convert_options=texts)))


def lines(path, fixed=False):
    import pyarrow as pa
    import pyarrow.compute as pc
    from pyarrow import csv

    options = (
        csv.ReadOptions(use_threads=False, column_names=["line"]),
        csv.ParseOptions(delimiter="\x1f", quote_char=False),
    )
    count = 0
    for batch in csv.open_csv(path, *options, csv.ConvertOptions(column_types={"line": pa.string()})):
        if fixed:
            columns = [pc.ascii_trim(pc.utf8_slice_codeunits(batch[0], *span), " ") for span in SPANS]
        else:
            columns = [pc.extract_regex(batch[0], LOG)]
        count += len(columns[0])
    return count


def json_lines(path):
    import json

    with path.open() as file:
        return sum(1 for _ in map(json.loads, file))


def json_document(path):
    import json

    found = json.loads(path.read_bytes())
    return len(found["prices"] if isinstance(found, dict) else found)


def xml(path):
    from xml.etree import ElementTree

    count = 0
    for _, element in ElementTree.iterparse(path):
        if element.tag == "row":
            count += len({child.tag: child.text for child in element}) == len(WIDTHS)
            element.clear()
    return count


def yaml_events(path):
    import yaml

    with path.open("rb") as file:
        return sum(type(event) is yaml.MappingEndEvent for event in yaml.parse(file, yaml.CBaseLoader))


def excel(path):
    from python_calamine import CalamineWorkbook

    return (
        sum(1 for _ in CalamineWorkbook.from_path(path).get_sheet_by_index(0, load_merged_cells=False).iter_rows()) - 1
    )


def parquet(path):
    import duckdb

    return sum(map(len, duckdb.read_parquet(str(path)).to_arrow_reader(1 << 16)))


BARE = dict.fromkeys(("csv", "quoted", "gzip", "bzip2", "zstd", "zip"), delimited)
BARE |= {"fixed": lambda path: lines(path, fixed=True), "apache": lines, "jsonl": json_lines, "json": json_document}
BARE |= {"nested": json_document, "xml": xml, "yaml": yaml_events, "excel": excel, "parquet": parquet}

if __name__ == "__main__":
    who, kind, file = sys.argv[1:]
    print(f"{with_eltkit(kind, Path(file)) if who == 'eltkit' else BARE[kind](Path(file))} records")
