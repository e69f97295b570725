"""Database feeds, hooks, and the operator's commands. `python -m benchmarks.soak` covers a busy `watch`."""

from functools import partial

from benchmarks import datasets
from benchmarks.datasets import prices
from benchmarks.harness import ELTKIT, Trial, Workload, call
from benchmarks.projects import deliver, eltkit_project, says
from benchmarks.workloads.width import holds

HOOKED_FILES = 200


def pull(bench, folder, stack, *, again):
    database, rows = bench.database(stack), bench.days * datasets.ROWS_A_DAY
    orders = "SELECT i AS id, 'GP' || i % 250 AS point, (i % 9999 / 100.0)::numeric(8, 2) AS price, "
    orders += "timestamp '2026-01-01' + i / 250 * interval '5 min' AS changed FROM generate_series({}, {}) i"
    database(f"CREATE TABLE prices AS {orders.format(1, rows)}")
    database("CREATE INDEX ON prices (changed); ANALYZE prices")
    controlfile = "id N integer\npoint N varchar(8)\nprice N decimal(8,2);range(0,)\nchanged N timestamp\n"
    eltkit_project(bench, folder, database, controlfile, inbox="postgres://pg", cursor="changed")
    if again:
        call([ELTKIT, "run"], folder)
        database(f"INSERT INTO prices {orders.format(rows + 1, rows + datasets.ROWS_A_DAY)}")
    return Trial([ELTKIT, "run"], holds(folder, rows + datasets.ROWS_A_DAY * again))


def hooked(bench, folder, _):
    eltkit_project(bench, folder)
    (folder / "hooks").mkdir()
    (folder / "hooks/prices.audit_query.sql").write_text("from {{ staged }} where price > 1e9")
    deliver(folder, *sorted(prices.small_files(bench).glob("*.gz"))[:HOOKED_FILES])
    return Trial([ELTKIT, "run"], says(f"{HOOKED_FILES} loaded"))


def crowded(folder):
    """1,000 feeds with a controlfile each, and 2,000 models."""
    (folder / "rules.csv").write_text("name,sla\n" + "".join(f"feed_{n},1000w\n" for n in range(1000)))
    for name in ("controlfiles", "models", "data/incoming"):
        (folder / name).mkdir(parents=True)
    for number in range(1000):
        (folder / f"controlfiles/feed_{number}.ctl").write_text("k N integer\n")
        (folder / f"models/stage_{number}.sql").write_text(f"select k from {{{{ ref('feed_{number}') }}}}")
        (folder / f"models/mart_{number}.sql").write_text(f"select k from {{{{ ref('stage_{number}') }}}}")


def status(bench, folder, _):
    crowded(folder)
    call([ELTKIT, "run"], folder)
    return Trial([ELTKIT, "status"], says("feed_999"), status=1)


def imported(bench, folder, _):
    rules = (f"table_{n},ods,174,upsert,id,IGNOREHEADER 1 TRIMBLANKS MAXERROR 5\n" for n in range(1000))
    header = "Table_File_Name,Schema,Delim,Insert_Upsert,Datalake_Table_PK,Copy_Commands\n"
    (folder / "old.csv").write_text(header + "".join(rules))
    return Trial([ELTKIT, "import", "old.csv"], says("Imported 1,000 feeds"))


def idle(bench, folder, _, *, large):
    """Its CPU seconds are the figure: the start, and then rest until 30 seconds have passed."""
    crowded(folder) if large else eltkit_project(bench, folder)
    call([ELTKIT, "run"], folder)
    return Trial(["timeout", "--preserve-status", "30", ELTKIT, "watch"], says("Watching"))


TRIALS = {
    "unattended:pull-whole": partial(pull, again=False),
    "unattended:pull-one-day": partial(pull, again=True),
    "unattended:200-audited-files": hooked,
    "unattended:status-of-1000-feeds": status,
    "unattended:import-1000-rules": imported,
    "unattended:idle-30s": partial(idle, large=False),
    "unattended:idle-30s-1000-feeds": partial(idle, large=True),
}
WORKLOADS = [Workload(name, {"eltkit": prepare}, by_default=False) for name, prepare in TRIALS.items()]
