"""What is particular to SQLite. The rest is in test_every_target.py."""

import sqlite3
from contextlib import closing

import pytest

import eltkit


@pytest.fixture
def lite(project):
    project.output("out", {"type": "sqlite", "path": "out.db"})

    def rows(sql):
        with closing(sqlite3.connect(project.root / "out.db", isolation_level=None)) as database:
            return database.execute(sql).fetchall()

    return rows


def test_decimals_and_times_are_exact_text_that_sqlite_can_read(project, lite):
    values = "0.1234567890123456789012 as d, timestamptz '2026-01-02 03:04:05+13' as t, '007' as s"
    project.model("m", f"select {values}", materialized="table")
    assert project.run(target="out").ok
    assert lite("SELECT d, datetime(t), s FROM m") == [("0.1234567890123456789012", "2026-01-01 14:04:05", "007")]


def test_nan_is_refused_since_it_would_become_null(project, lite):
    project.model("m", "select 'nan'::double as x", materialized="table")
    assert "can't hold 'nan'" in project.run(target="out").published[0].message


@pytest.mark.parametrize(
    ("old", "new", "value", "stored"),
    [
        ("integer", "decimal(25,2)", "5", "5.00"),
        ("decimal(5,1)", "decimal(9,3)", "5.5", "5.500"),
        ("date", "timestamp", "2026-01-02", "2026-01-02 00:00:00"),
        ("integer", "text", "5", "5"),
    ],
)
def test_rows_from_before_a_wider_type_are_spelt_like_later_ones(project, lite, old, new, value, stored):
    for number, rule in enumerate((old, new)):
        project.feed(f"id N integer\nv N {rule}\n", schema="shop")
        project.load(f"t_{number}.csv", f"id,v\n{number},{value}\n", target="out")
    assert lite('SELECT v FROM "shop.t"') == [(stored,)] * 2
    assert eltkit.verify(project.root, target="out").ok


def test_an_adopted_table_gains_no_index(project, lite):
    lite("CREATE TABLE t (id INTEGER, note TEXT)")
    lite("INSERT INTO t VALUES (1, 'old')")
    project.feed("id N integer\nv N text\n", mode="upsert", unique_key="id")
    project.load("t.csv", "id,v\n1,a\n2,b\n", target="out", adopt=True)
    assert lite("SELECT id, note, v FROM t") == [(1, "old", "a"), (2, None, "b")]
    assert lite("SELECT name FROM pragma_index_list('t')") == []


def test_a_row_that_sqlite_is_told_to_ignore_refuses_the_table(project, lite):
    lite("CREATE TABLE t (id INTEGER, v TEXT UNIQUE ON CONFLICT IGNORE)")
    project.feed("id N integer\nv Y text\n")
    project.drop("t_1.csv", "id,v\n1,a\n2,a\n")
    assert "missing: id=2" in project.run(target="out").published[0].message
    assert lite("SELECT * FROM t") == []


def test_a_change_of_type_that_an_index_stops_leaves_no_spare_column(project, lite):
    project.feed("v N decimal(4,1)\n")
    project.load("t_1.csv", "v\n1.5\n", target="out")
    lite("CREATE INDEX theirs ON t (v)")
    project.feed("v N decimal(9,2)\n")
    project.load("t_2.csv", "v\n2.5\n", target="out")
    assert lite("SELECT * FROM t") == [("1.5", 1), ("2.5", 2)]


@pytest.mark.parametrize(("column", "stray"), [("v", "'1.54'"), ("w", "'not a date'")])
def test_verify_sees_a_stray_value_that_a_cast_would_hide(project, lite, column, stray):
    project.feed("v N decimal(4,1)\nw Y date\n")
    project.load("t_1.csv", "v,w\n1.5,\n", target="out")
    lite(f"UPDATE t SET {column} = {stray}")
    assert eltkit.verify(project.root, target="out").verified[0].status == "different"
