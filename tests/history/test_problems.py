"""One list of open problems. A problem leaves it when it is mended or dismissed, and not before."""

import time

import pytest

import eltkit
from eltkit.engine.table import Table
from eltkit.errors import ProjectError
from tests.support.operations import configure, killed_at

pytest_plugins = ["tests.support.operations"]


def codes(project, **options):
    return sorted(problem.code for problem in eltkit.status(project.root, **options).open)


def test_an_inbox_that_was_set_must_exist(project):
    project.feed(inbox="drop/typo")
    assert project.run(dry_run=True).ok
    assert "drop/typo, does not exist" in project.run().errors[0]
    assert codes(project) == ["feed"]
    (project.root / "drop/typo").mkdir(parents=True)
    assert project.run().ok
    assert codes(project) == []


@pytest.mark.slow
@pytest.mark.parametrize("name", ["slaes_1.csv", "2026/06/t_1.csv"])
def test_a_file_that_nothing_takes_is_open_until_it_goes_or_is_dismissed(project, name):
    project.feed(archive="data/incoming/done")
    project.write("data/incoming/done/t_0.csv", "k\n0\n")
    path = project.drop(name, "k\n1\n")
    assert name in project.run().warnings[0]
    assert codes(project) == ["stray"]
    assert (done := project.cli("status")).returncode == 1
    assert name in done.stdout
    assert project.cli("dismiss", path.name).returncode == 0
    project.run()
    assert codes(project) == []
    other = project.drop("other.csv", "k\n1\n")
    project.run()
    assert codes(project) == ["stray"]
    other.unlink()
    assert codes(project) == []


def test_watch_lists_a_stray_without_a_run_and_tells_of_it_once(project, site, start_watch):
    project.feed()
    configure(project, notify=f"{site.url}/hook")
    service = start_watch()
    project.drop("slaes_1.csv", "k\n1\n")
    service.wait_for(lambda: site.posts)
    service.stop()
    project.run()
    assert (codes(project), len(site.posts)) == (["stray"], 1)


@pytest.mark.parametrize(
    ("settings", "rest"), [({"delivery": "Y", "parts": 2}, "t_2.csv"), ({"done_marker": ".ok"}, "t_1.ok")]
)
def test_half_a_delivery_is_open_until_the_rest_comes(project, settings, rest):
    project.feed(**settings)
    project.drop("t_1.csv", "k\n1\n")
    assert project.run().ok
    assert codes(project) == ["waiting"]
    project.drop(rest, "k\n2\n")
    project.run()
    assert codes(project) == []


@pytest.mark.slow
@pytest.mark.parametrize(
    ("settings", "name", "mended"),
    [
        ({}, "t_1.csv", True),
        ({"mode": "replace"}, "t.csv", True),
        ({"mode": "upsert", "unique_key": "k"}, "t_1.csv", True),
        ({"mode": "upsert", "unique_key": "k"}, "t.csv", False),
        ({"resend": "add"}, "t_1.csv", False),
    ],
)
def test_a_later_file_mends_a_failed_one_only_if_it_takes_its_place(project, settings, name, mended):
    project.feed("k N integer\n", **settings)
    configure(project, keep_history="0.01s")
    for text in ("k\nx\n", "k\ny\n", "k\n1\n"):
        project.load(name, text)
    time.sleep(1.1)
    project.run()
    assert codes(project) == ([] if mended else ["file", "file"])
    assert eltkit.dismiss(project_dir=project.root, all=True).ok
    assert codes(project) == []
    assert len([file for file in project.files("fail") if file.endswith(".csv")]) == 2


def test_a_duplicate_does_not_hide_a_failed_file(project):
    project.feed("k N integer\n", mode="replace")
    assert [project.load("t.csv", f"k\n{k}\n").status for k in "1x1"] == ["loaded", "failed", "duplicate"]
    assert codes(project) == ["file"]


def test_a_failed_test_outlasts_other_runs_and_goes_when_it_passes(project):
    project.feed()
    project.write("seeds/s.csv", "k\n1\n1\n")
    project.write("models/s.yml", "seeds: [{name: s, columns: [{name: k, tests: [{unique: {severity: warn}}]}]}]")
    assert project.run().ok
    assert not eltkit.test(project.root, warn_error=True).ok
    project.load("t_1.csv", "k\n1\n", select="t")
    assert codes(project) == ["test"]
    project.write("seeds/s.csv", "k\n1\n")
    project.run()
    assert codes(project) == []


