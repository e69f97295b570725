"""Where a goal is out of reach: eltkit beside a floor that does only one unavoidable part of the work."""

import subprocess
import sys

from benchmarks.harness import Trial, Workload
from benchmarks.projects import published_in, says
from benchmarks.workloads import loading

SPLIT = """import sys, duckdb, pyarrow, pyarrow.csv as csv
options = csv.ConvertOptions(column_types=dict.fromkeys(sys.argv[2:], pyarrow.string()), check_utf8=False)
print(csv.read_csv(sys.argv[1], convert_options=options).num_rows)"""


def only_splitting(bench, *_):
    """Importing the two libraries, and splitting the file into text on every core."""
    command = [sys.executable, "-c", SPLIT, str(loading.one(bench)), *bench.data.types]
    return Trial(command, says(str(loading.row_count(bench))))


def only_the_server(bench, folder, stack):
    """Postgres taking rows that are in its binary form already."""
    data, database, file = bench.data, bench.database(stack), loading.one(bench)
    psql = loading.psql_with_table(data, database)
    steps = [
        loading.copy_from(data, file),
        f"\\copy {data.name} TO '{folder}/rows' (FORMAT binary)",
        f"TRUNCATE {data.name}",
        "CHECKPOINT",
    ]
    subprocess.run([*psql, *(f"--command={step}" for step in steps)], check=True, capture_output=True)
    command = [*psql, "-c", f"\\copy {data.name} FROM 'rows' (FORMAT binary)"]
    return Trial(command, published_in(data, database, data.name, file))


MAIN = {workload.name: workload.contenders["eltkit"] for workload in loading.WORKLOADS}
WORKLOADS = [
    Workload(f"bound:{name}", {"eltkit": MAIN[name], "floor": floor}, by_default=False, any_data=True)
    for name, floor in {"validate": only_splitting, "postgres": only_the_server}.items()
]
