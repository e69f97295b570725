"""A model is rebuilt, and its change is sent on, whenever its result would differ in any way."""

from datetime import datetime

import pytest

from eltkit.errors import ProjectError

PAIRS = [
    ("INTERVAL '30 days'", "INTERVAL '1 month'"),
    ("'bo' COLLATE NOCASE", "'Bo' COLLATE NOCASE"),
    ("0.0::DOUBLE", "'-0.0'::DOUBLE"),
    ("[INTERVAL '24 hours']", "[INTERVAL '1 day']"),
]
CONFIGS = [
    {"materialized": "table"},
    {"materialized": "table", "unique_key": "k"},
    {"materialized": "incremental", "unique_key": "k"},
    {"materialized": "incremental", "unique_key": "k", "incremental_strategy": "delete+insert"},
    {"materialized": "incremental", "partition_by": "k"},
    {"materialized": "scd2", "unique_key": "k"},
]


@pytest.mark.parametrize("config", CONFIGS, ids=range(len(CONFIGS)))
def test_a_value_that_only_compares_equal_is_a_change(project, pg, config):
    for changed in range(len(PAIRS) + 1):
        values = ", ".join(f"{pair[at < changed]} AS v{at}" for at, pair in enumerate(PAIRS))
        project.model("m", f"SELECT 1 AS k, {values}", **config)
        assert project.run(target="pg").published[0].rows_sent > 0
    assert project.rows("SELECT v0::TEXT, v1, v2::TEXT, v3::TEXT FROM m")[-1] == ("1 month", "Bo", "-0.0", "[1 day]")


def test_a_key_that_is_spelt_in_another_case_is_a_change(project, pg):
    for key in ("bo", "Bo"):
        project.model("m", f"SELECT '{key}' COLLATE NOCASE AS k", materialized="table", unique_key="k")
        project.run(target="pg")
        assert project.rows("FROM m") == pg("TABLE m") == [(key,)]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("hook", "sql", "values"),
    [
        ("/* first */ SET integer_division = {{ var('v') }}", "SELECT 7 / 2", {"false": 3.5, "true": 3}),
        ("{{ zone() }}", "SELECT hour(to_timestamp(0))", {"UTC": 0, "Asia/Tokyo": 9}),
        ("CREATE OR REPLACE TYPE cash AS DECIMAL(9,{{ var('v') }})", "SELECT 1.25::cash::TEXT", {1: "1.3", 2: "1.25"}),
        (
            "CREATE OR REPLACE TYPE e AS ENUM ('{{ var('v') }}')",
            "SELECT enum_first(NULL::e)::TEXT",
            {"a": "a", "b": "b"},
        ),
    ],
)
def test_what_a_start_hook_sets_is_part_of_every_model(project, hook, sql, values):
    project.write("macros/zone.sql", "{% macro zone() %}SET TimeZone = '{{ var('v') }}'{% endmacro %}")
    project.write("dbt_project.yml", f'name: p\non-run-start: ["{hook}"]\n')
    project.model("m", f"{sql} AS v", materialized="table")
    for given, expected in values.items():
        assert [project.run(vars={"v": given}).models[0].status for _ in range(2)] == ["built", "unchanged"]
        assert project.rows("FROM m") == [(expected,)]


def test_a_dbt_project_needs_a_duckdb_output_or_a_dialect(project, pg):
    del project.outputs["local"]
    project.output("pg", pg.output())
    project.write("dbt_project.yml", "name: p\n")
    project.model("m", "SELECT 7 / 2 AS half", materialized="table")
    with pytest.raises(ProjectError, match=r"no duckdb output.*\+dialect: postgres"):
        project.run(dry_run=True)
    project.write("dbt_project.yml", "name: p\nmodels: {+dialect: postgres}\n")
    assert project.run(target="pg").ok
    assert pg("TABLE m") == [(3,)]


def test_partition_by_takes_over_a_table_only_if_no_row_is_lost(project):
    project.rows("CREATE TABLE m AS SELECT * FROM (VALUES (1, 'old'), (2, 'new')) t(day, v)")
    project.model("m", "SELECT 2 AS day, 'new' AS v", materialized="incremental", partition_by="day")
    assert "1 row that its query does not give" in project.run().models[0].message
    assert len(project.rows("FROM m")) == 2
    assert project.run(full_refresh=True).ok
    assert project.rows("FROM m") == [(2, "new")]


def test_a_snapshot_never_ends_before_it_starts(project):
    config = "{{ config(unique_key='k', strategy='check', check_cols='all', hard_deletes='invalidate') }}"
    body = f"{{% snapshot s %}}{config} SELECT 1 AS k, {{{{ var('v') }}}} AS v WHERE v < 3{{% endsnapshot %}}"
    project.write("snapshots/s.sql", body)
    project.run(vars={"v": 1})
    project.rows("UPDATE s SET dbt_valid_from = '2999-01-01'")
    for value in (2, 3):
        assert project.run(vars={"v": value}).ok
    times = [time for row in project.rows("SELECT dbt_valid_from, dbt_valid_to FROM s ORDER BY v") for time in row]
    assert times == [datetime(2999, 1, 1, 0, 0, 0, step) for step in (0, 1, 1, 2)]
