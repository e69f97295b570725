"""New columns are added, types widen where nothing is lost, and anything else is refused."""

from datetime import datetime
from decimal import Decimal

import pytest

from tests.support.workspace import statuses

MODES = [{}, {"mode": "upsert", "unique_key": "k"}, {"mode": "scd2", "unique_key": "k", "updated_at": "k"}]


@pytest.mark.parametrize("settings", MODES)
def test_a_new_field_goes_before_file_id_and_a_removed_one_keeps_its_values(project, pg, settings):
    project.feed("k N date\nold Y text\n", **settings)
    project.load("t_1.csv", "k,old\n2026-01-01,a\n", target="pg")
    project.feed("k N date\nnew Y integer\n", **settings)
    project.drop("t_2.csv", "k,new\n2026-01-02,5\n")
    assert project.run(target="pg").published[0].rows_sent == 1
    assert [row[0] for row in project.rows("DESCRIBE t")][:4] == ["k", "old", "new", "file_id"]
    assert pg('SELECT "old", "new" FROM t ORDER BY k') == [("a", None), (None, 5)]


@pytest.mark.parametrize(
    ("old", "first", "new", "second", "values"),
    [
        ("decimal(5,2)", "1.25", "decimal(9,3)", "1234.567", [Decimal("1.25"), Decimal("1234.567")]),
        ("integer", "1", "float", "2.5", [1, 2.5]),
        ("integer", "1", "decimal(9,2)", "2.5", [1, Decimal("2.5")]),
        ("integer", "1", "text", "x", ["1", "x"]),
        ("date", "2026-01-01", "timestamp", "2026-01-01 10:00", [datetime(2026, 1, 1), datetime(2026, 1, 1, 10)]),
    ],
)
def test_a_safe_widening_is_applied_in_the_engine_and_the_target(project, pg, old, first, new, second, values):
    project.feed(f"v N {old}\n")
    project.load("t_1.csv", f"v\n{first}\n", target="pg")
    project.feed(f"v N {new}\n")
    project.load("t_2.csv", f"v\n{second}\n", target="pg")
    assert project.column("SELECT v FROM t ORDER BY file_id") == values
    assert [value for (value,) in pg("SELECT v FROM t ORDER BY file_id")] == values


@pytest.mark.parametrize(
    ("old", "value", "new"),
    [("float", "2.5", "integer"), ("text", "007", "integer"), ("integer", str(2**53 + 1), "float")],
)
def test_a_change_that_could_lose_data_is_refused(project, old, value, new):
    project.feed(f"v N {old}\n")
    project.load("t_1.csv", f"v\n{value}\n")
    project.feed(f"v N {new}\n")
    project.drop("t_2.csv", "v\n1\n")
    report = project.run()
    assert (statuses(report), project.column("SELECT v::VARCHAR FROM t")) == ({"t_2.csv": "waiting"}, [value])
    assert "eltkit reload" in report.errors[0]
    project.rows(f"ALTER TABLE t ALTER v TYPE {'DOUBLE' if new == 'float' else 'BIGINT'}")
    assert statuses(project.run()) == {"t_2.csv": "loaded"}


def test_only_an_accepted_file_adds_a_column(project):
    project.feed()
    for number, content in enumerate(["k\n1\n", "k,junk\n2,a,b\n", "v,k\nx,3\n", "k\n4\n"]):
        project.drop(f"t_{number}.csv", content)
    assert list(statuses(project.run()).values()) == ["loaded", "failed", "loaded", "failed"]
    assert project.rows("FROM t") == [("1", None, 1), ("3", "x", 2)]


def test_a_new_key_must_fit_the_stored_rows(project, pg):
    project.feed()
    project.load("t_1.csv", "k,v\n1,a\n1,b\n", target="pg")
    project.feed(mode="upsert", unique_key="k")
    assert "k=1 is repeated" in project.run().errors[0]
    project.feed(mode="upsert", unique_key="v")
    project.load("t_2.csv", "k,v\n2,b\n", target="pg")
    project.feed(mode="upsert", unique_key="k")
    project.load("t_3.csv", "k,v\n2,a\n", target="pg")
    assert sorted(pg("SELECT k, v FROM t")) == [("1", "a"), ("2", "a")]


def test_a_table_with_rows_does_not_silently_become_a_history(project):
    project.feed()
    project.load("t_1.csv", "k\n1\n")
    project.feed(mode="scd2", unique_key="k")
    assert "another mode" in project.run().errors[0]
    assert project.rows("FROM t") == [("1", 1)]
