"""Plain table models follow the change, and always equal their full refresh."""

import os
import random
from collections import Counter

import pytest

import eltkit
from tests.build.support import follow_at_any_size, result, succeed, texts
from tests.build.test_partitions import LOCAL, SPANNING, T, U, deliver, furnish
from tests.support.random_queries import random_query

BY_DAY = f"select day, sum(v) as v from {T} group by day"
ADDITIVE = [
    f"select * from {T} where v > 2",
    f"select t.id, u.v from {T} t left join {U} u on t.shop = u.shop",
    f"select id from {T} where shop not in (select shop + 9 from {U})",
    f"select count(*) as n, max(v) as most from {T}",
    f"select day, shop, min(v) as least, count(*) filter (v > 5) as n from {T} group by all",
    f"with t as (select 1 as one) select é.id from /* ü */ {T} é, t",
    f"select x.id from x: {T}",
    f"select unnest([v, v]) as v, t as whole from {T}",
]
HOSTILE = [
    "select id from query_table('t') where id in (select id from " + T + ")",
    f"select main.t.id from {T}",
    f"select first(id) as id, shop from {T} group by shop",
    f"select shop, list(id) as ids from {T} group by shop",
    f"select id, row_number() over (partition by shop) as n from {T}",
    f"select shop, avg(v) as v from {T} group by shop",
    f"select shop, sum(v) // 2 as v from {T} group by shop",
    f"select shop, sum(v / 10)::int as v from {T} group by shop",
    f"select shop, sum(v * 0.1)::int as v from {T} group by shop",
    f"select shop, sum(distinct v) as v, min(v, 2) as least from {T} group by shop",
    f"select sum(v) as v from {T} group by shop",
    f"select max(day) as day, count(*) as n from {T} group by shop, day",
    f"select shop % 2 as odd, count(*) as n from {T} group by shop",
    f"select (v % 2)::double * if(id % 2 = 0, -1, 1) as zero, count(*) as n from {T} where v % 2 = 0 group by id, v",
    f"select lower(if(v % 2 = 0, 'a', 'A') collate nocase) as letter, count(*) as n from {T} group by 1",
    f"select id from {T} union all select 0",
    f"select id from {T} limit 2",
    f"select t.id, u.id as other from {T} t positional join {U} u",
    f"select a.id, b.id as other from {T} a, {T} b",
    f"select u.id, t.v from {U} u asof left join (select day, max(v) as v from {T} group by day) t on u.day >= t.day",
    f"select id, n from {T} t, lateral (select count(*) as n from {T} o where o.v < t.v)",
    f"select id, exists (from {T} o where o.id = t.id + 1) as followed from {T} t",
    f"with recursive r as (select id from {T} union select id - 1 from r where id > 0) from r",
    f"pivot (select shop, day, v from {T}) on shop in (0, 1) using sum(v)",
    f"select day, day, v from {T}",
    f'select id as "#row", v as rowid from {T}',
    f"select day, v from {T} -- a remark",
    f"select day, list_reduce(string_split(day::text, '-'), lambda x, y: y || x) as back from {T} group by day",
    f"select shop, list_reduce([1, 2], lambda x, y: x + y + sum(v)::int) as v from {T} group by shop",
    f"select id, if(v > 5, 1.0, -'nan'::double) as odd from {T}",
]


@pytest.fixture
def eager(monkeypatch):
    follow_at_any_size(monkeypatch)


def table(project, name, sql, **config):
    """A table model, and a view of the same query."""
    project.model(name, sql, materialized="table", **config)
    project.model(f"{name}_in_full", sql)


def unequal(project, names):
    with project.engine() as engine:

        def rows(name):
            return Counter(engine.execute(f"select columns(*)::varchar from {name}").fetchall())

        return [name for name in names if rows(name) != rows(f"{name}_in_full")]


