"""Keys and type 2 history, for feeds and models alike."""

from datetime import datetime

import pytest

import eltkit
from tests.support.workspace import places

DATED = "k N integer\nv Y text\nday N date\n"


def counts(result):
    return result.inserted, result.updated, result.deleted, result.unchanged


def test_a_repeated_key_shows_the_key_and_both_lines(project):
    project.feed(mode="upsert", unique_key="a;b")
    project.drop("t_1.csv", "a,b,v\n1,2,x\n1,3,x\n\n1,2,x\n1,2,y\n")
    for report in (eltkit.validate(project_dir=project.root), project.run()):
        (error,) = report.files[0].errors
        assert (error.line, error.value) == (6, "a=1, b=2")
        assert "line 2" in error.message


def test_a_repeated_key_is_found_on_one_line_of_json(project):
    project.feed(mode="upsert", unique_key="k")
    assert project.load("t.json", '[{"k": 1, "v": "a"}, {"k": 1, "v": "b"}]').status == "failed"


def test_keys_are_compared_as_values_not_as_text(project):
    project.feed(DATED, mode="upsert", unique_key="k")
    assert places(project.load("t_1.csv", "k,v,day\n7,a,2026-01-01\n007,b,2026-01-01\n")) == [(3, "k")]


def test_columns_are_compared_apart(project):
    project.feed(mode="upsert", unique_key="k")
    project.load("t_1.csv", "k,a,b\n1,x,\n2,ab,c\n")
    assert counts(project.load("t_2.csv", "k,a,b\n1,,x\n2,a,bc\n")) == (0, 2, 0, 0)


def test_an_updated_at_without_a_controlfile_is_never_sorted_as_text(project):
    project.feed(mode="upsert", unique_key="k", updated_at="seen")
    project.load("t_1.csv", "k,v,seen\n1,new,10\n1,old,9\n2,new,2026-01-01T10:00Z\n2,old,2026-01-01 12:00:00+05:00\n")
    assert project.column("SELECT v FROM t") == ["new", "new"]
    assert places(project.load("t_2.csv", "k,v,seen\n1,x,01/02/2026\n")) == [(2, "seen")]


def test_a_version_keeps_its_id_when_a_late_row_moves_its_start(project, pg):
    project.feed(DATED, mode="scd2", unique_key="k", updated_at="day")
    project.load("t_1.csv", "k,v,day\n1,a,2026-01-02\n1,b,2026-01-05\n", target="pg")
    project.load("t_2.csv", "k,v,day\n1,b,2026-01-04\n", target="pg")
    assert pg("SELECT scd_id, v, extract(day FROM valid_from)::int FROM t ORDER BY 1") == [(1, "a", 2), (2, "b", 4)]


def test_a_correction_can_merge_versions_and_the_target_loses_them_too(project, pg):
    project.feed(DATED, mode="scd2", unique_key="k", updated_at="day")
    result = project.load("t_1.csv", "k,v,day\n1,a,2026-01-01\n1,typo,2026-01-02\n1,a,2026-01-03\n", target="pg")
    assert counts(result) == (1, 2, 0, 0)
    assert counts(project.load("t_2.csv", "k,v,day\n1,a,2026-01-02\n1,a,2026-01-04\n", target="pg")) == (0, 1, 0, 1)
    assert pg("SELECT scd_id, v, is_current FROM t") == [(1, "a", True)]
    project.load("t_3.csv", "k,v,day\n1,b,2026-01-09\n")
    assert project.column("SELECT max(scd_id) FROM t") == [4]


def test_history_columns_and_the_open_end_can_be_set(project):
    names = "valid_from=since;valid_to=until;is_current=latest;scd_id=sk"
    project.feed(DATED, mode="scd2", unique_key="k", updated_at="day", scd_columns=names, open_end="9999-12-31")
    project.load("t_1.csv", "k,v,day\n1,a,2026-01-01\n1,b,2026-01-02\n")
    assert project.rows("SELECT sk, since, until, latest FROM t ORDER BY 1") == [
        (1, datetime(2026, 1, 1), datetime(2026, 1, 2), False),
        (2, datetime(2026, 1, 2), datetime(9999, 12, 31), True),
    ]


