"""Files that may be half written."""

import os
import sys

import pytest

from tests.support.workspace import statuses


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells")
@pytest.mark.parametrize(("mode", "later"), [("append", "loaded"), ("replace", "waiting")])
def test_a_file_that_is_open_for_writing_waits_however_old(project, mode, later):
    project.feed(mode=mode)
    project.drop("t_2.csv", "v\n2\n")
    with project.drop("t_1.csv", "v\n1").open("a") as writer:
        report = project.run()
        assert (statuses(report), report.ok) == ({"t_1.csv": "waiting", "t_2.csv": later}, True)
        assert "open for writing" in report.warnings[0]
        writer.write("0\n")
    project.run()
    assert project.column("SELECT v FROM t ORDER BY v") == (["10", "2"] if mode == "append" else ["2"])


def test_a_fresh_file_is_watched_until_it_stays_the_same(project, monkeypatch):
    project.feed()
    path = project.write("data/incoming/t_1.csv", "v\n1")
    os.utime(path, (path.stat().st_mtime + 3600,) * 2)
    with monkeypatch.context() as patch:
        patch.setattr("eltkit.ingest.discovery.sleep", lambda _: path.write_text("v\n12\n"))
        assert statuses(project.run()) == {"t_1.csv": "waiting"}
    assert statuses(project.run()) == {"t_1.csv": "loaded"}
    assert project.column("SELECT v FROM t") == ["12"]


def test_a_file_that_changes_while_it_is_read_is_not_committed(project):
    project.feed()
    project.write("hooks/t.audit_report.sh", 'test -e once || { touch once; echo 2 >> "$ELTKIT_FILE"; }')
    project.drop("t_1.csv", "v\n1\n")
    assert statuses(project.run()) == {"t_1.csv": "waiting"}
    assert project.rows("SELECT count(*) FROM t") == [(0,)]
    project.run()
    assert project.column("SELECT v FROM t") == ["1", "2"]


@pytest.mark.parametrize("marker", ["t_1.csv.done", "t_1.done"])
def test_a_file_waits_for_its_marker_which_then_goes(project, marker):
    project.feed(done_marker="done", format="csv")
    project.drop("t_1.csv", "v\n1\n")
    assert statuses(project.run()) == {"t_1.csv": "waiting"}
    project.drop(marker, "")
    report = project.run()
    assert (statuses(report), report.warnings, project.files("incoming")) == ({"t_1.csv": "loaded"}, [], [])


@pytest.mark.parametrize("start", ["", "k,v\n1,1"])
def test_a_file_that_stops_within_a_line_gets_longer_to_go_on(project, monkeypatch, start):
    def go_on(seconds):
        assert seconds > 2
        path.write_text("k,v\n1,10\n")

    project.feed()
    path = project.write("data/incoming/t_1.csv", start)
    os.utime(path, (path.stat().st_mtime - 1,) * 2)
    monkeypatch.setattr("eltkit.ingest.readiness.DOUBTFUL_SETTLE", 60)
    monkeypatch.setattr("eltkit.ingest.discovery.sleep", go_on)
    assert statuses(project.run()) == {"t_1.csv": "waiting"}


@pytest.mark.parametrize(
    ("name", "content", "told", "status"),
    [
        ("t.csv", "v\n1\n", False, "loaded"),
        ("t.csv.gz", "v\n1", False, "loaded"),
        ("t.json", '[{"v": 1}]', False, "loaded"),
        ("t.csv", "v\n1\n", None, "waiting"),
    ],
)
def test_a_finished_file_waits_longer_only_if_its_writer_cant_be_seen(
    project, monkeypatch, name, content, told, status
):
    project.feed()
    path = project.write(f"data/incoming/{name}", content)
    os.utime(path, (path.stat().st_mtime - 1,) * 2)
    monkeypatch.setattr("eltkit.ingest.readiness.DOUBTFUL_SETTLE", 60)
    monkeypatch.setattr("eltkit.ingest.readiness.open_for_writing", lambda _: told)
    monkeypatch.setattr("eltkit.ingest.discovery.sleep", lambda _: None)
    assert statuses(project.run()) == {name: status}
