"""Alerts by e-mail and webhook, and lateness."""

import time
from datetime import datetime

import pytest

import eltkit
from eltkit.project.times import sla
from tests.support import servers
from tests.support.operations import configure, killed_at
from tests.support.postgres import free_port
from tests.support.servers import HOST, PASSWORD

pytest_plugins = ["tests.support.operations"]


@pytest.mark.external
def test_a_mail_holds_the_errors_the_lines_and_the_table(project):
    project.feed("k N integer\nisland N varchar(2)", notify="ops@example.com; b@example.com", owner="Trading")
    with servers.mail_server() as (port, messages):
        configure(
            project, connections={"mail": {"type": "smtp", "host": HOST, "port": port, "from": "etl@example.com"}}
        )
        project.load("t_1.csv", "k,island\n1,NI\n")
        project.load("t_2\nBcc: x@example.com.csv", "k,island\n2,NI\n3,NNI\n")
        project.run()
    assert [(message["To"], message["Bcc"]) for message in messages] == [
        ("ops@example.com", None),
        ("b@example.com", None),
    ]
    body = messages[0].get_content()
    for part in ("longer than 2 characters", "3  3,NNI", '"island" VARCHAR', "varchar(2)", "Trading"):
        assert part in body
    assert "2,NI" not in body


@pytest.mark.external
def test_a_login_goes_only_over_verified_tls(project, certificates):
    from aiosmtpd.smtp import AuthResult

    project.feed(notify="ops@example.com", notify_on="success")
    options = {"tls_context": certificates.server_context(), "auth_required": True}
    options["authenticator"] = lambda *given: AuthResult(success=given[-1].password == PASSWORD.encode())
    with servers.mail_server(**options) as (port, messages):
        login = {"type": "smtp", "host": HOST, "port": port, "user": "etl", "password": PASSWORD}
        configure(project, connections={"mail": login})
        project.drop("t_1.csv", "v\n1\n")
        assert "certificate verify failed" in project.run().warnings[0]
        configure(project, connections={"mail": login | {"ca_file": certificates.ca_file}})
        project.run()
    assert [message["Subject"] for message in messages] == ["[eltkit project] t_1.csv loaded, 1 row"]


@pytest.mark.parametrize("status", [503, 400, 302])
def test_an_alert_is_kept_until_it_is_taken(project, site, status):
    project.feed("v N integer", notify=f"{site.url}/{PASSWORD}")
    site.post_status = status
    project.drop("t_1.csv", "v\nx\n")
    (warning,) = project.run().warnings
    assert (str(status) in warning, PASSWORD in warning, eltkit.status(project.root).unsent) == (True, False, 1)
    site.post_status = 200
    assert project.run().warnings == project.run().warnings == []
    (post,) = site.posts
    assert (post["file"], post["errors"][0]["line"], "not a" in post["text"]) == ("t_1.csv", 2, True)


@pytest.mark.parametrize("content", ["v\nx\n", "v\n1\n"])
@pytest.mark.parametrize(
    "place",
    [
        "eltkit.load.archive:file_away",
        "eltkit.runner.finalize:clear_pending",
        "eltkit.notify.dispatcher:deliver",
    ],
)
def test_a_crash_neither_loses_nor_repeats_an_alert(project, site, place, content):
    project.feed("v N integer", notify=site.url, notify_on="failure;success")
    project.drop("t_1.csv", content)
    killed_at(project, place, "run")
    project.run()
    assert site.events() == ["failure" if "x" in content else "success"]


def test_an_outage_is_told_once_until_it_has_cleared(project, site, pg):
    project.write("rules.csv", "name\na\nb\n")
    project.drop("a_1.csv", "v\n1\n")
    project.drop("b_1.csv", "v\n1\n")
    for port, told in [(free_port(), 1), (free_port(), 1), (pg.port, 1), (free_port(), 2)]:
        project.outputs["pg"] = pg.output(port=port, retries=0, password=PASSWORD)
        configure(project, notify="ops", connections={"ops": {"type": "webhook", "url": site.url}})
        project.run(target="pg")
        assert len(site.posts) == told
    assert "a is not published to pg, and 1 more" in site.posts[0]["subject"]
    assert PASSWORD not in str(site.posts)


