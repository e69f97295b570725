"""Rows that another program changes in the engine file."""

import pytest

from tests.build.support import DAYS, outcomes, succeed, texts

TOTALS = "select day, sum(v) as v from {{ ref('t') }} group by day"


@pytest.fixture
def built(project):
    project.feed(DAYS)
    project.drop("t_1.csv", "day,v\n2026-01-01,1\n2026-01-02,2\n")
    project.write("seeds/seed.csv", "n\n1\n")
    project.model("view", TOTALS)
    project.model("whole", "from {{ ref('view') }}", materialized="table")
    project.model("keyed", TOTALS, materialized="table", unique_key="day")
    project.model("parts", TOTALS, materialized="incremental", partition_by="day")
    project.model("upserted", TOTALS, materialized="incremental", unique_key="day")
    project.model("history", TOTALS, materialized="scd2", unique_key="day")
    project.model("added", "select 1 as n", materialized="incremental", mode="append")
    succeed(project)
    return project


def rebuilt(report):
    return {name for name, status in outcomes(report).items() if status == "built"}


def test_models_follow_an_edit_to_a_feeds_rows(built):
    built.rows("update t set v = 7 where v = 2")
    report = succeed(built)
    assert rebuilt(report) == {"view", "whole", "keyed", "parts", "upserted", "history"}
    for rows in ("whole", "keyed", "parts", "upserted", "history where is_current"):
        assert texts(built, f"select v from {rows}") == ["1", "7"]
    assert texts(built, "from added") == ["1"]


def test_an_edit_is_seen_in_partitions_that_the_next_file_does_not_touch(built):
    built.rows("delete from t where v = 2")
    built.drop("t_2.csv", "day,v\n2026-01-03,3\n")
    succeed(built)
    assert texts(built, "select v from parts") == ["1", "3"]


def test_an_edit_to_a_model_is_undone_even_if_other_commands_come_first(built):
    built.rows("update whole set v = 9; update seed set n = 9")
    built.cli("show", "whole")
    assert rebuilt(succeed(built, select="keyed")) == set()
    assert rebuilt(succeed(built)) == {"whole", "seed"}
    assert texts(built, "select v from whole union all from seed") == ["1", "1", "2"]


def test_tests_run_again_only_after_a_write(built):
    built.write("tests/small.sql", "from {{ ref('t') }} where v > 5")
    succeed(built)
    built.rows("from t")
    built.cli("test")
    assert succeed(built).tests == []
    built.rows("update t set v = 7")
    assert [test.status for test in built.run().tests] == ["failed"]
