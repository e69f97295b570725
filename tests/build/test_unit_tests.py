import pytest
import yaml

import eltkit
from tests.build.support import DAYS, outcomes, succeed, verdicts


def declare(project, given, expect, **more):
    test = {"name": "u", "model": "m", "given": given, "expect": expect, **more}
    project.write("models/u.yml", yaml.safe_dump({"unit_tests": [test]}))


@pytest.fixture
def summing(project):
    project.feed(DAYS)
    project.model("staged", "select *, [v] as vs from {{ ref('t') }}")
    project.model("m", "select sum(v) as v, count(day) as days from {{ ref('staged') }}", materialized="table")
    return project


@pytest.mark.parametrize(
    "rows",
    [
        {"rows": [{"v": 1, "vs": [1, 2]}, {"V": 2}]},
        {"format": "csv", "rows": "v,day\n1,\n2,\n"},
        {"format": "csv", "fixture": "two"},
        {"format": "sql", "rows": "select 3 as v, null as day"},
    ],
)
def test_inputs_take_their_real_types_with_no_data_and_no_engine(summing, rows):
    summing.write("tests/fixtures/two.csv", "v\n1\n2\n")
    declare(summing, [{"input": "ref('staged')", **rows}], {"rows": [{"v": 3, "days": 0}]})
    assert verdicts(eltkit.test(summing.root)) == {"u": "passed"}
    assert not (summing.root / "warehouse.duckdb").exists()


@pytest.mark.parametrize(
    ("given", "expected", "said"),
    [
        ([{"v": 1}], [{"v": 2}], "a difference of 2 rows"),
        ([{"v": 1}], [], "a difference of 1 row"),
        ([{"v": 1}], [{"v": 1}, {"v": 1}], "a difference of 1 row"),
        ([{"v": 1}], [{"v": 1.4}], '"1.4" does not fit'),
        ([{"v": "x"}], [{"v": None}], '"x" does not fit'),
        ([{"dya": "2026-01-01"}], [{"v": None}], "Did you mean day?"),
        (None, [{"v": None}], "list that under given"),
    ],
)
def test_a_unit_test_fails_and_says_why(summing, given, expected, said):
    declare(summing, [{"input": "ref('staged')", "rows": given}] if given else [], {"rows": expected})
    (test,) = eltkit.test(summing.root).tests
    assert test.status == "failed" and said in test.message


def test_a_failing_unit_test_stops_the_build_and_a_passing_one_runs_again_only_after_an_edit(summing):
    declare(summing, [{"input": "ref('staged')", "rows": []}], {"rows": [{"days": 1}]})
    assert outcomes(summing.run())["m"] == "failed"
    assert summing.rows("from duckdb_tables() where table_name = 'm'") == []
    declare(summing, [{"input": "ref('staged')", "rows": []}], {"rows": [{"days": 0}]})
    assert [len(succeed(summing).tests) for _ in range(2)] == [1, 0]


def test_overrides_reach_vars_macros_and_the_incremental_branch(project):
    project.feed()
    project.write("macros/stamp.sql", "{% macro stamp() %}now(){% endmacro %}")
    sql = (
        "select n * {{ var('k', 1) }} as n, {{ stamp() }} as s from {{ ref('t') }} {% if "
        "is_incremental() %}where n > (select max(n) from {{ this }}){% endif %}"
    )
    project.model("m", sql, materialized="incremental")
    given = [{"input": "ref('t')", "rows": [{"n": 1}, {"n": 3}]}, {"input": "this", "rows": [{"n": 2}]}]
    overrides = {"macros": {"is_incremental": True, "stamp": "'then'"}, "vars": {"k": 10}}
    declare(project, given, {"rows": [{"n": 30, "s": "then"}]}, overrides=overrides)
    assert [(test.status, test.message) for test in eltkit.test(project.root).tests] == [("passed", None)]
