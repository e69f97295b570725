"""Where a goal is out of reach: eltkit beside a floor that does only one unavoidable part of the work."""

import subprocess
import sys

from benchmarks import prices
from benchmarks.harness import Trial, Workload
from benchmarks.projects import published_in, says
from benchmarks.workloads import loading

SPLIT = """import sys, duckdb, pyarrow, pyarrow.csv as csv
options = csv.ConvertOptions(column_types=dict.fromkeys(sys.argv[2:], pyarrow.string()), check_utf8=False)
print(csv.read_csv(sys.argv[1], convert_options=options).num_rows)"""


def only_splitting(bench, *_):
    """Importing the two libraries, and splitting the file into text on every core."""
    command = [sys.executable, "-c", SPLIT, str(prices.big_file(bench)), *prices.TYPES]
    return Trial(command, says(str(loading.row_count(bench))))


def only_the_server(bench, folder, stack):
    """Postgres taking rows that are in its binary form already."""
    database, file = bench.database(stack), prices.big_file(bench)
    psql = loading.psql_with_table(database)
    steps = [
        loading.copy_from(file),
        f"\\copy prices TO '{folder}/rows' (FORMAT binary)",
        "TRUNCATE prices",
        "CHECKPOINT",
    ]
    subprocess.run([*psql, *(f"--command={step}" for step in steps)], check=True, capture_output=True)
    return Trial([*psql, "-c", "\\copy prices FROM 'rows' (FORMAT binary)"], published_in(database, "prices", file))


MAIN = {workload.name: workload.contenders["eltkit"] for workload in loading.WORKLOADS}
WORKLOADS = [
    Workload(f"bound:{name}", {"eltkit": MAIN[name], "floor": floor}, by_default=False)
    for name, floor in {"validate": only_splitting, "postgres": only_the_server}.items()
]
