"""Whenever a run is killed or its connection cut, the next one ends where an undisturbed run would."""

import shutil
import subprocess
import sys
from itertools import count

import pytest

from tests.support.crashing import crashing_runs
from tests.support.operations import killed_at
from tests.support.proxy import proxy_to
from tests.support.workspace import Workspace

pytestmark = pytest.mark.slow

CONTROLFILE = "k N integer\nv Y text\nday N date\n"
MODES = {
    "append": {"resend": "replace", "max_errors": 1, "compress": "Y"},
    "replace": {"mode": "replace"},
    "keyed replace": {"mode": "replace", "unique_key": "k"},
    "upsert": {"mode": "upsert", "unique_key": "k"},
    "insert_new": {"mode": "insert_new", "unique_key": "k"},
    "scd2": {"mode": "scd2", "unique_key": "k", "hard_deletes": "invalidate"},
    "dated scd2": {"mode": "scd2", "unique_key": "k", "updated_at": "day"},
}
FIRST = "k,v,day\n1,a,2026-01-01\n2,b,2026-01-01\n"
WAITING = {
    "t_1.csv": "k,v,day\n1,c,2026-01-03\n3,d,2026-01-03\n",
    "t_2.csv": "k,v,day\nx,bad,2026-01-01\n4,e,2026-01-01\n",
    "t_3.csv": "k,v,day\n1,a,2026-01-02\n2,b,2026-01-04\n",
    "t_3.csv.gz": "k,v,day\n1,f,2026-01-05\n",
}


def prepare(project, mode, target):
    project.feed(CONTROLFILE, **MODES[mode])
    project.output("pg", target)
    project.load("t_1.csv", FIRST, target="pg")
    for name, text in WAITING.items():
        project.drop(name, text)


def outcome(project, database, mode):
    # Without updated_at, a history's times are those of the load, so only their order can be the same.
    times = "dense_rank() OVER (ORDER BY valid_from), valid_to IS NULL" if mode == "scd2" else "valid_from, valid_to"
    query = "SELECT k, v, day, file_id" + (f", scd_id, is_current, {times}" if "scd2" in mode else "") + " FROM t"
    assert sorted(project.rows("FROM t"), key=repr) == sorted(database("SELECT * FROM t"), key=repr)
    kept = {name.rpartition("/")[2] for folder in ("archive", "fail") for name in project.files(folder)}
    return sorted(project.rows(query), key=repr), project.files("incoming"), {n for n in kept if n[0] != "."}


@pytest.mark.parametrize("mode", MODES)
def test_a_run_killed_at_any_step_is_finished_by_the_next(project, new_database, tmp_path, mode):
    database = new_database()
    prepare(project, mode, database.output())
    database("CREATE SCHEMA saved")
    tables = [name for (name,) in database("SELECT tablename FROM pg_tables WHERE schemaname = 'public'")]
    database("".join(f"CREATE TABLE saved.{name} AS TABLE {name};" for name in tables))

    def fresh_copy():
        database("".join(f"DELETE FROM {name}; INSERT INTO {name} TABLE saved.{name};" for name in tables))
        shutil.rmtree(tmp_path / "copy", ignore_errors=True)
        return Workspace(shutil.copytree(project.root, tmp_path / "copy"))

    with crashing_runs() as run:
        copy = fresh_copy()
        status = run(copy.root)
        expected = outcome(copy, database, mode)
        assert status == (0 if mode == "append" else 1)
        for step in count(1):
            copy = fresh_copy()
            if run(copy.root, step) == status:
                break
            assert run(copy.root) in (0, status)
            assert outcome(copy, database, mode) == expected, f"killed at step {step}"
    assert step > 15


@pytest.mark.parametrize("mode", MODES)
def test_a_connection_cut_around_the_commit_sends_each_row_once(project, new_database, postgres_server, tmp_path, mode):
    undisturbed, database = Workspace(tmp_path / "undisturbed"), new_database()
    prepare(undisturbed, mode, database.output())
    undisturbed.run(target="pg")
    expected = outcome(undisturbed, database, mode)
    with proxy_to(postgres_server.port) as proxy:
        for number, (marker, deliver) in enumerate([(b"FROM STDIN", True), (b"COMMIT\0", False), (b"COMMIT\0", True)]):
            project, database = Workspace(tmp_path / str(number)), new_database()
            prepare(project, mode, database.output(port=proxy.port, retries=0))
            proxy.cut(marker, deliver=deliver)
            assert [table.status for table in project.run(target="pg").published] == ["failed"]
            assert proxy.cuts == number + 1
            assert project.run(target="pg").ok
            assert outcome(project, database, mode) == expected


@pytest.mark.parametrize("deliver", [False, True])
def test_a_run_killed_at_the_targets_commit_sends_each_row_once(project, new_database, postgres_server, deliver):
    database = new_database()
    with proxy_to(postgres_server.port) as proxy:
        prepare(project, "append", database.output(port=proxy.port))
        proxy.cut(b"COMMIT\0", deliver=deliver, on_cut=lambda: process.kill())
        process = subprocess.Popen([sys.executable, "-m", "eltkit", "run", "-t", "pg"], cwd=project.root)
        assert process.wait(60) == -9
        assert project.run(target="pg").ok
    assert sorted(database("SELECT k, v FROM t")) == [(1, "c"), (1, "f"), (3, "d"), (4, "e")]


@pytest.mark.parametrize("deliver", [False, True])
def test_a_passing_fault_is_retried_within_the_run(project, new_database, postgres_server, deliver):
    database = new_database()
    with proxy_to(postgres_server.port) as proxy:
        project.feed()
        project.output("pg", database.output(port=proxy.port))
        project.drop("t_1.csv", "k\n1\n")
        proxy.cut(b"COMMIT\0", deliver=deliver)
        assert project.run(target="pg").ok
        assert proxy.cuts == 1
    assert database("SELECT k FROM t") == [("1",)]


def test_a_file_that_was_archived_just_before_a_kill_may_come_again(project):
    project.feed("k N integer\n", mode="replace")
    project.drop("t_mon.csv", "k\n1\n")
    killed_at(project, "eltkit.load.loader:mark_archived", "run")
    assert project.files("archive") == ["t_mon.csv"]
    project.load("t_tue.csv", "k\n2\n")
    assert project.load("t_mon.csv", "k\n1\n").status == "loaded"
    assert project.column("SELECT k FROM t") == [1]
