"""dbt's other commands, on large seeds and snapshots, and on a project of 300 models that use macros."""

import shutil
from functools import partial

import yaml

from benchmarks import datasets
from benchmarks.harness import ELTKIT, Trial, Workload, call
from benchmarks.projects import says
from benchmarks.workloads.models import PROFILE
from benchmarks.workloads.width import holds

MODELS, MACRO_FILES, SEEDS = 300, 200, 100
MACRO = """
{{% macro scaled_{0}(column) %}}{{{{ return(adapter.dispatch('scaled_{0}', 'kit')(column)) }}}}{{% endmacro %}}
{{% macro default__scaled_{0}(column) %}}coalesce({{{{ column }}}}, 0) * {{{{ var('scale', 2) }}}}{{% endmacro %}}
"""
MODEL = """
{{% set regions = ['north', 'south', 'east', 'west'] %}}
with source as (select * from {parent})
select id, region, {{{{ kit.scaled_{macro}('amount') }}}} as amount,
    {{{{ dbt_utils.generate_surrogate_key(['id', 'region']) }}}} as row_key
    {{% for own in regions %}}, case when region = '{{{{ own }}}}' then amount end as {{{{ own }}}}{{% endfor %}}
from source
"""
SNAPSHOT = """{{% snapshot kept %}}
{{{{ config(unique_key={key}, strategy='check', check_cols='all') }}}}
select * from {{{{ ref('given') }}}}
{{% endsnapshot %}}"""


def dbt_project(folder, *folders):
    (folder / "dbt_project.yml").write_text("name: bench\nprofile: bench\nmodels: {+materialized: table}\n")
    (folder / "profiles.yml").write_text(yaml.safe_dump(PROFILE))
    for name in folders:
        (folder / name).mkdir(parents=True)


def with_macros(folder):
    """Chains of five models on one source, each with documented and tested columns, and a package of macros."""
    dbt_project(folder, "models", "kit/macros")
    (folder / "kit/dbt_project.yml").write_text("name: kit\n")
    (folder / "packages.yml").write_text("packages:\n  - local: kit\n")
    for number in range(MACRO_FILES):
        (folder / f"kit/macros/scaled_{number}.sql").write_text(MACRO.format(number))
    table = {"name": "sales", "loaded_at_field": "loaded", "freshness": {"warn_after": {"count": 1, "period": "day"}}}
    (folder / "models/sources.yml").write_text(yaml.safe_dump({"sources": [{"name": "main", "tables": [table]}]}))
    tests = {"id": ["unique", "not_null"], "region": [{"accepted_values": {"values": ["north"]}}], "amount": []}
    columns = [{"name": name, "description": f"The {name}.", "data_tests": own} for name, own in tests.items()]
    for number in range(MODELS):
        parent = f"{{{{ ref('m{number - 1}') }}}}" if number % 5 else "{{ source('main', 'sales') }}"
        (folder / f"models/m{number}.sql").write_text(MODEL.format(parent=parent, macro=number % MACRO_FILES))
        entry = {"name": f"m{number}", "description": "Sales by region.", "columns": columns}
        (folder / f"models/m{number}.yml").write_text(yaml.safe_dump({"models": [entry]}))


def in_the_project(words, said, bench, folder, _, *, after=("deps", "source", "run")):
    with_macros(folder)
    sales = (
        "CREATE TABLE sales AS SELECT i AS id, 'north' AS region, i AS amount, now() AS loaded FROM range(1000) r(i)"
    )
    for step in after:
        call([ELTKIT, *(["run-operation", "--sql", sales] if step == "source" else [step])], folder)
    return Trial([ELTKIT, *words], says(said))


def large_seed(bench, folder, _, *, again=False):
    dbt_project(folder, "seeds")
    shutil.copy(bench.data.big_file(bench), folder / "seeds/given.csv")
    if again:
        call([ELTKIT, "seed"], folder)
    return Trial([ELTKIT, "seed"], holds(folder, bench.days * datasets.ROWS_A_DAY, "given"))


def small_seeds(bench, folder, _):
    dbt_project(folder, "seeds")
    for number in range(SEEDS):
        shutil.copy(
            datasets.written(bench, f"{bench.data.name}_50.csv", bench.data.rows(0, 1) + " LIMIT 50"),
            folder / f"seeds/s{number}.csv",
        )
    return Trial([ELTKIT, "seed"], says(f"{SEEDS} built"))


def snapshot(bench, folder, stack):
    """A second snapshot, after one row in a hundred has changed."""
    large_seed(bench, folder, stack)
    (folder / "snapshots").mkdir()
    (folder / "snapshots/kept.sql").write_text(SNAPSHOT.format(key=list(bench.data.key)))
    call([ELTKIT, "run"], folder)
    shutil.copy(bench.data.restated(bench), folder / "seeds/given.csv")
    call([ELTKIT, "seed"], folder)
    return Trial([ELTKIT, "snapshot"], says("1 built"))


ON_DATA = {
    "seed-large": large_seed,
    "seed-unchanged": partial(large_seed, again=True),
    "seed-many": small_seeds,
    "snapshot": snapshot,
}
ON_THE_PROJECT = {
    "deps": partial(in_the_project, ["deps"], "Installed kit", after=()),
    "parse": partial(in_the_project, ["parse"], "manifest.json", after=["deps"]),
    "build": partial(in_the_project, ["run"], f"{MODELS} built", after=["deps", "source"]),
    "nothing-to-do": partial(in_the_project, ["run"], f"{MODELS} unchanged"),
    "docs": partial(in_the_project, ["docs", "generate"], "catalog.json"),
    "freshness": partial(in_the_project, ["source", "freshness"], "1 passed"),
}
WORKLOADS = [
    Workload(f"dbt:{name}", {"eltkit": prepare}, by_default=False, any_data=name in ON_DATA)
    for name, prepare in (ON_DATA | ON_THE_PROJECT).items()
]
