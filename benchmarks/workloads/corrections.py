"""Correcting and inspecting a feed that has had a file each day, beside the first load of those files as the floor."""

import os
import sys
from functools import partial

import duckdb

from benchmarks import datasets
from benchmarks.harness import ELTKIT, Trial, Workload, call
from benchmarks.projects import deliver, eltkit_project, says, stored_in
from benchmarks.workloads.width import holds


def days(bench):
    data = bench.data
    return [datasets.written(bench, f"{data.name}_day_{day:03}.csv", data.rows(day, 1)) for day in range(bench.days)]


def feed(mode, bench, folder, **settings):
    keyed = {} if mode == "append" else {"unique_key": ";".join(bench.data.key)}
    eltkit_project(bench, folder, mode=mode, **keyed, **settings)


def has_rows_of(bench, folder, files, table=None):
    return stored_in(bench.data, folder / "warehouse.duckdb", table or bench.data.name, *files)


def first_load(mode, bench, folder, _):
    feed(mode, bench, folder)
    deliver(folder, *days(bench))
    return Trial([ELTKIT, "run"], has_rows_of(bench, folder, days(bench)))


def loaded(mode, bench, folder):
    trial = first_load(mode, bench, folder, None)
    call(trial.command, folder)
    return trial.check


def reload(mode, bench, folder, _, *, options=()):
    return Trial([ELTKIT, "reload", *options], loaded(mode, bench, folder))


def recover(mode, bench, folder, _):
    check = loaded(mode, bench, folder)
    (folder / "warehouse.duckdb").unlink()
    return Trial([ELTKIT, "run"], check)


def unload(mode, bench, folder, _):
    loaded(mode, bench, folder)
    first, second, *rest = days(bench)
    return Trial([ELTKIT, "unload", second.name], has_rows_of(bench, folder, [first, *rest]))


def late_file(mode, bench, folder, _):
    """The names have dates, and the second day's file comes after all the others."""
    feed(mode, bench, folder)
    (inbox := folder / "data/incoming").mkdir(parents=True)
    names = [f"{bench.data.name}_{2000 + day}-01-01.csv" for day in range(bench.days)]
    first, second, *rest = zip(days(bench), names, strict=True)
    for file, name in (first, *rest):
        os.link(file, inbox / name)
    call([ELTKIT, "run"], folder)
    os.link(second[0], inbox / second[1])
    return Trial([ELTKIT, "run"], has_rows_of(bench, folder, days(bench)))


def forget(mode, bench, folder, _):
    """It erases one row, which the second day's file brought."""
    loaded(mode, bench, folder)
    data = bench.data
    key = ", ".join(f"{name}::VARCHAR" for name in data.key)
    (row,) = duckdb.connect().execute(f"SELECT {key} FROM {data.typed_scan(days(bench)[1])} LIMIT 1").fetchall()
    where = " AND ".join(f"{name} = '{value}'" for name, value in zip(data.key, row, strict=True))
    command = [ELTKIT, "forget", "--select", data.name, "--where", where, "--yes"]
    return Trial(command, holds(folder, bench.days * datasets.ROWS_A_DAY - 1, data.name))


def rename(mode, bench, folder, _):
    loaded(mode, bench, folder)
    old, (header, row) = bench.data.name, (folder / "rules.csv").read_text().splitlines()
    (folder / "rules.csv").write_text(f"{header},renamed_from,controlfile\nnew_{row},{old},{old}.ctl\n")
    return Trial([ELTKIT, "run"], has_rows_of(bench, folder, days(bench), f"new_{old}"))


def retry(mode, bench, folder, _):
    feed(mode, bench, folder)
    controlfile = folder / f"controlfiles/{bench.data.name}.ctl"
    controlfile.write_text(f"{bench.data.controlfile}missing N text\n")
    deliver(folder, *days(bench))
    call([ELTKIT, "run"], folder, status=1)
    controlfile.write_text(bench.data.controlfile)
    return Trial([ELTKIT, "retry"], has_rows_of(bench, folder, days(bench)))


def sent_again(mode, bench, folder, _):
    check = loaded(mode, bench, folder)
    deliver(folder, *days(bench))
    return Trial([ELTKIT, "run"], check)


def asking(command, answer, mode, bench, folder, _):
    loaded(mode, bench, folder)
    return Trial([word.replace("FILE", days(bench)[1].name) for word in command], says(answer))


def infer(mode, bench, folder, _):
    return Trial([ELTKIT, "infer", *map(str, days(bench))], says(bench.data.amount))


API = "import eltkit; print(eltkit.status().ok, len(eltkit.past_runs()), eltkit.run().ok)"
IN_EACH_MODE = {"reload": reload, "recover": recover, "unload": unload, "late-file": late_file, "forget": forget}
IN_ONE_MODE = {
    "reload-dry-run": partial(reload, options=["--dry-run"]),
    "rename": rename,
    "retry": retry,
    "sent-again": sent_again,
    "infer": infer,
    "status": partial(asking, [ELTKIT, "status"], "_day_"),
    "changes": partial(asking, [ELTKIT, "history", "--file", "FILE", "--changes"], "inserted"),
    "backup": partial(asking, [ELTKIT, "backup", "copy"], "warehouse.duckdb"),
    "python-api": partial(asking, [sys.executable, "-c", API], "True 1 True"),
}
CASES = [(f"{name}-{mode}", case, mode) for name, case in IN_EACH_MODE.items() for mode in ("append", "upsert", "scd2")]
CASES += [(name, case, "upsert") for name, case in IN_ONE_MODE.items()]
WORKLOADS = [
    Workload(
        f"correct:{name}",
        {"eltkit": partial(case, mode), "floor": partial(first_load, mode)},
        by_default=False,
        any_data=True,
    )
    for name, case, mode in CASES
]
