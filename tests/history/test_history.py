"""history, status and retention."""

import json
import os
import subprocess
import sys
import time

import pytest

import eltkit
from eltkit.errors import ProjectError
from tests.support.operations import configure
from tests.support.postgres import free_port
from tests.support.servers import wait_for

pytest_plugins = ["tests.support.operations"]


@pytest.fixture
def night(project):
    project.write("rules.csv", "name\na\nb\n")
    project.write("controlfiles/a.ctl", "v N integer")
    project.load("a_1.csv", "v\n1\n")
    project.drop("a_2.csv", "v\nx\n")
    project.drop("b_[1].csv", "v\n1\n2\n")
    project.run()
    project.run()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("wanted", "found"),
    [
        ({}, {3: [], 2: ["a_2.csv", "b_[1].csv"], 1: ["a_1.csv"]}),
        ({"status": "failed"}, {2: ["a_2.csv"]}),
        ({"status": "succeeded"}, {3: [], 1: ["a_1.csv"]}),
        ({"status": "loaded", "feed": "a"}, {1: ["a_1.csv"]}),
        ({"status": "failed", "feed": "b"}, {}),
        ({"file": "b_[1].csv"}, {2: ["b_[1].csv"]}),
        ({"file": "a_*", "run": 2}, {2: ["a_2.csv"]}),
        ({"since": "1h", "limit": 1, "before": 2}, {1: ["a_1.csv"]}),
        ({"until": "2020-01-01"}, {}),
    ],
)
def test_runs_are_found_by_run_feed_file_status_and_time(project, night, wanted, found):
    assert {run.id: [step.name for step in run.steps] for run in eltkit.past_runs(project.root, **wanted)} == found


def test_history_says_why_and_steps_come_in_pages(project, night):
    shown = project.cli("history", "--since", "12h", "--status", "failed").stdout
    assert "a_2.csv" in shown and "line 2, v: not a" in shown and "b_[1]" not in shown
    assert "2 rows, 2 inserted" in project.cli("history", "--feed", "b").stdout
    assert project.cli("history", "--status", "fialed").returncode == 2
    first = eltkit.past_steps(project.root, kind="file", limit=2)
    rest = eltkit.past_steps(project.root, kind="file", limit=2, before=first[-1].id)
    assert [step.name for step in first + rest] == ["b_[1].csv", "a_2.csv", "a_1.csv"]


def test_a_run_shows_as_running_and_then_as_killed(project):
    project.feed()
    project.write(
        "hooks/t.pre.sh", 'case "$ELTKIT_FILE" in *2.csv) touch started; while [ -e started ]; do sleep 0.1; done; esac'
    )
    project.drop("t_1.csv", "v\n1\n")
    project.drop("t_2.csv", "v\n2\n")
    with subprocess.Popen([sys.executable, "-m", "eltkit", "run"], cwd=project.root, stdout=subprocess.DEVNULL) as run:
        wait_for((project.root / "started").exists)
        (seen,) = json.loads(project.cli("history", "--json").stdout)["runs"]
        last_file = eltkit.status(project.root).feeds[0].last_file
        run.kill()
    (project.root / "started").unlink()
    assert (seen["status"], seen["counts"]["file"], last_file) == ("running", {"loaded": 1}, "t_1.csv")
    assert [run.id for run in eltkit.past_runs(project.root, status="killed")] == [1]


def test_status_shows_lateness_and_exits_1(project):
    project.write("rules.csv", 'name,sla\nt,1h\n"o""dd",\n')
    assert project.cli("status").returncode == 1
    project.load("t_1.csv", "v\n1\n")
    done = project.cli("status")
    assert (done.returncode, "t_1.csv" in done.stdout) == (0, True)
    later = eltkit.status(project.root, now=time.time() + 7200)
    assert (later.ok, round(later.feeds[0].late_seconds, -2)) == (False, 3600)
    assert 'eltkit_feed_late{feed="t"} 1\neltkit_feed_late{feed="o\\"dd"} 0\n' in later.prometheus()
    assert 'eltkit_feed_late{feed="t"} 0' in project.cli("status", "--prometheus").stdout


def test_status_shows_a_targets_lag(project, pg):
    def standing():
        (target,) = eltkit.status(project.root, target="pg", now=time.time() + 600).targets
        return target.behind, target.lag_seconds >= 600, target.late

    project.feed()
    project.load("t_1.csv", "v\n1\n")
    assert standing() == (["t"], True, False)
    project.output("pg", pg.output(port=free_port(), retries=0))
    project.run(target="pg")
    assert standing() == (["t"], True, True)
    project.output("pg", pg.output())
    project.run(target="pg")
    assert standing() == ([], False, False)
    project.load("t_2.csv", "v\n2\n")
    assert standing() == (["t"], True, False)


