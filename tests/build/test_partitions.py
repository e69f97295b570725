import random

import duckdb
import pytest

import eltkit
from tests.build.support import result, succeed, texts

FIELDS = "id N integer\nday Y date\nshop N integer\nv N integer\n"
T, U = "{{ ref('t') }}", "{{ ref('u') }}"
LOCAL = [
    f"select day, sum(v) as v from {T} group by day",
    f"select date_trunc('month', day)::date as day, count(*) as v from {T} group by all",
    f"with kept as (select * from {T} where v > 2) select day, shop, max(v) as v from kept "
    "group by 1, 2 having count(*) < 3",
    f"select day, id, rank() over (partition by day, shop order by v) as v from {T}",
    f"select day as day, id from {T} window w as (partition by day order by v, id) qualify row_number() over w = 1",
    f"select distinct on (day) day, id from {T} order by day, v, id",
    f"select day, v from {T} union all select day, -v from {U}",
    f"select t.day, count(u.v) as v from {T} t left join {U} u on t.day = u.day and t.shop = u.shop group by all",
    f"select day, t.v + u.v as v from {T} t join {U} u using (day)",
    "select day, sum(w) as v from {{ ref('staged') }} group by day",
    "select day, sum(v) as v from {{ ref('inlined') }} group by day",
    f"select day, id from {U} u where not exists (select 1 from {T} t where t.day = u.day and t.v > u.v)",
    f"select day, (select max(v) from {T} o where t.day = o.day) - v as v from {T} t",
    f"select day, id from {U} where v > 0 and day in (select day from {T} group by day having count(*) < 2)",
]
SPANNING = [
    f"select day, id from {U} where day not in (select day from {T})",
    f"select day, id from {U} where (day in (select day from {T})) is null",
    f"select day, day in (select day from {T}) as v from {U}",
    f"select day, id from {U} where day in (select max(day) from {T})",
    f"select day, id from {U} u where exists (select 1 from {T} t where t.day = u.day or t.shop = u.shop)",
    f"select day, id from {U} t where exists (select 1 from {T} t where t.day = t.day and v > 6)",
    f"select day, id from {U} u where exists (from {T} t where t.day = u.day and v > (select min(v) from {T}))",
    f"select day, id from {U} u where exists (select 1 from (select u.day, v from {T}) t where t.day = u.day)",
    f"select day, sum(sum(v)) over (order by day) as v from {T} group by day",
    f"select day, v - (select min(v) from {T}) as v from {T}",
    f"select day, id from {T} order by v, id limit 3",
    f"select day, sum(v) as v from {T} group by rollup (day)",
    f"select max(day) as day, shop from {T} group by shop",
    f"select arg_max_null(day, id) as day, shop from {T} group by all",
    f"select a.day, count(*) as v from {T} a join {T} b on a.shop = b.shop group by all",
    f"select u.day, t.v from {T} t left join {U} u on t.shop = u.shop",
    f"select u.day, t.v from {U} u full join {T} t on t.day = u.day",
    f"select distinct on (shop) day, id from {T} order by shop, v, id",
    f"select day, id from {T} qualify row_number() over (partition by shop order by v, id) = 1",
    f"with x as (from {T}) select day, id from x where v > (select avg(v) from x)",
    f"select a.day, b.v from {T} a left join {T} b on b.day = a.day - 1",
    f"select u.day, t.v from {U} u join {T} t on t.day = u.day or t.shop = u.shop",
    f"select u.day, n from {U} u join (select day, count(*) over () as n from {T}) t on t.day = u.day",
    f"select date_trunc('month', day)::date as day, count(*) over (partition by shop) as v from {T}",
    f"select a.day, b.id from (select distinct day, 1 as x from {U}) a "
    f"asof join (select day, 1 as x, min(id) as id from {T} group by day) b using (x, day)",
    f"select date '2026-01-01' + shop::int as day, id from {T} qualify count(*) over (partition by day) = 1",
    f"select unnest(struct_pack(day := date '2026-01-01' + shop::int)), day from {T}",
]


def furnish(project, mode):
    settings = "upsert,id," if mode == "upsert" else "append,,replace"
    project.write(
        "rules.csv", f"name,controlfile,mode,unique_key,resend\nt,t.ctl,{settings}\nu,t.ctl,append,,replace\n"
    )
    project.write("controlfiles/t.ctl", FIELDS)
    project.model("staged", f"select *, v * 2 as w from {T}")
    project.model("inlined", f"select * exclude (shop) from {T}", materialized="ephemeral")


def partitioned(project, name, sql, **more):
    project.model(name, sql, materialized="incremental", partition_by="day", **more)


def deliver(project, name, *rows):
    project.drop(name, "id,day,shop,v\n" + "".join(f"{row}\n" for row in rows))


@pytest.mark.slow
def test_only_sql_that_keeps_partitions_apart_is_recomputed_in_part(project):
    furnish(project, "append")
    for at, sql in enumerate([*LOCAL, *SPANNING]):
        partitioned(project, f"m{at}", sql)
    deliver(project, "t_1.csv", "1,2026-01-01,1,5", "2,2026-02-02,1,6")
    succeed(project)
    deliver(project, "t_2.csv", "3,2026-03-03,1,7")
    report = succeed(project)
    found = [result(report, f"m{at}") for at in range(len(LOCAL) + len(SPANNING))]
    assert [(sql, model.message) for sql, model in zip(LOCAL, found, strict=False) if model.partitions != 1] == []
    assert [
        sql
        for sql, model in zip(SPANNING, found[len(LOCAL) :], strict=True)
        if "Rebuilt whole" not in (model.message or "")
    ] == []


