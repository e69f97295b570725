"""`eltkit watch`, as a service in a process of its own."""

import os
import time

import duckdb

import eltkit
from tests.support.operations import configure, loaded
from tests.support.postgres import Database, running_server

pytest_plugins = ["tests.support.operations"]


def deliver(project, name, content):
    project.write("staging", content).rename(project.write("data/incoming/.keep", "").with_name(name))


def engine_rows(project, sql):
    """None while the service holds the engine."""
    try:
        return project.rows(sql)
    except duckdb.Error:
        return None


def test_it_loads_builds_publishes_and_outlives_bad_files_and_outages(project, start_watch, site):
    with running_server(fsync="off") as server:
        pg = Database(server.port)
        project.output("pg", pg.output(retries=0))
        project.feed("v N integer", notify=site.url)
        project.model("total", "select sum(v)::int as n from {{ ref('t') }}", materialized="table")
        deliver(project, "t_1.csv", "v\n1\n")
        service = start_watch("--target", "pg")
        service.wait_for(lambda: loaded(project) and "published  total" in service.said())
        deliver(project, "t_2.csv", "v\nbad\n")
        service.wait_for(lambda: site.posts)
        server.stop()
        deliver(project, "t_3.csv", "v\n2\n")
        service.wait_for(lambda: service.said().count("failed     t in pg") >= 2)
        server.start()
        service.wait_for(lambda: pg("SELECT n FROM total") == [(3,)])
        service.wait_for(lambda: engine_rows(project, "SELECT n FROM total") == [(3,)])
        service.stop()
    assert [post["subject"].partition("] ")[2] for post in site.posts] == ["t_2.csv failed", "t is not published to pg"]
    assert project.files("fail") == ["t_2.csv", "t_2.csv.errors.txt"]


def test_it_publishes_what_other_commands_change_unless_a_test_holds_it_back(project, start_watch):
    project.output("out", {"type": "file", "format": "csv", "path": "out"})
    project.feed("v N integer")
    project.write("models/t.yml", "models: [{name: t, columns: [{name: v, data_tests: [unique]}]}]")
    project.load("t_1.csv", "v\n1\n", target="out")
    project.load("t_2.csv", "v\nbad\n")
    project.load("t_3.csv", "v\nbad\n")
    service = start_watch("--target", "out")

    def sent():
        return sorted(line.split(",")[0] for line in (project.root / "out/t.csv").read_text().splitlines()[1:])

    deliver(project, "t_4.csv", "v\n4\n")
    service.wait_for(lambda: sent() == ["1", "4"])
    project.write("data/fail/t_2.csv", "v\n2\n")
    project.cli("retry", "t_2.csv")
    service.wait_for(lambda: sent() == ["1", "2", "4"])
    project.write("data/fail/t_3.csv", "v\n2\n3\n")
    project.cli("retry", "t_3.csv")
    service.wait_to_say("unique_t_v")
    assert sent() == ["1", "2", "4"]
    project.cli("unload", "t_2.csv")
    service.wait_for(lambda: sent() == ["1", "2", "3", "4"])
    deliver(project, "t_5.csv", "v\n4\n5\n")
    service.wait_for(lambda: service.said().count("failed     test unique_t_v") >= 2)
    project.cli("unload", "t_4.csv")
    service.wait_for(lambda: sent() == ["1", "2", "3", "4", "5"])
    service.stop()
    assert service.said().count("failed     test unique_t_v") == 2


def test_it_reloads_and_keeps_the_last_good_project(project, start_watch, site):
    project.feed()
    configure(project, notify=site.url)
    service = start_watch()
    project.write("rules.csv", "name,moed\nt,append\n")
    service.wait_to_say("Did you mean mode?")
    deliver(project, "t_1.csv", "v\n1\n")
    deliver(project, "u_1.csv", "v\n1\n")
    service.wait_for(lambda: loaded(project) == ["t_1.csv"] and site.posts)
    project.write("rules.csv", "name\nt\nu\n")
    service.wait_for(lambda: loaded(project) == ["t_1.csv", "u_1.csv"])
    service.stop()
    assert (service.said().count("u_1.csv stays"), len(site.posts)) == (1, 1)
    assert all(run.steps for run in eltkit.past_runs(project.root))


def test_it_waits_for_a_writer_and_for_an_engine_in_use(project, start_watch):
    project.feed()
    service = start_watch()
    with project.write("data/incoming/t_1.csv.part", "v\n1").open("a") as writer:
        os.utime(writer.name, (0, 0))
        os.rename(writer.name, writer.name.removesuffix(".part"))  # noqa: PTH104
        deliver(project, "t_2.csv", "v\n2\n")
        service.wait_for(lambda: loaded(project) == ["t_2.csv"] and engine_rows(project, "FROM t"))
        analyst = duckdb.connect(project.root / "warehouse.duckdb")
        writer.write("0\n")
    service.wait_to_say("is locked by")
    analyst.close()
    service.wait_for(lambda: len(loaded(project)) == 2)
    service.stop()
    assert project.column("SELECT v FROM t") == ["2", "10"]


def test_schedules_hold_files_back_run_jobs_and_make_up_for_missed_times(project, start_watch):
    from contextlib import closing

    from eltkit.history.store import Store

    project.write("rules.csv", "name,schedule\nyearly,@yearly\njob,* * * * * *\nidle,\n")
    project.write("hooks/job.post.sh", "echo ran >> log")
    project.write("hooks/idle.post.sh", "touch never")
    project.drop("yearly_1.csv", "v\n1\n")
    project.write("log", "")
    service = start_watch()
    service.wait_for(lambda: (project.root / "log").read_text().count("ran") >= 2)
    service.stop()
    assert (loaded(project), (project.root / "never").exists()) == ([], False)
    with closing(Store(project.root / "warehouse.history.sqlite")) as store:
        store.set_clock("schedule yearly", time.time() - 400 * 86400)
    service = start_watch()
    service.wait_for(lambda: loaded(project) == ["yearly_1.csv"])
    service.stop()