def test_retention_deletes_only_what_is_asked_and_old(project, monkeypatch):
    project.write("rules.csv", "name,keep_archive\na,30d\nb,\n")
    project.write("controlfiles/a.ctl", "v N integer")
    os.utime(project.drop("a_1.csv", "v\n1\n"), (0, 0))
    project.drop("a_2.csv", "v\nbad\n")
    project.drop("b_1.csv", "v\n1\n")
    project.write("data/archive/notes.txt", "")
    project.run()
    project.load("a_1.csv", "v\n1\n")
    assert len(project.files("archive")) == 4
    later = time.time() + 31 * 86400
    monkeypatch.setattr(time, "time", lambda: later)
    project.run()
    assert (project.files("archive"), len(project.files("fail"))) == (["b_1.csv", "notes.txt"], 2)
    assert len(eltkit.past_runs(project.root)) == 3
    later += 86400
    configure(project, keep_history="1w")
    project.run()
    assert [run.id for run in eltkit.past_runs(project.root)] == [4, 3]
    assert eltkit.status(project.root).feeds[1].last_file == "b_1.csv"
    assert project.load("b_1.csv", "v\n1\n").status == "duplicate"


@pytest.mark.parametrize(
    ("rules", "says"),
    [
        ("name,next\na,b\nb,c\nc,a", "a -> b -> c -> a"),
        ("name,schedule\na,every day", "not cron syntax"),
        ("name,schedule\na,0 0 * * * Mars/Olympus", "unknown time zone"),
        ("name,sla\na,25:00", "time of day"),
        ("name,notify\na,ops", "not an e-mail address"),
        ("name,inbox\na,sfpt://host/in", "Did you mean"),
        ("name,archive\na,sftp://host/old", "after_load"),
        ("name,cursor\na,id", "does nothing where the inbox is a folder"),
        ("name,reply\na,data/incoming", "must not be an inbox"),
        ("name,reply,reply_template\na,out,none.j2", "no template"),
    ],
)
def test_settings_that_cannot_work_are_refused(project, rules, says):
    project.write("rules.csv", rules)
    for command in (eltkit.run, lambda root: eltkit.validate(project_dir=root)):
        with pytest.raises(ProjectError, match=says):
            command(project.root)


def test_a_model_that_runs_in_the_target_does_not_lag(project, pg):
    project.feed()
    project.model("m", "select v from {{ ref('t') }}", materialized="table", runs_on="target")
    project.load("t_1.csv", "v\n1\n")
    project.run(target="pg")
    assert [(target.behind, target.late) for target in eltkit.status(project.root).targets] == [([], False)]


def test_a_failed_test_is_shown_with_its_rows_and_alerted(project, site):
    project.model("m", "select null as v", materialized="table")
    project.write("tests/has_v.sql", "select * from {{ ref('m') }} where v is null")
    configure(project, notify=site.url)
    project.run()
    shown = project.cli("history", "--status", "failed").stdout
    assert "1 failure\n" in shown and "v=NULL" in shown and "v=NULL" in site.posts[0]["text"]


def test_status_names_every_failure_until_it_is_mended(project, site):
    project.write("rules.csv", f"name,inbox\nt,\nweb,{site.url}/web.csv\nhooked,\ntested,\n")
    project.write("controlfiles/t.ctl", "v N integer")
    project.write("hooks/hooked.post.sh", "exit 3")
    project.write("tests/small.sql", "from {{ ref('tested') }} where v = '9'")
    project.model("m", "select error('no luck') as v", materialized="table")
    for name, value in {"t_1": "x", "hooked_1": 1, "tested_1": 9}.items():
        project.drop(f"{name}.csv", f"v\n{value}\n")
    project.run()
    project.load("t_2.csv", "v\n1\n", select="t")
    lines = project.cli("status").stdout.splitlines()
    said = {line.split()[2]: line for line in lines if line.startswith("failed")}
    causes = {"t": "t_1.csv", "web": "404", "hooked": "status 3", "tested": "small", "m": "no luck"}
    assert {name: cause for name, cause in causes.items() if cause in said.get(name, "")} == causes
    assert [run.id for run in eltkit.past_runs(project.root, feed="web", status="failed")] == [1]
    site.pages["/web.csv"] = 200, {}, b"v\n1\n"
    (project.root / "data/fail/t_1.csv").unlink()
    project.run()
    found = eltkit.status(project.root)
    assert (found.failed_files, sorted(found.problems)) == ({}, ["hooked", "m", "tested"])


def test_history_lists_the_first_steps_of_a_kind_and_counts_the_rest(project):
    project.feed()
    for number in range(8):
        project.drop(f"t_{number}.csv", f"v\n{number}\n")
    project.run()
    shown = project.cli("history").stdout
    assert "t_4.csv" in shown and "t_5.csv" not in shown and "and 3 more (--run 1 lists them)" in shown
    assert "t_7.csv" in project.cli("history", "--run", "1").stdout


def test_history_is_found_by_a_tag(project, night):
    project.write("rules.csv", "name,tags\na,\nb,finance\n")
    shown = project.cli("history", "--tag", "finance").stdout
    assert "b_[1].csv" in shown and "a_" not in shown
    assert "Did you mean finance?" in project.cli("history", "--tag", "finnace").stderr