@pytest.mark.parametrize(("seed", "mode"), [(1, "append"), (2, "upsert"), (3, "append")])
def test_incremental_equals_full_refresh_under_random_loads_corrections_and_edits(project, pg, seed, mode):
    rng = random.Random(seed)
    furnish(project, mode)
    queries = rng.sample(LOCAL, 7) + rng.sample(SPANNING, 6)
    loaded = []

    def define(at):
        partitioned(project, f"m{at}", queries[at])
        project.model(f"plain{at}", queries[at])

    for at in range(len(queries)):
        define(at)
    partitioned(project, "chained", "select day, count(*) as n from {{ ref('m0') }} group by day", unique_key=None)
    project.model("total", "select sum(n) from {{ ref('chained') }}", materialized="table")
    for step in range(12):
        action = rng.choice(["load", "load", "correct", "correct", "edit", "view", "unload"])
        if action == "edit":
            queries[at := rng.randrange(len(queries))] = rng.choice(LOCAL + SPANNING)
            define(at)
        elif action == "view":
            project.model("staged", f"select *, v * {step} as w from {T}")
        elif action == "unload" and loaded and (mode == "append" or loaded[-1][0] == "u"):
            assert eltkit.unload(loaded.pop(), project.root, select="t u").ok
        else:
            name = rng.choice(loaded) if action == "correct" and loaded else f"{rng.choice('ttu')}_{step}.csv"
            days = ["", "2026-01-01", "2026-01-02", "2026-01-03", "2026-02-01"]
            ids = rng.sample(range(8), 3) if mode == "upsert" else range(step * 9, step * 9 + rng.randint(1, 4))
            deliver(project, name, *(f"{id},{rng.choice(days)},{rng.randrange(2)},{rng.randrange(99)}" for id in ids))
            loaded += [name] * (name not in loaded)
        if rng.random() < 0.3:
            succeed(project, select="t u")
            continue
        succeed(project, target="pg")
        with duckdb.connect(project.root / "warehouse.duckdb") as engine:
            pairs = [(f"m{at}", f"from plain{at}") for at in range(len(queries))]
            pairs += [
                ("chained", "select day, count(*) from plain0 group by day"),
                ("total", "select sum(n) from (select count(*) as n from plain0 group by day)"),
            ]
            for table, full in pairs:
                stored, fresh = (
                    engine.execute(f"from ({sql}) order by all").fetchall() for sql in (f"from {table}", full)
                )
                assert stored == fresh, (step, table, queries)
    succeed(project, target="pg")
    assert [t for t in eltkit.verify(project.root, target="pg").verified if t.status != "equal"] == []


def test_a_row_that_moves_empties_its_old_partition_and_only_differences_are_sent(project, pg):
    furnish(project, "upsert")
    partitioned(project, "m", LOCAL[0])
    deliver(project, "t_1.csv", "1,2026-01-01,1,5", "2,2026-01-02,1,6", "3,2026-01-03,1,7")
    succeed(project, target="pg")
    deliver(project, "t_2.csv", "1,2026-01-02,1,5", "3,2026-01-03,2,7")
    report = succeed(project, target="pg")
    assert result(report, "m").partitions == 3
    assert [table.rows_sent for table in report.published if table.table == "m"] == [1]
    assert pg("select day::text, v from m order by 1") == [("2026-01-02", 11), ("2026-01-03", 7)]


def test_a_failed_test_leaves_its_partitions_due(project):
    furnish(project, "append")
    partitioned(project, "m", LOCAL[0])
    project.write("controlfiles/m.ctl", "v N range(0,9)")
    deliver(project, "t_1.csv", "1,2026-01-01,1,5")
    succeed(project)
    deliver(project, "t_2.csv", "2,2026-01-02,1,1", "3,2026-01-03,1,50")
    assert not project.run().ok
    deliver(project, "t_3.csv", "4,2026-01-03,1,-45")
    succeed(project)
    assert texts(project, "from m") == ["2026-01-01,5", "2026-01-02,1", "2026-01-03,5"]


def test_a_unique_key_holds_across_partitions(project):
    furnish(project, "append")
    partitioned(project, "m", f"select id, day from {T}", unique_key="id")
    deliver(project, "t_1.csv", "1,2026-01-01,1,5")
    succeed(project)
    deliver(project, "t_2.csv", "1,2026-01-02,1,5")
    assert "duplicate key" in result(project.run(), "m").message


def test_the_change_log_is_let_go_with_the_model(project):
    furnish(project, "append")
    partitioned(project, "m", LOCAL[0])
    succeed(project)
    (project.root / "models/m.sql").unlink()
    deliver(project, "t_1.csv", "1,2026-01-01,1,5")
    succeed(project)
    assert project.rows("from duckdb_tables() where table_name like 'log:%'") == []