def first_day(project, mode="append", **options):
    furnish(project, mode)
    deliver(project, "t_1.csv", "1,2026-01-01,1,5", "2,2026-01-02,1,6", "3,2026-01-03,0,7")
    deliver(project, "u_1.csv", "1,2026-01-01,1,5")
    return succeed(project, **options)


def test_large_inputs_are_followed_through_a_chain_with_no_config(project, pg):
    project.feed("id N integer\nday N date\nshop N integer\nv N integer\n")
    project.write("seeds/shops.csv", "shop,town\n0,Leeds\n1,York\n")
    table(project, "sales", f"select * from {T} join {{{{ ref('shops') }}}} using (shop)")
    table(project, "daily", "select day, town, id % 9000 as part, avg(v) as v from {{ ref('sales') }} group by all")
    table(project, "ranked", "select *, rank() over (partition by day order by v) as place from {{ ref('daily') }}")
    for day in range(1, 8):
        deliver(project, f"t_{day}.csv", *(f"{n},2026-01-0{day},{n % 2},{n % 97}" for n in range(5000)))
        if day >= 6:
            report = succeed(project, target="pg")
    names = ["sales", "daily", "ranked"]
    assert [(result(report, name).followed, result(report, name).inserted) for name in names] == [(True, 5000)] * 3
    assert {sent.table: sent.rows_sent for sent in report.published if sent.table in names} == dict.fromkeys(
        names, 5000
    )
    assert unequal(project, names) == []
    assert eltkit.verify(project.root, target="pg").ok
    deliver(project, "t_8.csv", "1,2026-01-02,1,50")
    assert "table, 35,000 rows  followed the change  1 partition recomputed" in project.cli("run").stdout
    deliver(project, "t_9.csv", *(f"{n},2026-01-09,{n % 2},1" for n in range(90_000)))
    assert "a rebuild is cheaper" in result(succeed(project), "sales").message


def test_small_inputs_are_rebuilt_and_keep_no_log(project):
    table(project, "m", BY_DAY)
    first_day(project)
    deliver(project, "t_2.csv", "4,2026-01-04,1,5")
    found = result(succeed(project), "m")
    assert (found.followed, found.message) == (False, None)
    assert project.rows("from duckdb_tables() where table_name like 'log:%'") == []


