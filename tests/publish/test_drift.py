"""Ways in which a target could come to differ from the engine while every run succeeds."""

import sqlite3
from contextlib import closing

import pytest

import eltkit
from tests.support.operations import killed_at


def equal(project, target="pg"):
    return eltkit.verify(project.root, target=target).ok


@pytest.mark.parametrize("settings", [{}, {"mode": "upsert", "unique_key": "k"}, {"mode": "scd2", "unique_key": "k"}])
@pytest.mark.parametrize("edit", ["UPDATE {} SET v = 'edited' WHERE k = '1'", "DELETE FROM {} WHERE k = '1'"])
def test_a_hand_edit_reaches_the_target_and_costs_no_other_table_a_row(project, pg, settings, edit):
    project.feed(**settings)
    project.model(
        "kept", "SELECT '1' AS k, 'a' AS v {{ 'WHERE false' if is_incremental() }}", materialized="incremental"
    )
    project.load("t_1.csv", "k,v\n1,a\n2,b\n", target="pg")
    project.load("t_2.csv", "k,v\n2,c\n3,d\n", target="pg")
    for table in ("t", "kept"):
        project.rows(edit.format(table))
        report = project.run(target="pg")
        assert [own.table for own in report.published if own.status == "published"] == [table]
        assert equal(project)


def test_checksums_follow_every_kind_of_load(project, pg):
    project.feed("k N integer\n", max_errors=1, resend="replace")
    for name, text in (("t_1.csv", "k\n1\n"), ("t_2.csv", "k\n2\nx\n"), ("t_1.csv", "k\n3\n"), ("t_3.csv", "k\n4\n")):
        project.load(name, text, target="pg")
    project.write("data/fail/t_2.rejects.csv", "k\n5\n")
    eltkit.retry((), project.root, target="pg")
    eltkit.unload("t_3.csv", project.root, target="pg")
    project.rows("CREATE TABLE scratch AS SELECT 1")
    report = project.run(target="pg")
    assert (report.notes, report.published[0].status) == ([], "unchanged")


@pytest.mark.parametrize("emptying", ["TRUNCATE t", "DELETE FROM t"])
def test_a_table_that_is_restored_from_an_older_dump_catches_up(project, pg, emptying):
    project.feed(mode="upsert", unique_key="k")
    project.load("t_1.csv", "k,v\n1,a\n2,b\n", target="pg")
    pg("CREATE TABLE dump AS TABLE t")
    project.load("t_2.csv", "k,v\n2,c\n", target="pg")
    pg(f"{emptying}; INSERT INTO t TABLE dump")
    assert project.run(target="pg").published[0].rows_sent == 1
    pg("VACUUM FREEZE t")
    assert project.run(target="pg").published[0].status == "unchanged"
    assert equal(project)


def test_a_restored_sqlite_table_catches_up(project):
    project.feed()
    project.output("lite", {"type": "sqlite", "path": "copy.db"})
    for number in (1, 2):
        project.load(f"t_{number}.csv", f"k\n{number}\n", target="lite")
    with closing(sqlite3.connect(project.root / "copy.db", isolation_level=None)) as database:
        database.execute("DELETE FROM t WHERE file_id = 2")
    project.run(target="lite")
    assert equal(project, "lite")


@pytest.mark.parametrize("adopted", [False, True])
def test_a_column_that_leaves_a_model_is_emptied_in_its_own_rows(project, pg, adopted):
    if adopted:
        pg("CREATE TABLE m (k integer, tax_id text); INSERT INTO m VALUES (2, 'theirs')")
    settings = {"materialized": "incremental", "unique_key": "k", "on_schema_change": "sync_all_columns"}
    project.model("m", "SELECT 1 AS k, 'secret' AS tax_id", **settings)
    project.run(target="pg", adopt=True)
    project.model("m", "SELECT 1 AS k", **settings)
    assert project.run(target="pg").ok
    assert pg("SELECT * FROM m ORDER BY k") == [(1, None), (2, "theirs")][: 1 + adopted]


@pytest.mark.parametrize(
    ("type", "value", "taken"),
    [
        ("d2", "1.26", False),
        ("d2", "1.2", True),
        ("d1[]", "{1.26}", False),
        ("list", "{1.26}", False),
        ("pair", "(1.26,a)", False),
        ("pair[]", '{"(1.26,a)"}', False),
        ("span", "[1.26,2]", False),
        ("plain", "(1.26,a)", True),
    ],
)
def test_a_limit_inside_a_type_rounds_nothing(project, pg, type, value, taken):
    pg(
        "CREATE DOMAIN d1 AS numeric(5,1); CREATE DOMAIN d2 AS d1; CREATE DOMAIN list AS d2[]; "
        "CREATE TYPE pair AS (a d2, b text); CREATE TYPE plain AS (a numeric, b text); "
        f"CREATE TYPE span AS RANGE (subtype = d1); CREATE TABLE t (v {type}, file_id bigint)"
    )
    project.feed(delimiter="pipe", quote="none")
    project.drop("t_1.csv", f"v\n{value}\n")
    assert project.run(target="pg").ok == taken
    assert pg("SELECT v::text FROM t") == [(value,)] * taken


def test_a_file_that_was_committed_but_not_archived_stays_unloaded(project):
    project.feed()
    project.drop("t_1.csv", "k\n1\n")
    killed_at(project, "eltkit.inboxes.folders:archive", "run")
    eltkit.unload("t_1.csv", project.root)
    project.run()
    assert (project.rows("FROM t"), project.files("archive")) == ([], ["t_1.csv"])
