import json
import os
import shutil

import pytest

import eltkit
from tests.build.support import DAYS, result, succeed
from tests.support.workspace import REPOSITORY


@pytest.fixture
def shop(project):
    project.feed(DAYS)
    project.write("seeds/rates.csv", "day,rate\n2026-01-01,2\n")
    project.model(
        "staged", "with x as (select * from {{ ref('t') }}) select day, v as amount from x", materialized="ephemeral"
    )
    project.model(
        "m",
        "select day, sum(amount * rate) as total from {{ ref('staged') }} join {{ ref('rates') }} "
        "using (day) group by day",
        materialized="table",
    )
    return project


@pytest.mark.slow
def test_show_needs_no_build_and_gives_the_model_as_it_is_written_now(shop):
    assert shop.cli("show", "-s", "m").stdout.split() == ["day", "total"]
    assert not (shop.root / "warehouse.duckdb").exists()
    shop.load("t_1.csv", "day,v\n2026-01-01,4\n")
    shop.model("m", "select amount + 1 as n from {{ ref('staged') }}", materialized="table")
    assert shop.cli("show", "m", "--output", "csv").stdout == "n\n5\n"
    assert shop.column("select total from m") == [8]


def test_show_keeps_digits_and_text_as_they_are(shop):
    query = (
        "select 12345678901234567890.12 as d, '=1+1' as t, -1 as n, 'nan'::double as f, [1] as l, "
        "null as z from range(3)"
    )
    shown = shop.cli("show", "--inline", query, "--limit", "1", "--json").stdout
    assert json.loads(shown, parse_float=str) == {
        "columns": list("dtnflz"),
        "show": [{"d": "12345678901234567890.12", "t": "=1+1", "n": -1, "f": "nan", "l": [1], "z": None}],
        "more": True,
    }
    assert (
        shop.cli("show", "--inline", query, "-o", "csv").stdout.splitlines()[1]
        == "12345678901234567890.12,'=1+1,-1,nan,[1],"
    )


@pytest.mark.slow
@pytest.mark.parametrize("sql", ["drop table m", "select 1; drop table m", "select nope"])
def test_show_runs_only_a_query(shop, sql):
    succeed(shop)
    done = shop.cli("show", "--inline", sql)
    assert (done.returncode, "--inline" in done.stderr) == (1, True)
    assert shop.rows("from m") == []


@pytest.mark.slow
def test_lineage_goes_back_to_the_controlfile_and_on_to_every_user(shop):
    (trace,) = eltkit.lineage("m.total", shop.root).columns
    assert [(step.node, step.column) for step in trace.comes_from] == [("rates", "rate"), ("staged", "amount")]
    assert [(step.node, step.column, step.place) for step in trace.comes_from[1].steps] == [
        ("t", "v", "controlfiles/t.ctl:2")
    ]
    assert "-> m.total" in shop.cli("lineage", "t.v").stdout
    assert "m, in a filter, join or grouping" in shop.cli("lineage", "rates.day").stdout
    assert "Did you mean total?" in shop.cli("lineage", "m.totl").stderr


@pytest.mark.slow
def test_compile_writes_sql_that_runs_and_build_is_run(shop):
    assert shop.cli("build").returncode == 0
    shop.cli("compile")
    assert shop.rows((shop.root / "target/compiled/models/m.sql").read_text()) == []
    assert json.loads(shop.cli("ls", "-s", "m", "--output", "json").stdout)["depends_on"] == ["staged", "rates"]


def test_the_example_adds_a_day_to_its_fact_by_recomputing_that_day(project):
    for part in ("models", "controlfiles"):
        shutil.copytree(REPOSITORY / part, project.root / part)
    shutil.copy(REPOSITORY / "rules.csv", project.root)
    for sample in sorted((REPOSITORY / "samples/incoming").iterdir()):
        project.drop(sample.name, sample.read_bytes())
        report = succeed(project)
    assert result(report, "daily_prices").partitions == 1
    joined = "daily_prices join dates using (date_key) join grid_points on scd_id = grid_point_id"
    assert project.rows(f"select count(*), sum(readings) from {joined}") == [(15, 4320)]


def test_the_repositorys_own_tests_folder_adds_nothing_to_the_example():
    assert [found.path for found in eltkit.ls(REPOSITORY) if found.path.startswith("tests")] == []


@pytest.mark.slow
def test_lineage_reaches_through_a_long_chain(project):
    project.feed(DAYS, name="m0")
    for link in range(1, 301):
        project.model(f"m{link}", f"select * from {{{{ ref('m{link - 1}') }}}}")
    (step,) = json.loads(project.cli("lineage", "m300.v", "--json").stdout)["columns"][0]["comes_from"]
    while step["steps"]:
        (step,) = step["steps"]
    assert (step["type"], step["place"]) == ("BIGINT", "controlfiles/m0.ctl:2")


def test_an_ascii_locale_gives_escapes_or_a_clear_error(project):
    project.model("m", "select 'é' as word")
    plain = {"env": os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}}
    assert "\\xe9" in project.cli("show", "m", **plain).stdout
    for words in (["show", "--inline", "select 'é'"], ["run", "--vars", "{a: é}"]):
        assert "PYTHONUTF8=1" in project.cli(*words, **plain).stderr


def test_an_option_of_dbt_that_is_not_needed_says_what_to_do_instead(project):
    done = project.cli("run", "--select", "state:modified", "--state", "prod")
    assert (done.returncode, "--against" in done.stderr) == (2, True)


def test_a_very_long_chain_meets_a_stated_limit(project):
    project.model("m0", "select 1 as v")
    for link in range(1, 303):
        project.model(f"m{link}", f"select v from {{{{ ref('m{link - 1}') }}}}")
    assert eltkit.lineage("m302.v", project.root).warnings == ["The trace stops after 300 steps. Go on from: m2.v"]
    assert eltkit.show(project.root, select="m64").rows == [["1"]]
    with pytest.raises(eltkit.EltkitError, match="below 64 models"):
        eltkit.show(project.root, select="m65")
