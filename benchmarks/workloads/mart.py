"""One new day through four models: a join to a seed, two aggregates and a ranking.

eltkit has plain `table` models. dbt has the same queries as incremental models, with filters written by hand.
"""

from functools import partial

import duckdb

from benchmarks.datasets import written
from benchmarks.harness import ELTKIT, Trial, Workload, call
from benchmarks.peers import dbt_load
from benchmarks.projects import deliver, eltkit_project, says

# For each kind of data: what is joined to the seed, and what is ranked.
JOINED = {"prices": "area", "orders": "country", "sensors": "healthy"}
RANKED = {"prices": "grid_point", "orders": "quantity", "sensors": "site"}
# Each model's query, and the key of its incremental form. `{new}` is where dbt's filter goes.
MODELS = {
    "enriched": (
        "select f.*, {moment}::date as day, region from {feed} f join {regions} r on {joined}::varchar = r.code {new}",
        None,
    ),
    "by_day": (
        "select day, {ranked} as item, sum({amount}) as total, avg({amount}) as mean, count(*) as n "
        "from {enriched} {new} group by all",
        "day",
    ),
    "by_region": (
        "select day, region, max({amount}) as most, count(*) as n from {enriched} {new} group by all",
        "day",
    ),
    "ranking": (
        "select day, item, rank() over (partition by day order by n desc, item) as place from {by_day} {new}",
        "day",
    ),
}


def query(data, name, relation, new=""):
    names = {own: relation(own) for own in [*MODELS, "regions"]} | {"feed": relation(data.name)}
    fields = {"moment": data.moment, "amount": data.amount, "joined": JOINED[data.name], "ranked": RANKED[data.name]}
    return MODELS[name][0].format(**names, **fields, new=new)


def ref(name):
    return f"{{{{ ref('{name}') }}}}"


def write(folder, name, text):
    (folder / name).parent.mkdir(exist_ok=True)
    (folder / name).write_text(text)


def start_eltkit(bench, folder, database=None, **settings):
    eltkit_project(bench, folder, database, **settings)
    for name in MODELS:
        write(folder, f"models/{name}.sql", "{{ config(materialized='table') }}\n" + query(bench.data, name, ref))
    return lambda file: deliver(folder, file) or [ELTKIT, "run"], "warehouse.duckdb"


def start_dbt(bench, folder):
    data, command = bench.data, dbt_load.project(bench, folder)
    feed = folder / f"models/{data.name}.sql"
    feed.write_text(feed.read_text().replace("'table'", "'incremental'"))
    rules = folder / "tests/rules.sql"
    rules.write_text(rules.read_text().replace(ref(data.name), data.typed_scan("{{ env_var('FILES') }}")))
    for name, (_, key) in MODELS.items():
        day = f"{data.moment}::date" if name == "enriched" else "day"
        new = f"{{% if is_incremental() %}} where {day} > (select max(day) from {{{{ this }}}}) {{% endif %}}"
        config = {"materialized": "incremental"} | ({"unique_key": key} if key else {})
        write(folder, f"models/{name}.sql", f"{{{{ config(**{config}) }}}}\n" + query(data, name, ref, new))

    def built(file):
        # The seed is loaded once, and the project is parsed before the clock starts.
        seeds = [] if file == data.big_file(bench) else ["--exclude", "regions"]
        return call(command(file, "parse"), folder) and [*command(file), *seeds]

    return built, "bench.duckdb"


def write_seed(bench, folder):
    rows = bench.data.typed_scan(bench.data.next_day(bench))
    codes = duckdb.sql(f"SELECT DISTINCT {JOINED[bench.data.name]}::VARCHAR FROM {rows} ORDER BY 1").fetchall()
    # The first code keeps the column from being taken for another type than text.
    write(
        folder,
        "seeds/regions.csv",
        "code,region\nnone,R\n" + "".join(f"{c},R{at % 3}\n" for at, (c,) in enumerate(codes)),
    )


def next_day(start, bench, folder, _):
    data = bench.data
    base, new = data.big_file(bench), data.next_day(bench)
    write_seed(bench, folder)
    command, file = start(bench, folder)
    call(command(base), folder)

    def check(_):
        with duckdb.connect(folder / file, read_only=True) as engine:
            assert engine.execute(data.totals_of("enriched")).fetchall() == data.totals(base, new)
            for name in list(MODELS)[1:]:
                exact = "SELECT COLUMNS(lambda c: c NOT IN ('total', 'mean')) FROM"
                stored, full = f"{exact} {name}", f"{exact} ({query(data, name, str)})"
                assert not engine.execute(
                    f"({stored} EXCEPT ALL {full}) UNION ALL ({full} EXCEPT ALL {stored})"
                ).fetchall()

    return Trial(command(new), check)


def corrected_day(bench, folder, stack):
    """The feed is upserted, the new day also corrects 720 rows of an earlier one, and all goes to Postgres."""
    data, target = bench.data, ["--target", "pg"]
    rows = f"({data.rows(bench.days, 1)}) UNION ALL ({data.rows(3, 1, 'true')} LIMIT 720)"
    write_seed(bench, folder)
    database = bench.database(stack)
    command, _ = start_eltkit(bench, folder, database, mode="upsert", unique_key=";".join(data.key))
    call([*command(data.big_file(bench)), *target], folder)
    database("VACUUM ANALYZE")
    database("CHECKPOINT")

    def check(output):
        says("720 updated")(output)
        call([ELTKIT, "verify", *target], folder)

    return Trial([*command(written(bench, f"{data.name}_4_{bench.days}.csv", rows)), *target], check)


WORKLOADS = [
    Workload("correct:mart-to-postgres", {"eltkit": corrected_day}, by_default=False, any_data=True),
    Workload(
        "mart", {"eltkit": partial(next_day, start_eltkit), "dbt-duckdb": partial(next_day, start_dbt)}, any_data=True
    ),
]
