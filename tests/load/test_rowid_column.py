"""A user's column named rowid hides DuckDB's own, and is data like any other."""

import pytest

FIRST, SECOND = "k,RowID,v\n1,5,a\n2,5,a\n3,,a\n3,,a\n4,0,a\n", "k,RowID,v\n1,5,b\n1,5,b\n2,5,a\n3,,b\n4,0,a\n"
LATEST = [("1", "5", "b"), ("2", "5", "a"), ("3", None, "b"), ("4", "0", "a")]


@pytest.mark.parametrize("mode", ["upsert", "replace", "scd2"])
def test_a_feed_changes_only_the_rows_with_the_changed_keys(project, pg, mode):
    project.feed(mode=mode, unique_key="k")
    assert project.load("t_1.csv", FIRST, target="pg").inserted == 4
    assert project.load("t_2.csv", SECOND, target="pg").updated == 2
    query = f"SELECT k, rowid, v FROM t WHERE {'is_current' if mode == 'scd2' else 'true'} ORDER BY k"
    assert project.rows(query) == pg(query) == LATEST


@pytest.mark.slow
@pytest.mark.parametrize(
    ("config", "current"),
    [
        ({"materialized": "table", "unique_key": "k"}, "true"),
        ({"materialized": "incremental", "unique_key": "k", "incremental_strategy": "delete+insert"}, "true"),
        ({"materialized": "incremental", "partition_by": "k"}, "true"),
        ({"materialized": "scd2", "unique_key": "k", "updated_at": "day"}, "is_current"),
        ({"materialized": "snapshot", "unique_key": "k", "strategy": "check"}, "dbt_valid_to IS NULL"),
    ],
)
def test_a_model_changes_only_the_rows_with_the_changed_keys(project, config, current):
    project.feed(mode="upsert", unique_key="k")
    sql = "SELECT k, rowid AS RowID, v, DATE '2026-01-01' + file_id::INT AS day FROM {{ ref('t') }}"
    if config["materialized"] == "snapshot":
        settings = "{{ config(unique_key='k', strategy='check', check_cols=['v']) }}"
        project.write("snapshots/m.sql", "{% snapshot m %}" + settings + sql + "{% endsnapshot %}")
    else:
        project.model("m", sql, **config)
    for name, content in (("t_1.csv", FIRST), ("t_2.csv", SECOND)):
        project.drop(name, content)
        assert [(model.status, model.message) for model in project.run().models] == [("built", None)]
    assert project.rows(f"SELECT k, rowid, v FROM m WHERE {current} ORDER BY k") == LATEST


@pytest.mark.parametrize("settings", [{}, {"updated_at": "day"}])
def test_it_can_be_the_key(project, settings):
    project.feed(mode="scd2", unique_key="rowid", hard_deletes="invalidate", **settings)
    project.load("t_1.csv", "rowid,v,day\n7,a,2026-01-01\n1,a,2026-01-01\n0,a,2026-01-01\n")
    project.load("t_2.csv", "rowid,v,day\n7,b,2026-01-02\n0,a,2026-01-01\n")
    assert project.rows("SELECT rowid, v FROM t WHERE is_current ORDER BY ALL") == [("0", "a"), ("7", "b")]