@pytest.mark.parametrize("settings", [{"mode": "replace"}, {"mode": "scd2", "unique_key": "k", "hard_deletes": "Y"}])
def test_an_empty_file_takes_rows_away_only_with_allow_empty(project, settings):
    project.feed(**settings)
    project.load("t_1.csv", "k\n1\n")
    assert "allow_empty" in project.load("t_2.csv", "k\n").errors[0].message
    project.feed(**settings, allow_empty="Y")
    assert counts(project.load("t_2.json", "[]")) == (0, 0, 1, 0)


@pytest.mark.parametrize(
    ("settings", "advice"),
    [
        ({"mode": "upsert"}, "needs unique_key"),
        ({"unique_key": "k"}, "does nothing in append mode"),
        ({"mode": "upsert", "unique_key": "kk"}, "Did you mean k?"),
        ({"mode": "replace", "max_errors": "1"}, "count as deleted"),
        ({"mode": "scd2", "unique_key": "k", "scd_columns": "valid_from=day"}, "there is one already"),
    ],
)
def test_settings_that_cannot_work_are_refused_at_their_line(project, settings, advice):
    project.feed(DATED, **settings)
    with pytest.raises(eltkit.ProjectError) as raised:
        project.run()
    assert str(raised.value).startswith("rules.csv:2:")
    assert advice in str(raised.value)


@pytest.mark.parametrize(
    ("config", "expected", "rows"),
    [
        ({"materialized": "table", "unique_key": "k"}, (1, 1, 1, 1), [(1, "a"), (2, "x"), (4, "d")]),
        ({"materialized": "incremental", "unique_key": "k"}, (1, 1, 0, 1), [(1, "a"), (2, "x"), (3, "c"), (4, "d")]),
        (
            {"materialized": "incremental", "unique_key": "k", "mode": "insert_new"},
            (1, 0, 0, 2),
            [(1, "a"), (2, "b"), (3, "c"), (4, "d")],
        ),
        (
            {"materialized": "incremental"},
            (3, 0, 0, 0),
            [(1, "a"), (1, "a"), (2, "b"), (2, "x"), (3, "c"), (4, "d")],
        ),
        (
            {"materialized": "scd2", "unique_key": "k", "hard_deletes": "invalidate"},
            (1, 1, 1, 1),
            [(1, "a"), (2, "b"), (2, "x"), (3, "c"), (4, "d")],
        ),
    ],
)
def test_models_use_the_same_strategies_and_send_only_the_change(project, pg, config, expected, rows):
    project.model("m", "from (values (1, 'a'), (2, 'b'), (3, 'c')) v(k, v)", **config)
    project.run(target="pg")
    project.model("m", "from (values (1, 'a'), (2, 'x'), (4, 'd')) v(k, v)", **config)
    report = project.run(target="pg")
    assert counts(report.models[0]) == expected
    assert report.published[0].rows_sent == (4 if config["materialized"] == "scd2" else sum(expected[:2]))
    assert sorted(pg("SELECT k, v FROM m")) == rows


@pytest.mark.parametrize(("rows", "shown"), [("(1, 'a'), (1, 'b')", "k=1, v=b"), ("(null, 'c')", "k=NULL, v=c")])
def test_a_model_with_a_bad_key_fails_on_its_first_build(project, rows, shown):
    project.model("m", f"from (values {rows}) v(k, v)", materialized="incremental", unique_key="k")
    (model,) = project.run().models
    assert model.status == "failed"
    assert shown in model.message
    assert project.rows("FROM duckdb_tables() WHERE table_name = 'm'") == []


def test_a_model_cannot_discard_its_history(project):
    project.model("m", "select 1 as k", materialized="scd2", unique_key="k")
    project.run()
    project.model("m", "select 2 as k", materialized="table")
    assert not project.run(full_refresh=True).ok
    assert project.rows("SELECT k, is_current FROM m") == [(1, True)]


def test_no_version_starts_at_or_after_the_open_end(project):
    history = {"unique_key": "k", "updated_at": "day", "open_end": "2999-01-01"}
    project.feed(DATED, mode="scd2", **history)
    project.model("m", "select 1 as k, date '9999-12-31' as day", materialized="scd2", **history)
    project.drop("t_1.csv", "k,v,day\n1,a,9999-12-31\n")
    report = project.run()
    assert (places(report.files[0]), report.models[0].status) == ([(2, "day")], "failed")
