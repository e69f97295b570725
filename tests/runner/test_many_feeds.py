"""Small feeds are loaded ahead and published side by side, and end just as they would one after another."""

import json
import random
import shutil
from itertools import count

import adbc_driver_postgresql
import pytest

import eltkit
from eltkit.load.early import EarlyLoad
from eltkit.load.loader import Loader
from eltkit.runner.look_ahead import LookAhead
from eltkit.targets.postgres.target import PostgresTarget
from tests.support.crashing import crashing_runs
from tests.support.workspace import Workspace, statuses

CONTROLFILE = "k N integer\nv Y qr/^\\w+$/\n"
SETTINGS = ["append,,", "append,,1", "upsert,k,", "upsert,k,1", "replace,,", "insert_new,k,", "scd2,k,"]


def furnish(project, settings):
    rows = "".join(f"f{at},t.ctl,{own}\n" for at, own in enumerate(settings))
    project.write("rules.csv", f"name,controlfile,mode,unique_key,max_errors\n{rows}")
    project.write("controlfiles/t.ctl", CONTROLFILE)
    return [f"f{at}" for at in range(len(settings))]


def deliver(project, feeds, day, value="a"):
    for feed in feeds:
        project.drop(f"{feed}_2026-01-{day:02}.csv", f"k,v\n1,{value}{day}\n{day + 1},{feed}\n")


def ending(project, feeds):
    """The rows, the ledger and the files, less the times and checksums, which differ from run to run."""
    with project.engine() as engine:
        rows = {feed: engine.execute(f"SELECT k, v, file_id FROM {feed} ORDER BY ALL").fetchall() for feed in feeds}
    lines = [
        line for path in project.root.glob("data/archive/.ledger/*.jsonl") for line in path.read_text().splitlines()
    ]
    kept = ("event", "table", "file", "file_id", "place", "turn", "serial", "rows", "digest")
    ledger = [[json.loads(line).get(key) for key in kept] for line in lines]
    assert ledger
    names = {
        folder: sorted(name.rpartition("/")[2] for name in project.files(folder)) for folder in ("archive", "fail")
    }
    return rows, ledger, names, project.files("incoming")


@pytest.fixture
def taken_over(monkeypatch):
    """The feeds whose loads were made ahead of their turns."""
    feeds, take_over = [], Loader.take_over

    def noting(loader, *given):
        feeds.extend([loader.team[0].name] * (taken := take_over(loader, *given)))
        return taken

    monkeypatch.setattr(Loader, "take_over", noting)
    return feeds


@pytest.mark.parametrize("seed", range(3))
def test_any_morning_ends_as_it_would_on_one_thread(tmp_path, taken_over, seed):
    rng, projects = random.Random(seed), {threads: Workspace(tmp_path / str(threads)) for threads in (1, 3)}
    settings = rng.choices(SETTINGS, k=10)
    for morning in range(10, 15):
        files = {}
        for feed in furnish(projects[1], settings) and furnish(projects[3], settings):
            for extra in range(rng.choice([0, 1, 1, 1, 1, 2])):
                day = rng.choice([morning + 10 * extra] * 6 + [morning - 1, morning - 9])
                records = [f"{k},{rng.choice(['a', 'é', 'b'] * 9 + ['?'])}\n" for k in rng.sample(range(5), 2)]
                files[f"{feed}_2026-01-{day:02}.csv"] = "k,v\n" + "".join(records)
        reports = []
        for threads, project in projects.items():
            for name, text in files.items():
                project.drop(name, text)
            report = project.run(threads=threads)
            verdicts = [(f.file, f.status, f.file_id, f.inserted, f.updated, f.error_count) for f in report.files]
            reports.append((verdicts, report.errors, report.warnings, report.notes))
        assert reports[0] == reports[1]
    feeds = furnish(projects[3], settings)
    assert ending(projects[1], feeds) == ending(projects[3], feeds)
    assert len(taken_over) > 5
    rows = ending(projects[3], feeds)[0]
    (projects[3].root / "warehouse.duckdb").unlink()
    projects[3].run()
    assert ending(projects[3], feeds)[0] == rows


def test_loads_pause_now_and_then_so_that_the_engine_can_write_its_file(project, taken_over, monkeypatch):
    monkeypatch.setattr("eltkit.runner.look_ahead._BYTES_IN_A_ROW", 1 << 20)
    project.output("local", project.outputs["local"] | {"settings": {"checkpoint_threshold": "1KB"}})
    feeds, logged, commit = furnish(project, ["upsert,k,"] * 9), [], LookAhead.commit
    log = project.root / "warehouse.duckdb.wal"

    def measuring(*given):
        taken = commit(*given)
        logged.append(log.stat().st_size if log.exists() else 0)
        return taken

    monkeypatch.setattr(LookAhead, "commit", measuring)
    deliver(project, feeds, 1)
    assert project.run(threads=2).ok and taken_over == feeds
    assert max(logged[2::3]) <= 1024


def test_a_fatal_test_leaves_the_files_of_later_feeds_waiting(project, taken_over):
    feeds = furnish(project, ["append,,"] * 5)
    project.write("tests/none.sql", "{{ config(severity='fatal') }} from {{ ref('f1') }}")
    deliver(project, feeds, 1)
    assert not project.run(threads=2).ok
    assert taken_over == ["f0", "f1"] and len(project.files("incoming")) == 3
    assert project.rows("from f2") == []


