"""The commands that work on files, other than `run`, each on ten rows and on the file of `shape:clean`."""

from functools import partial

from benchmarks import datasets
from benchmarks.datasets import prices
from benchmarks.harness import ELTKIT, Trial, Workload, call
from benchmarks.projects import deliver, eltkit_project, says
from benchmarks.workloads.width import clean, count, holds


def ten_rows(bench):
    return datasets.written(bench, "prices_ten.csv", prices.rows(0, 1) + " LIMIT 10")


def waiting(source, bench, folder, **settings):
    eltkit_project(bench, folder, **settings)
    deliver(folder, source(bench))


def init(bench, folder, _):
    return Trial([ELTKIT, "init"], says("rules.csv"))


def infer(source, bench, folder, _):
    return Trial([ELTKIT, "infer", str(source(bench))], says("trading_period"))


def validate(source, bench, folder, _):
    waiting(source, bench, folder)
    return Trial([ELTKIT, "validate"], says("1 valid"))


def retry(source, bench, folder, _):
    waiting(source, bench, folder, controlfile="missing N text\n")
    call([ELTKIT, "run"], folder, status=1)
    (folder / "controlfiles/prices.ctl").write_text(prices.controlfile)
    return Trial([ELTKIT, "retry"], holds(folder, 10 if source is ten_rows else count(bench)))


def unload(source, bench, folder, _):
    waiting(source, bench, folder)
    call([ELTKIT, "run"], folder)
    return Trial([ELTKIT, "unload", source(bench).name], holds(folder, 0))


def backup(source, bench, folder, _):
    waiting(source, bench, folder)
    call([ELTKIT, "run"], folder)
    return Trial([ELTKIT, "backup", "copy"], holds(folder / "copy", 10 if source is ten_rows else count(bench)))


def shared(bench, folder, _):
    """Four feeds, with one controlfile, each take a quarter of the file."""
    waiting(clean, bench, folder)
    rows = "".join(f"part_{at},prices*,prices.ctl,trading_period % 4 = {at}\n" for at in range(4))
    (folder / "rules.csv").write_text(f"name,files,controlfile,when\n{rows}")
    return Trial([ELTKIT, "run"], holds(folder, count(bench) // 4, "part_3"))


TRIALS = {"file:init": init, "file:shared-by-4-feeds": shared} | {
    f"file:{command.__name__}-{size}": partial(command, source)
    for command in (infer, validate, retry, unload, backup)
    for size, source in (("small", ten_rows), ("large", clean))
}
WORKLOADS = [Workload(name, {"eltkit": prepare}, by_default=False) for name, prepare in TRIALS.items()]
