"""An incremental model whose query gives other types than its table has."""

from datetime import datetime
from decimal import Decimal

from tests.build.support import succeed


def test_columns_that_a_merge_spares_keep_their_finer_values(project):
    config = {"materialized": "incremental", "unique_key": "id", "merge_exclude_columns": ["made", "rate"]}
    project.model("m", "select 1 as id, 1 as v, timestamp '2026-01-01 10:00' as made, 1.2345 as rate", **config)
    succeed(project)
    project.model("m", "select 1 as id, 2 as v, date '2026-02-02' as made, 9.9 as rate", **config)
    succeed(project)
    assert project.rows("FROM m") == [(1, 2, datetime(2026, 1, 1, 10), Decimal("1.2345"))]


def test_delete_and_insert_compares_keys_as_they_are_stored(project):
    config = {"materialized": "incremental", "unique_key": "id", "incremental_strategy": "delete+insert"}
    project.model("m", "select unnest(['01', '1', '1.4']) as id, 1 as v", **config)
    succeed(project)
    project.model("m", "select 1 as id, 2 as v", **config)
    succeed(project)
    assert project.rows("FROM m ORDER BY id") == [("01", 1), ("1", 2), ("1.4", 1)]


def test_models_that_are_built_side_by_side_each_name_a_type_that_cannot_change(project):
    for value in ("1.5", "1"):
        for name in "abc":
            project.model(name, f"select 1 as id, {value} as v", materialized="incremental", unique_key="id")
        report = project.run(threads=2)
    assert ["ALTER TABLE" in model.message for model in report.models] == [True] * 3