def test_die_stops_a_feed_until_its_file_is_dealt_with(project, start_watch):
    project.write("rules.csv", "name,on_error\nt,die\nu,\n")
    project.write("controlfiles/t.ctl", "v N integer")
    project.drop("t_1.csv", "v\nbad\n")
    project.drop("t_2.csv", "v\n2\n")
    service = start_watch()
    service.wait_to_say("t is stopped")
    deliver(project, "t_3.csv", "v\n3\n")
    deliver(project, "u_1.csv", "v\n1\n")
    service.wait_for(lambda: loaded(project))
    assert loaded(project) == ["u_1.csv"]
    (project.root / "data/fail/t_1.csv").unlink()
    service.wait_for(lambda: loaded(project) == ["u_1.csv", "t_2.csv", "t_3.csv"])
    service.stop()


def test_it_raises_late_alerts_and_polls_a_database(project, start_watch, site, pg):
    pg("CREATE TABLE t (k int)")
    project.feed(inbox="postgres://pg", cursor="k", poll="0.2s", sla="1s", notify=site.url, escalate_after="1s")
    service = start_watch()
    service.wait_for(lambda: site.events()[-2:] == ["late", "escalation"])
    pg("INSERT INTO t VALUES (1)")
    service.wait_for(lambda: len(loaded(project)) == 2)
    service.stop()
    assert project.column("SELECT k FROM t") == [1]


def test_a_wrong_project_is_refused_at_the_start(project):
    project.write("rules.csv", "name,moed\nt,append\n")
    assert project.cli("watch").returncode == 2


def test_it_publishes_the_default_rules_new_tables_and_what_a_hook_changes(project, start_watch, pg):
    project.write("rules.csv", "name\n*\nt\nlog\n")
    project.write("controlfiles/log.ctl", "f Y text")
    project.write("hooks/t.post.sql", "insert into {{ ref('log') }} (f) values ({{ filename }})")
    service = start_watch("--target", "pg")
    deliver(project, "budget.csv", "v\n1\n")
    service.wait_to_say("published  budget")
    deliver(project, "t_1.csv", "v\n1\n")
    service.wait_for(lambda: pg("SELECT to_regclass('log')") != [(None,)] and pg("SELECT f FROM log") == [("t_1.csv",)])
    service.stop()
    assert pg("SELECT v FROM budget") == [("1",)]


def test_a_target_catches_up_while_an_inbox_stays_down_and_repeats_are_folded(project, start_watch, site):
    with running_server(fsync="off") as server:
        pg = Database(server.port)
        server.stop()
        project.output("pg", pg.output(retries=0))
        project.write("rules.csv", f"name,inbox\nt,\nweb,{site.url}/none.csv\n")
        project.drop("t_1.csv", "v\n1\n")
        service = start_watch("--target", "pg")

        def tries():
            return [run.id for run in eltkit.past_runs(project.root, feed="web") if run.errors]

        service.wait_for(lambda: len(tries()) == 2)
        first, second = sorted(tries())[:2]
        service.wait_for(lambda: second not in tries())
        server.start()
        service.wait_to_say("published  t in pg")
        service.stop()
        assert pg("SELECT v FROM t") == [("1",)]
    assert (len(tries()), tries()[-1], service.said().count("HTTP Error 404")) == (2, first, 1)


def test_status_tells_a_killed_service_from_a_stopped_one(project, start_watch):
    def pulse(later=0):
        return eltkit.status(project.root, now=time.time() + later).watch

    project.feed()
    service = start_watch()
    service.wait_for(pulse)
    assert pulse().alive
    service.stop()
    assert pulse() is None
    service = start_watch()
    service.wait_for(pulse)
    service.process.kill()
    assert not pulse(60).alive


def test_a_file_that_waits_at_the_start_is_not_late(project, start_watch, site):
    project.feed(sla="1h", notify=site.url, notify_on="success")
    project.write("hooks/t.pre.sh", "sleep 1.5")
    project.drop("t_1.csv", "v\n1\n")
    service = start_watch()
    service.wait_for(lambda: "success" in site.events())
    service.stop()
    assert site.events() == ["success"]


def test_a_writer_that_closes_and_comes_back_is_waited_for(project, start_watch):
    project.feed()
    service = start_watch()
    deliver(project, "t_0.csv", "v\n0\n")
    service.wait_for(lambda: loaded(project) and engine_rows(project, "FROM t"))
    for part, pause in [("v\n1", 1.5), ("0\n", 1.5), ("20\n", 0)]:
        with (project.root / "data/incoming/t_1.csv").open("a") as writer:
            writer.write(part)
        time.sleep(pause)
    service.wait_for(lambda: len(loaded(project)) == 2)
    service.stop()
    assert project.column("SELECT v FROM t") == ["0", "10", "20"]


def test_rows_that_pass_through_leave_the_engine_as_each_file_goes_out(project, start_watch):
    project.output("lake", {"type": "lake", "path": "lake"})
    project.feed("v N integer", keep_rows="N")
    service = start_watch("--target", "lake")
    for number in (1, 2):
        deliver(project, f"t_{number}.csv", f"v\n{number}\n")
        service.wait_for(lambda number=number: service.said().count("1 row sent") == number)
        service.wait_for(lambda: engine_rows(project, "FROM t") == [])
    assert duckdb.sql(f"SELECT v FROM '{project.root}/lake/t/*.parquet' ORDER BY v").fetchall() == [(1,), (2,)]