def test_a_failed_test_of_a_source_outlasts_other_runs_and_goes_with_the_test(project):
    project.feed()
    project.rows("CREATE TABLE raw AS SELECT NULL::INTEGER AS k")
    source = "sources: [{name: main, tables: [{name: raw, columns: [{name: k, tests: [%s]}]}]}]"
    project.write("models/s.yml", source % "not_null")
    assert not project.run().ok
    project.run(select="t")
    assert codes(project) == ["test"]
    project.write("models/s.yml", source % "")
    assert codes(project) == []


def test_a_model_that_is_put_back_closes_its_problems(project):
    project.write("models/s.yml", "models: [{name: m, columns: [{name: k, tests: [not_null]}]}]")
    for value, expected in (("1", []), ("NULL", ["model", "test"]), ("1", [])):
        project.model("m", f"SELECT {value} AS k", materialized="table")
        project.run()
        assert codes(project) == expected


def test_a_difference_that_verify_found_stays_until_it_is_repaired(project, pg):
    project.feed()
    project.load("t_1.csv", "k\n1\n2\n", target="pg")
    pg("UPDATE t SET k = '9' WHERE k = '1'")
    assert not eltkit.verify(project.root, target="pg").ok
    project.load("t_2.csv", "k\n3\n", target="pg")
    assert codes(project) == ["verify"]
    eltkit.verify(project.root, target="pg", repair=True)
    assert codes(project) == []
    project.load("t_3.csv", "k\n4\n")
    assert not eltkit.verify(project.root, target="pg").ok
    project.run(target="pg")
    assert codes(project) == []


def test_a_dismissed_failure_returns_if_it_happens_again(project):
    project.model("m", "SELECT nothing", materialized="table")
    project.run()
    eltkit.dismiss("m", project.root)
    assert "eltkit_open_problems 0" in eltkit.status(project.root).prometheus()
    project.run()
    assert "eltkit_open_problems 1" in eltkit.status(project.root).prometheus()
    with pytest.raises(ProjectError, match="no open problem"):
        eltkit.dismiss("other", project.root)


@pytest.mark.slow
def test_a_mistyped_command_is_no_problem_and_a_killed_run_is(project):
    project.feed()
    assert project.cli("retry", "none.csv").returncode == 2
    assert codes(project) == []
    project.drop("t_1.csv", "k\n1\n")
    killed_at(project, "eltkit.engine.receipts:Receipts.add", "run")
    assert codes(project) == ["killed"]
    project.run()
    assert codes(project) == []


def test_an_unforeseen_error_stops_only_its_own_feed_or_model(project, pg, monkeypatch):
    project.write("rules.csv", "name,mode,unique_key\na,upsert,k\nb,,\n")
    project.model("keyed", "SELECT 1 AS k", materialized="table", unique_key="k")
    project.model("plain", "SELECT * FROM {{ ref('b') }}", materialized="table")
    project.drop("a_1.csv", "k\n1\n")
    project.drop("b_1.csv", "k\n1\n")
    with monkeypatch.context() as patched:
        patched.setattr(Table, "apply", lambda *_: None + 1)
        assert "a: eltkit itself failed" in project.run(target="pg").errors[0]
    assert (codes(project), pg("SELECT k FROM plain")) == (["feed", "model"], [("1",)])
    assert project.run(target="pg").ok
    assert codes(project) == []


@pytest.mark.parametrize("secret", ["{{ env_var('API_TOKEN') }}", "{{ var('password') }}"])
@pytest.mark.parametrize(
    ("path", "text"),
    [
        ("models/m.sql", "{{ config(materialized='table') }} FROM 'none/%s.csv'"),
        ("models/m.sql", "{{ config(materialized='table') }} SELECT %s"),
        ("tests/a.sql", "SELECT '%s' AS found"),
        ("tests/a.sql", "SELECT '%s'::INTEGER"),
        ("hooks/t.post.sql", "SELECT error('%s')"),
        ("dbt_project.yml", "name: p\non-run-end: \"SELECT error('%s')\""),
    ],
)
def test_a_secret_reaches_no_output_history_or_alert(project, site, monkeypatch, secret, path, text):
    monkeypatch.setenv("API_TOKEN", "hunter2secret" if "env" in secret else "")
    project.feed(reply="out")
    configure(project, notify=f"{site.url}/hook")
    project.write(path, text % secret)
    project.drop("t_1.csv", "k\n1\n")
    done = project.cli("run", "--vars", "{password: hunter2secret}" if "env" not in secret else "{}")
    stored = [
        own.read_bytes() for pattern in ("*.sqlite*", "out/*", "data/fail/*") for own in project.root.glob(pattern)
    ]
    assert (done.returncode, "***" in done.stdout + done.stderr, len(site.posts)) == (1, True, 1)
    assert "hunter2secret" not in repr([done.stdout, done.stderr, stored, site.posts])
