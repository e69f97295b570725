"""Each command for models, and the Python API, on projects of 200 and 2,000 tested models in chains of ten.

The larger should take no more than ten times as long.
"""

import shutil
import sys
from functools import partial

import duckdb

from benchmarks.harness import ELTKIT, Trial, Workload, call
from benchmarks.projects import says

LENGTH, ROWS = 10, 1000
LAST = f"m0_{LENGTH - 1}"
TESTS = "  - name: {}\n    columns:\n      - {{name: id, data_tests: [not_null, unique]}}\n"


def write_model(folder, chain, link, step=1):
    query = f"select i as id, {chain} as v from range({ROWS}) as r(i)"
    if link:
        query = f"select id, v + {step} as v from {{{{ ref('m{chain}_{link - 1}') }}}}"
    (folder / f"models/c{chain}/m{chain}_{link}.sql").write_text(f"{{{{ config(materialized='table') }}}}\n{query}\n")


def write_project(folder, count, config=""):
    (folder / "dbt_project.yml").write_text(f"name: bench\n{config}")
    for chain in range(count // LENGTH):
        (folder / f"models/c{chain}").mkdir(parents=True)
        tests = "".join(TESTS.format(f"m{chain}_{link}") for link in range(LENGTH))
        (folder / f"models/c{chain}/tests.yml").write_text(f"models:\n{tests}")
        for link in range(LENGTH):
            write_model(folder, chain, link)


def built_project(bench, folder, count):
    """Built once for all the trials of this run."""
    model = bench.cache / f"models-{count}-{folder.name}"
    if not model.exists():
        model.mkdir()
        bench.stack.callback(shutil.rmtree, model)
        write_project(model, count)
        call([ELTKIT, "run"], model)
    shutil.copytree(model, folder, dirs_exist_ok=True)


def gives(folder, value, said):
    def check(output):
        says(said)(output)
        with duckdb.connect(folder / "warehouse.duckdb", read_only=True) as connection:
            assert connection.execute(f"SELECT count(*), min(v) FROM {LAST}").fetchall() == [(ROWS, value)]

    return check


def build(count, bench, folder, _, *, options=(), config=""):
    write_project(folder, count, config)
    said = f"Tests: {2 * count:,} passed"
    return Trial([ELTKIT, "run", *options], says(said) if options else gives(folder, LENGTH - 1, said))


def some_failing(count, bench, folder, _):
    built_project(bench, folder, count)
    for chain in range(count // LENGTH):
        write_model(folder, chain, LENGTH - 1, step="no_such_column")
    return Trial([ELTKIT, "run"], says(f"{count // LENGTH:,} failed"), status=1)


def edit(count, bench, folder, _, *, options=()):
    built_project(bench, folder, count)
    write_model(folder, 0, LENGTH - 1, step=100)
    return Trial([ELTKIT, "run", *options], gives(folder, LENGTH + 98, "1 built"))


def command(words, said, count, bench, folder, _):
    built_project(bench, folder, count)
    return Trial(words, says(said.format(count=count, tests=2 * count)))


API = "import eltkit; print(len(eltkit.run().models), 'models,', len(eltkit.ls(resource_types=['test'])), 'tests')"
CASES = {
    "build": build,
    "build-with-hooks": partial(build, config="models: {+post-hook: 'analyze {{ this }}'}\n"),
    "dry-run": partial(build, options=["--dry-run"]),
    "nothing-to-do": partial(command, [ELTKIT, "run"], "{count:,} unchanged"),
    "edit": edit,
    "edit-selected": partial(edit, options=["--select", LAST]),
    "edit-by-state": partial(edit, options=["--select", "state:modified+"]),
    "a-tenth-failing": some_failing,
    "ls": partial(command, [ELTKIT, "ls", "--select", "+m*_9"], f"unique_{LAST}_id"),
    "compile": partial(command, [ELTKIT, "compile"], f"target/compiled/models/c0/{LAST}.sql"),
    "test": partial(command, [ELTKIT, "test"], "Tests: {tests:,} passed"),
    "show": partial(command, [ELTKIT, "show", LAST, "--output", "csv"], f"0,{LENGTH - 1}"),
    "lineage": partial(command, [ELTKIT, "lineage", "m0_4.v"], f"{LAST}.v"),
    "debug": partial(command, [ELTKIT, "debug"], "{count:,} models"),
    "python-api": partial(command, [sys.executable, "-c", API], "{count} models, {tests} tests"),
}
WORKLOADS = [
    Workload(f"models{count}:{name}", {"eltkit": partial(case, count)}, by_default=False)
    for count in (200, 2000)
    for name, case in CASES.items()
]
