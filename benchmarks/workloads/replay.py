"""Replays, each beside the first load of the same files as its floor."""

import gzip
import os
import re
import shutil
from functools import partial

from benchmarks.datasets import prices
from benchmarks.harness import ELTKIT, Trial, Workload, call
from benchmarks.projects import deliver, eltkit_project, stored_in
from benchmarks.workloads.loading import each, many

UPSERT = {"mode": "upsert", "unique_key": ";".join(prices.key)}
SCD2 = UPSERT | {"mode": "scd2"}


def first_load(source, settings, bench, folder, _):
    eltkit_project(bench, folder, **settings)
    deliver(folder, *each(source(bench)))
    return Trial([ELTKIT, "run"], stored_in(prices, folder / "warehouse.duckdb", "prices", source(bench)))


def after_loading(command, source, settings, bench, folder, stack):
    trial = first_load(source, settings, bench, folder, stack)
    call(trial.command, folder)
    if command == "run":
        (folder / "warehouse.duckdb").unlink()
    else:
        # A reload that finds nothing to change would be the easy case. This one changes a quarter of the rows.
        header, row = (folder / "rules.csv").read_text().splitlines()
        (folder / "rules.csv").write_text(f"{header},null\n{row},AK\n")
        (folder / "controlfiles/prices.ctl").write_text(re.sub(r"(?m)^area +N", "area Y", prices.controlfile))
    return Trial([ELTKIT, command], trial.check)


def with_a_twin(command, bench, folder, stack):
    """One of the thousand files is sent again under its own name, or under another and then unloaded."""
    trial = first_load(many, UPSERT, bench, folder, stack)
    call(trial.command, folder)
    file = each(many(bench))[500]
    twin = folder / "data/incoming" / (file.name if command == "run" else "prices_twin.csv.gz")
    twin.write_bytes(gzip.compress(gzip.decompress(file.read_bytes()) + b"\n"))
    os.utime(twin, (0, 0))
    if command == "run":
        # So that the file which comes again has a later one to go before.
        later = twin.rename(twin.with_name("prices_twin.csv.gz"))
        shutil.copy2(later, folder / "kept")
        call([ELTKIT, "run"], folder)
        (folder / "kept").rename(twin)
        return Trial([ELTKIT, "run"], trial.check)
    call([ELTKIT, "run"], folder)
    return Trial([ELTKIT, "unload", twin.name], trial.check)


def beside_first_load(name, prepare, source, settings):
    return Workload(
        f"replay:{name}", {"eltkit": prepare, "floor": partial(first_load, source, settings)}, by_default=False
    )


WORKLOADS = [
    *(
        beside_first_load(f"{name}-{size}{mode}", partial(after_loading, command, source, settings), source, settings)
        for name, command in (("reload", "reload"), ("recover", "run"))
        for size, source in (("files", many), ("rows", prices.big_file))
        for mode, settings in (("", {}), ("-upsert", UPSERT), ("-scd2", SCD2))
        if name == "reload" or not mode
    ),
    beside_first_load("late-file", partial(with_a_twin, "run"), many, UPSERT),
    beside_first_load("unload", partial(with_a_twin, "unload"), many, UPSERT),
]