@pytest.mark.slow
@pytest.mark.parametrize("mode", ["append", "upsert"])
def test_any_query_equals_its_full_refresh_and_those_with_a_proof_follow(project, eager, mode):
    queries = {f"m{at}": sql for at, sql in enumerate([*LOCAL, *ADDITIVE, *SPANNING, *HOSTILE])}
    for name, sql in queries.items():
        table(project, name, sql)
    first_day(project, mode)
    deliver(project, "t_2.csv", "4,2026-01-03,1,6", "5,,0,8")
    report = succeed(project)
    provable = [sql for sql in [*LOCAL, *ADDITIVE] if "order by day" not in sql]
    rebuilt = {sql: result(report, name).message for name, sql in queries.items() if not result(report, name).followed}
    assert {sql: cause for sql, cause in rebuilt.items() if sql in provable} == {}
    for name, *rows in (
        ("t_3.csv", "6,2026-01-01,1,2"),
        ("t_2.csv", "4,2026-02-03,0,4"),
        ("u_2.csv", "2,2026-01-02,0,3"),
        ("t_4.csv", "1,2026-01-02,0,9", "7,2026-01-02,0,9"),
    ):
        assert [queries[name] for name in unequal(project, queries)] == []
        deliver(project, name, *rows)
        succeed(project)
    assert [queries[name] for name in unequal(project, queries)] == []


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(int(os.environ.get("ELTKIT_TEST_EVENTS", 400)) // 130))
def test_random_chains_equal_their_full_refresh_here_and_in_the_target(project, pg, eager, seed):
    rng, followed, loaded = random.Random(seed), 0, []
    project.write("rules.csv", "name,controlfile,mode,unique_key,resend\nt,t.ctl,upsert,k,\nu,t.ctl,append,,replace\n")
    project.write("controlfiles/t.ctl", "k N integer\na Y text\nb Y integer\nday Y timestamp\n")
    names = [f"m{at}" for at in range(12)]
    for at, name in enumerate(names):
        tables = [f"{{{{ ref('{other}') }}}}" for other in ["t", "u", *names[:at][-2:]]]
        views = [own.replace("')", "_in_full')") for own in tables[3:] if at % 3 == 1]
        table(project, name, random_query(rng, tables + views))
    for step in range(14):
        if (action := rng.choice(["new", "new", "new", "mended", "unload"])) == "unload" and loaded:
            assert eltkit.unload(loaded.pop(rng.randrange(len(loaded))), project.root).ok
        else:
            name = rng.choice(loaded) if action == "mended" and loaded else f"{rng.choice('tu')}_{step}.csv"
            days = ["", *(f"2026-0{month}-0{day} 00:00:00" for month in (1, 2) for day in (1, 2))]
            rows = (
                f"{k},{rng.choice(['x', 'y', ''])},{rng.randrange(9) or ''},{rng.choice(days)}\n"
                for k in rng.sample(range(9), 2)
            )
            project.drop(name, "k,a,b,day\n" + "".join(rows) + "\n" * step)
            loaded += [name] * (name not in loaded)
        if rng.random() < 0.3:
            succeed(project, select=f"t u +{rng.choice(names)}")
        else:
            followed += sum(model.followed for model in succeed(project, target="pg").models)
            assert unequal(project, names) == [], step
    succeed(project, target="pg")
    assert [own for own in eltkit.verify(project.root, target="pg").verified if own.status != "equal"] == []
    assert followed > 5


@pytest.mark.parametrize(
    ("sql", "cause"),
    [
        (f"from {T} order by v", "it orders its rows"),
        (f"select rowid as position, id from {T}", "it uses rowid"),
        (f"select id, rank() over (order by v) as place from {T}", "no proof of which rows a change in t reaches"),
        (f"select day, first(v) as v from {T} group by day", "first() with no ORDER BY"),
        (f"select day, to_days(v::int) as gap, count(*) as n from {T} group by all", "grouping by an interval"),
        (f"from {T} where day < current_date", "it uses current_date"),
    ],
)
def test_a_whole_rebuild_says_why(project, eager, sql, cause):
    table(project, "m", sql)
    first_day(project)
    deliver(project, "t_2.csv", "4,2026-01-04,1,5")
    found = result(succeed(project), "m")
    assert not found.followed and cause in found.message


def test_a_rebuild_after_an_edit_in_sql_says_why(project, eager):
    table(project, "m", BY_DAY)
    first_day(project)
    project.rows("create table scratch as select 1")
    deliver(project, "t_2.csv", "4,2026-01-04,1,5")
    assert "another program wrote" in result(succeed(project), "m").message
    assert project.cli("run-operation", "--sql", "update t set v = 1 where id = 1").returncode == 0
    assert "an edit in SQL" in result(succeed(project), "m").message


def test_a_changed_seed_recomputes_only_the_rows_that_join_it(project, eager):
    project.write("seeds/shops.csv", "shop,town\n0,Leeds\n1,York\n")
    table(project, "m", f"select id, shop::int as shop, town from {{{{ ref('shops') }}}} join {T} using (shop)")
    table(project, "n", f"select s.shop, town, id from {{{{ ref('shops') }}}} s join {T} t on s.shop = t.shop")
    first_day(project)
    project.write("seeds/shops.csv", "shop,town\n0,Hull\n1,York\n")
    found = result(succeed(project), "n")
    assert (found.followed, found.inserted, found.deleted) == (True, 1, 1)
    assert unequal(project, ["m", "n"]) == []


def test_a_change_that_reaches_no_row_spares_the_models_after_it(project, eager):
    table(project, "m", f"from {T} where v > 5")
    table(project, "n", "select count(*) as n from {{ ref('m') }}")
    first_day(project)
    deliver(project, "t_2.csv", "4,2026-01-04,1,1")
    assert result(succeed(project), "n").status == "unchanged"


def test_an_error_in_a_new_row_fails_the_model_at_its_line(project, eager):
    table(project, "m", f"select id,\n  v::tinyint as v from {T}")
    first_day(project)
    deliver(project, "t_2.csv", "4,2026-01-04,1,500")
    found = result(project.run(), "m")
    assert found.status == "failed" and "models/m.sql:3" in found.message
    assert len(texts(project, "from m")) == 3


def test_a_unique_key_holds_against_the_stored_rows(project, pg, eager):
    table(project, "m", f"select id, v from {T}", unique_key="id")
    first_day(project, target="pg")
    deliver(project, "t_2.csv", "4,2026-01-04,1,1")
    report = succeed(project, target="pg")
    assert result(report, "m").followed and [own.rows_sent for own in report.published if own.table == "m"] == [1]
    deliver(project, "t_3.csv", "1,2026-01-05,1,5")
    succeed(project, target="pg")
    assert pg("select count(*) from m") == [(4,)]
    deliver(project, "t_4.csv", "1,2026-01-06,1,6")
    assert "duplicate key" in result(project.run(), "m").message


def test_a_contract_may_order_the_columns(project, eager):
    project.model("m", f"select max(v) as v, shop from {T} group by shop", materialized="table")
    columns = "[{name: shop, data_type: bigint}, {name: v, data_type: bigint}]"
    project.write(
        "models/m.yml", f"models: [{{name: m, config: {{contract: {{enforced: true}}}}, columns: {columns}}}]"
    )
    first_day(project)
    deliver(project, "t_2.csv", "4,2026-01-04,1,9")
    assert result(succeed(project), "m").followed
    assert texts(project, "from m") == ["0,7", "1,9"]


@pytest.mark.parametrize("edit", ["update t set v = v + 1", "delete from t where id = 1", "update m set v = 0"])
@pytest.mark.parametrize("by", ["program", "operation"])
def test_an_edit_is_never_missed(project, eager, edit, by):
    table(project, "m", BY_DAY)
    first_day(project, "upsert")
    deliver(project, "t_2.csv", "1,2026-01-04,1,9")
    succeed(project)
    assert project.rows(edit) if by == "program" else project.cli("run-operation", "--sql", edit).returncode == 0
    deliver(project, "t_3.csv", "5,2026-01-05,1,9")
    succeed(project)
    assert unequal(project, ["m"]) == []


def test_a_hook_that_edits_rows_after_the_model_has_read_them_is_not_missed(project, eager):
    table(project, "m", BY_DAY)
    project.model("later", "from {{ ref('m') }}", post_hook="update t set v = v + 1 where id = 4")
    first_day(project, "upsert")
    deliver(project, "t_2.csv", "4,2026-01-04,1,9")
    succeed(project)
    succeed(project, select="m")
    assert unequal(project, ["m"]) == []


def test_forgotten_rows_leave_a_followed_model_and_the_file(project, eager):
    project.feed("id N integer\nname N text\n")
    table(project, "m", f"select id, name from {T}")
    table(project, "n", "select name, count(*) as n from {{ ref('m') }} group by name")
    for id, name in enumerate(["Anna", "Zebedee", "Cleo"]):
        project.load(f"t_{id}.csv", f"id,name\n{id},{name}\n")
    assert eltkit.forget("id = 1", project.root, select="t").ok
    assert texts(project, "from n") == ["Anna,1", "Cleo,1"]
    assert b"Zebedee" not in (project.root / "warehouse.duckdb").read_bytes()


def test_logs_are_let_go_with_the_model(project, eager):
    table(project, "m", BY_DAY)
    first_day(project)
    (project.root / "models/m.sql").unlink()
    deliver(project, "t_2.csv", "4,2026-01-04,1,9")
    succeed(project)
    assert project.rows("from duckdb_tables() where table_name like 'log:%'") == []