def test_a_rule_that_reads_an_earlier_feed_sees_its_new_rows(project):
    feeds = furnish(project, ["append,,"] * 3)
    project.write("rules.csv", "name,controlfile\nf0,t.ctl\nf1,t.ctl\nf2,f2.ctl\n")
    project.write("controlfiles/f2.ctl", "k N integer\nv Y convert((select count(*) from f1)::varchar)\n")
    deliver(project, feeds, 1)
    assert project.run(threads=2).ok
    assert project.column("select v from f2") == ["2", "2"]


def test_a_file_that_changes_after_it_was_read_ahead_is_read_again(project, monkeypatch):
    feeds, commit = furnish(project, ["append,,"] * 3), EarlyLoad.commit

    def overwriting(early, *given):
        if early.feed.name == "f1":
            early._work.result()
            project.drop("f1_2026-01-01.csv", "k,v\n7,sent_again\n")
        return commit(early, *given)

    monkeypatch.setattr(EarlyLoad, "commit", overwriting)
    deliver(project, feeds, 1)
    project.run(threads=2)
    assert project.run().ok
    assert project.rows("select k, v from f1") == [(7, "sent_again")]


def test_feeds_with_files_of_one_name_each_keep_theirs_in_the_archive(project):
    project.write("rules.csv", "name,files,inbox\na,day.csv,in/a\nb,day.csv,in/b\nc,day.csv,in/c\n")
    for feed in "abc":
        project.write(f"controlfiles/{feed}.ctl", CONTROLFILE)
        project.drop("day.csv", f"k,v\n1,{feed}\n").rename(project.write(f"in/{feed}/day.csv", ""))
    assert project.run(threads=2).ok
    assert eltkit.reload(project.root, select="a b c").ok
    assert [project.column(f"select v from {feed}") for feed in "abc"] == [["a"], ["b"], ["c"]]


@pytest.mark.slow
def test_a_run_killed_at_any_step_is_finished_by_the_next(project, tmp_path):
    feeds = furnish(project, ["upsert,k,", "append,,", "upsert,k,"])
    project.output("pg", project.outputs["local"])
    deliver(project, feeds, 1)
    assert project.run().ok
    deliver(project, feeds, 2)

    def fresh_copy():
        shutil.rmtree(tmp_path / "copy", ignore_errors=True)
        return Workspace(shutil.copytree(project.root, tmp_path / "copy"))

    with crashing_runs() as run:
        copy = fresh_copy()
        assert run(copy.root, threads=2) == 0
        expected = ending(copy, feeds)
        for step in count(1):
            if run((copy := fresh_copy()).root, step, threads=2) == 0:
                break
            assert run(copy.root, threads=2) == 0
            assert ending(copy, feeds) == expected, f"killed at step {step}"
    assert step > 12


@pytest.fixture
def senders(monkeypatch):
    """The instances of the target that have published, each of which has its own connection."""
    found, publish = set(), PostgresTarget.publish
    monkeypatch.setattr(PostgresTarget, "publish", lambda own, *a, **k: found.add(own) or publish(own, *a, **k))
    return found


def test_tables_go_side_by_side_and_a_refusal_stays_with_its_own(project, pg, senders):
    feeds = furnish(project, ["upsert,k,"] * 24)
    deliver(project, feeds, 1)
    assert project.run(target="pg").ok and len(senders) > 1
    pg("ALTER TABLE f5 ADD CHECK (v <> 'a2')")
    deliver(project, feeds, 2)
    report = project.run(target="pg")
    assert set(statuses(report).values()) == {"loaded"}
    assert [(own.table, own.status) for own in report.published] == [
        (feed, "failed" if feed == "f5" else "published") for feed in feeds
    ]
    assert [own.table for own in eltkit.verify(project.root, target="pg").verified if own.status != "equal"] == ["f5"]


def test_tables_that_a_foreign_key_links_go_in_order(project, pg, senders):
    feeds = furnish(project, ["upsert,k,"] * 12)
    deliver(project, feeds, 1)
    project.run(target="pg")
    pg("ALTER TABLE f1 ADD FOREIGN KEY (k) REFERENCES f0 (k)")
    deliver(project, feeds, 2)
    senders.clear()
    assert project.run(target="pg").ok and len(senders) == 1


def test_a_login_that_may_have_one_connection_is_enough(project, new_database):
    database = new_database()
    login = f"{database.name}_login"
    database(f"CREATE ROLE {login} LOGIN CONNECTION LIMIT 1; GRANT ALL ON SCHEMA public TO {login}")
    project.output("pg", database.output(user=login))
    deliver(project, furnish(project, ["append,,"] * 12), 1)
    assert [own.status for own in project.run(target="pg").published] == ["published"] * 12


def test_the_driver_reads_the_catalog_once_for_all_the_connections(project, pg, senders, monkeypatch):
    opened, connect = [], adbc_driver_postgresql.connect
    monkeypatch.setattr(adbc_driver_postgresql, "connect", lambda address: opened.append(address) or connect(address))
    deliver(project, furnish(project, ["upsert,k,"] * 24), 1)
    assert project.run(target="pg").ok and len(senders) > 1 and len(opened) == 1