def test_a_failed_model_job_or_inbox_is_told_once(project, site):
    project.write("rules.csv", f"name,inbox\njob,\nfar,ftp://{HOST}:{free_port()}/\n")
    project.write("hooks/job.pre.sh", "echo disk full; exit 1")
    project.model("m", "select nothing")
    configure(project, notify=site.url)
    project.run()
    project.run(select="m")
    project.run()
    (post,) = site.posts
    assert all(part in post["text"] for part in ("the model m failed", "disk full", "can't use ftp://"))


def test_an_audit_report_is_kept_and_mailed_and_a_dry_run_sends_nothing(project, site):
    project.feed(notify=site.url)
    project.write("hooks/t.audit_report.sql", "select count(*) as n from {{ staged }}")
    project.drop("t_1.csv", "v\n1\n2\n")
    project.run(dry_run=True)
    project.run()
    assert [(post["event"], post["rows"]) for post in site.posts] == [("audit_report", [{"n": "2"}])]
    assert "n=2" in project.cli("history").stdout


def test_a_late_feed_raises_one_alert_and_then_one_escalation(project, site, monkeypatch):
    with servers.web_server() as boss:
        project.feed(sla="2h", notify=site.url, escalate=boss.url, escalate_after="30m")
        project.load("t_1.csv", "v\n1\n")
        start = time.time()
        for hours, events in [(1.9, []), (2.1, ["late"]), (2.2, ["late"]), (2.6, ["late", "escalation"])]:
            monkeypatch.setattr(time, "time", lambda hours=hours: start + hours * 3600)
            project.run()
            project.run()
            assert site.events() == events
        assert boss.events() == ["escalation"]
        project.load("t_2.csv", "v\n2\n")
        assert eltkit.status(project.root).ok


def at(text):
    return text and datetime.fromisoformat(f"2026-{text}+00:00").timestamp()


@pytest.mark.parametrize(
    ("text", "last", "now", "due"),
    [
        ("06:00 UTC", "06-08 05:00", "06-09 05:59", None),
        ("06:00 UTC", "06-08 05:00", "06-09 06:00", "06-09 06:00"),
        ("06:00 UTC", "06-08 23:00", "06-10 01:00", "06-09 06:00"),
        ("06:00 UTC", "06-09 07:00", "06-09 08:00", None),
        ("6:00:00 PM UTC", "06-08 05:00", "06-09 18:30", "06-09 18:00"),
        ("06:00 mon-fri UTC", "06-05 05:00", "06-07 12:00", None),
        ("06:00 mon-fri UTC", "06-05 05:00", "06-08 12:00", "06-08 06:00"),
        ("06:00 Europe/London", "03-28 05:00", "03-29 05:30", "03-29 05:00"),
        ("00:00 UTC", None, "06-09 00:30", "06-09 00:00"),
        ("23:59 UTC", None, "06-09 12:00", None),
        ("1d 2h", "06-08 05:00", "06-09 07:30", "06-09 07:00"),
    ],
)
def test_when_a_file_is_due(text, last, now, due):
    assert sla(text).late_since(at(last), at(now), at(now)) == at(due)


def test_warnings_are_told_on_request_and_not_twice(project, site):
    project.write("rules.csv", f"name,mode,notify,notify_on\nt,replace,{site.url},warning\nu,replace,{site.url},\n")
    project.write("models/t.yml", "models: [{name: t, columns: [{name: b, tests: [{not_null: {severity: warn}}]}]}]")
    for number, content in enumerate(["a,b\n1,2\n", "a\n3\n"]):
        project.drop(f"t_{number}.csv", content)
        project.drop(f"u_{number}.csv", content)
        project.run()
    project.run()
    project.run()
    assert {post["feed"] for post in site.posts} == {"t"} and len(site.posts) <= 2
    assert site.posts[0]["event"] == "warning"
    assert "t_1.csv: it lacks b" in site.posts[0]["text"] and "found 1 row" in site.posts[0]["text"]
