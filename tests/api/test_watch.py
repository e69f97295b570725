"""`eltkit.watch`, called from Python. tests/scheduler runs it as a service."""

import threading

import eltkit


def test_watch_loads_a_waiting_file_builds_its_model_and_returns_when_stopped(project):
    project.feed("k N integer\n", settle=0)
    project.model("m", "select sum(k) from {{ ref('t') }}", materialized="table")
    project.drop("t_1.csv", "k\n1\n2\n")
    stop = threading.Event()
    deadline = threading.Timer(60, stop.set)
    deadline.start()
    try:
        eltkit.watch(project.root, stop=stop, on_report=lambda report: report.files and stop.set())
    finally:
        deadline.cancel()
    assert project.rows("FROM m") == [(3,)]
