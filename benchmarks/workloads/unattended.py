"""Feeds that pull from a database, and feeds with hooks. `python -m benchmarks.soak` covers `watch`."""

from functools import partial

from benchmarks import prices
from benchmarks.harness import ELTKIT, Trial, Workload, call
from benchmarks.projects import deliver, eltkit_project, says
from benchmarks.workloads.width import holds

HOOKED_FILES = 200


def pull(bench, folder, stack, *, again):
    database, rows = bench.database(stack), bench.days * prices.ROWS_A_DAY
    orders = "SELECT i AS id, 'GP' || i % 250 AS point, (i % 9999 / 100.0)::numeric(8, 2) AS price, "
    orders += "timestamp '2026-01-01' + i / 250 * interval '5 min' AS changed FROM generate_series({}, {}) i"
    database(f"CREATE TABLE prices AS {orders.format(1, rows)}")
    database("CREATE INDEX ON prices (changed); ANALYZE prices")
    controlfile = "id N integer\npoint N varchar(8)\nprice N decimal(8,2);range(0,)\nchanged N timestamp\n"
    eltkit_project(bench, folder, database, controlfile, inbox="postgres://pg", cursor="changed")
    if again:
        call([ELTKIT, "run"], folder)
        database(f"INSERT INTO prices {orders.format(rows + 1, rows + prices.ROWS_A_DAY)}")
    return Trial([ELTKIT, "run"], holds(folder, rows + prices.ROWS_A_DAY * again))


def hooked(bench, folder, _):
    eltkit_project(bench, folder)
    (folder / "hooks").mkdir()
    (folder / "hooks/prices.audit_query.sql").write_text("from {{ staged }} where price > 1e9")
    deliver(folder, *sorted(prices.small_files(bench).glob("*.gz"))[:HOOKED_FILES])
    return Trial([ELTKIT, "run"], says(f"{HOOKED_FILES} loaded"))


TRIALS = {
    "unattended:pull-whole": partial(pull, again=False),
    "unattended:pull-one-day": partial(pull, again=True),
    "unattended:200-audited-files": hooked,
}
WORKLOADS = [Workload(name, {"eltkit": prepare}, by_default=False) for name, prepare in TRIALS.items()]
