"""Locks, format versions, backups, and the ways back from a lost or older engine file."""

import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing

import duckdb
import pytest

import eltkit
from eltkit.engine.lock import run_lock

MODES = [{}, {"mode": "upsert", "unique_key": "k"}, {"mode": "scd2", "unique_key": "k", "updated_at": "day"}]
FILES = {f"t_{day}.csv": f"k,v,day\n1,v{day},2026-01-0{day}\n{day}0,x,2026-01-01\n" for day in (1, 2, 3)}


def same(project, pg):
    return sorted(pg("TABLE t"), key=repr) == sorted(project.rows("FROM t"), key=repr)


def replay_archive(project):
    for path in list((project.root / "data/archive").glob("*.csv")):
        project.drop(path.name, path.read_bytes())


def test_a_second_run_says_who_holds_the_engine_and_waits_its_turn(project):
    project.feed()
    project.drop("t_1.csv", "k\n1\n")
    with run_lock(project.root / "warehouse.duckdb", "verify", print):
        second = subprocess.Popen([sys.executable, "-m", "eltkit", "run"], cwd=project.root, stderr=subprocess.PIPE)
        assert b"locked by eltkit verify (pid" in second.stderr.readline()
        assert project.files("incoming") == ["t_1.csv"]
    second.communicate(timeout=60)
    assert (second.returncode, project.column("SELECT k FROM t")) == (0, ["1"])


@pytest.mark.slow
def test_an_engine_that_another_program_holds_is_named_and_no_file_moves(project):
    project.feed()
    project.drop("t_1.csv", "k\n1\n")
    with duckdb.connect(project.root / "warehouse.duckdb"):
        done = project.cli("run")
    assert (done.returncode, project.files("incoming")) == (1, ["t_1.csv"])
    assert "warehouse.duckdb is locked by" in done.stderr


def test_a_newer_format_is_refused_everywhere(project, pg):
    project.feed()
    project.load("t_1.csv", "k\n1\n", target="pg")
    pg("UPDATE _eltkit_cursors SET format_version = 99")
    assert "format version 99" in project.run(target="pg").published[0].message
    project.drop("t_2.csv", "k\n2\n")
    with closing(sqlite3.connect(project.root / "warehouse.history.sqlite")) as history:
        history.execute("PRAGMA user_version = 98")
    assert "format version 98" in project.run().errors[0]
    (project.root / "warehouse.history.sqlite").unlink()
    project.rows("UPDATE _eltkit.format SET version = 97")
    assert "format version 97" in project.run().errors[0]
    assert project.files("incoming") == ["t_2.csv"]


@pytest.mark.parametrize("settings", MODES)
def test_the_way_back_from_a_lost_engine_file_and_ledger(project, pg, settings):
    project.feed(**settings)
    for name in ("t_2.csv", "t_1.csv") if not settings else ("t_1.csv", "t_2.csv"):
        project.load(name, FILES[name], target="pg")
    before = pg("TABLE t")
    (project.root / "warehouse.duckdb").unlink()
    shutil.rmtree(project.root / "data/archive/.ledger")
    replay_archive(project)
    project.drop("t_3.csv", FILES["t_3.csv"])
    assert "another engine file" in project.run(target="pg").published[0].message
    assert not eltkit.verify(project.root, target="pg", repair=True).ok
    assert pg("TABLE t") == before
    assert project.run(target="pg", adopt=True).ok
    assert same(project, pg)
    assert eltkit.verify(project.root, target="pg").verified[0].foreign == 0


@pytest.mark.parametrize("settings", MODES)
def test_the_way_back_from_a_backup(project, pg, tmp_path, settings):
    project.feed(**settings)
    project.load("t_1.csv", FILES["t_1.csv"], target="pg")
    assert eltkit.backup(tmp_path / "backup", project.root).ok
    project.load("t_2.csv", FILES["t_2.csv"], target="pg")
    before = pg("TABLE t")
    shutil.copytree(tmp_path / "backup", project.root, dirs_exist_ok=True)
    assert project.run(target="pg").ok
    assert sorted(pg("TABLE t")) == sorted(before)
    assert project.load("t_3.csv", FILES["t_3.csv"], target="pg").file_id == 3
    assert same(project, pg)


def test_a_backup_that_is_up_to_date_goes_on_as_the_original_did(project, pg, tmp_path):
    project.feed()
    project.load("t_1.csv", "k\n1\n")
    eltkit.backup(tmp_path / "backup", project.root)
    project.run(target="pg")
    shutil.copytree(tmp_path / "backup", project.root, dirs_exist_ok=True)
    project.load("t_2.csv", "k\n2\n", target="pg")
    assert same(project, pg)


def test_a_table_dropped_in_the_engine_does_not_empty_the_target(project, pg):
    project.feed("k N integer\n")
    project.load("t_1.csv", "k\n1\n", target="pg")
    project.rows("DROP TABLE t")
    assert not project.run(target="pg").ok
    assert pg("SELECT k FROM t") == [(1,)]
    assert project.load("t_1.csv", "k\n1\n", target="pg", adopt=True).status == "loaded"
    assert same(project, pg)


@pytest.mark.parametrize("damage", ["DROP TABLE t", "TRUNCATE t", "restore"])
@pytest.mark.parametrize("settings", MODES)
def test_a_target_that_lost_rows_catches_up_by_itself(project, pg, settings, damage):
    project.feed(**settings)
    project.load("t_1.csv", FILES["t_1.csv"], target="pg")
    pg("CREATE TABLE old_t AS TABLE t; CREATE TABLE old_cursors AS TABLE _eltkit_cursors")
    project.load("t_2.csv", FILES["t_2.csv"], target="pg")
    restore = "TRUNCATE t, _eltkit_cursors; INSERT INTO t TABLE old_t; INSERT INTO _eltkit_cursors TABLE old_cursors"
    pg(restore if damage == "restore" else damage)
    assert project.run(target="pg").ok
    assert same(project, pg)


def test_the_change_log_stays_small_while_a_target_is_away(project, pg):
    project.feed(mode="upsert", unique_key="k")
    for number in range(8):
        rows = "".join(f"{key},{number}\n" for key in range(3000))
        project.load(f"t_{number}.csv", f"k,v\n{rows}", target="local" if number else "pg")
    logged = "SELECT coalesce(sum(estimated_size), 0) FROM duckdb_tables() WHERE table_name LIKE 'log:%'"
    assert 0 < project.column(logged)[0] < 20_000
    assert project.run(target="pg").ok
    assert same(project, pg)
    assert project.column(logged) == [0]
