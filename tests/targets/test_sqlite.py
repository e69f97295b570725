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
        ("decimal(1,1)", "decimal(9,3)", "-0.5", "-0.500"),
        ("timestamptz", "text", "2026-01-02 03:04:05+00", "2026-01-02 03:04:05+00"),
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


def upsert(project, key, value):
    project.model("m", f"select {key} as k, '{value}' as v", materialized="incremental", unique_key="k")
    return project.run(target="out").published[0]


def test_a_key_that_becomes_text_is_followed_and_keeps_its_index(project, lite):
    upsert(project, "5", "old")
    assert upsert(project, "'abc'", "new").status == "published"
    assert sorted(lite("SELECT k, v FROM m")) == [("5", "old"), ("abc", "new")]
    assert lite("SELECT \"unique\" FROM pragma_index_list('m')") == [(1,)]


def test_the_offered_sql_changes_a_column_that_is_in_indexes(project, lite):
    upsert(project, "5", "old")
    lite("CREATE INDEX theirs ON m (v, K)")
    for statement in upsert(project, "'abc'", "new").message.partition("run in the target: ")[2].split(";")[:-1]:
        lite(statement)
    assert project.run(target="out").ok
    assert sorted(lite("SELECT k, v FROM m")) == [("5", "old"), ("abc", "new")]
    assert len(lite("SELECT name FROM pragma_index_list('m')")) == 2


@pytest.mark.parametrize("their_index", [False, True])
@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("5::ubigint", "5::decimal(38,2)"),
        ("5::hugeint", "5::double"),
        ("'infinity'::date", "'infinity'::timestamp"),
    ],
)
def test_a_key_with_a_wider_type_still_finds_its_row(project, lite, old, new, their_index):
    upsert(project, old, "old")
    if their_index:
        lite("CREATE INDEX theirs ON m (k)")
    assert upsert(project, new, "new").status == "published"
    assert lite("SELECT v FROM m") == [("new",)]
    assert eltkit.verify(project.root, target="out").ok


def test_rows_that_a_wider_key_had_doubled_become_one(project, lite):
    upsert(project, "5::ubigint", "old")
    lite("INSERT INTO m VALUES ('5.00', 'doubled')")
    assert upsert(project, "6::decimal(38,2)", "new").status == "published"
    assert sorted(lite("SELECT k, v FROM m")) == [("5.00", "old"), ("6.00", "new")]


def test_a_respelt_key_never_costs_the_tables_own_columns(project, lite):
    upsert(project, "5::ubigint", "old")
    lite("ALTER TABLE m ADD COLUMN note TEXT")
    lite("UPDATE m SET note = 'mine'")
    lite("CREATE INDEX theirs ON m (k)")
    assert "spelt differently" in upsert(project, "5::decimal(38,2)", "new").message
    lite("DROP INDEX theirs")
    assert project.run(target="out").ok
    assert lite("SELECT k, v, note FROM m") == [("5.00", "new", "mine")]
