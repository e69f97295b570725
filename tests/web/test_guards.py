"""Who is answered, what stays hidden, and how the server starts."""

import os
import socket
import time

import psutil
import pytest

from tests.support.site import words

WHICH = "?feed=orders&name=orders_2.csv"
PAGES = [
    *("/", "/failed", "/runs", "/runs/1", "/steps", "/files", "/graph", "/feeds", "/feeds/edit"),
    *(path + WHICH for path in ("/failed/file", "/failed/errors.csv", "/files/story")),
    *("/node?name=orders", "/node?name=totals", "/feeds/edit?name=orders"),
]


def test_every_request_needs_the_token_this_host_and_this_site(orders, serve):
    site = serve()
    elsewhere = [{"Host": "rebound.example"}, {"Host": "localhost.example"}, {"Origin": "http://example.com"}]
    elsewhere += [{"Origin": "null"}, {"Sec-Fetch-Site": "cross-site"}, {"Sec-Fetch-Site": "same-site"}]
    for path in [*PAGES, "/static/base.css", "/failed/download" + WHICH]:
        assert site.client.get(site.base + path).status_code == 200, path
        for wrong in ({}, {"token": "é"}, {"token": site.token[:-1]}):
            assert site.stranger.get(site.base + path, params=wrong).status_code == 403
        for headers in elsewhere:
            refusal = site.stranger.get(site.base + path, params={"token": site.token}, headers=headers)
            assert (refusal.status_code, len(refusal.cookies), "orders" in refusal.text) == (403, 0, False)


def test_change_needs_the_forms_key(orders, serve):
    site = serve()
    answer = site.submit(site.get("/feeds/edit"), {"action": "save", "cell-name": "x", "key": ""})
    assert answer.status_code == 403
    assert "x" not in (orders.root / "rules.csv").read_text()


def test_read_only_refuses_every_change(orders, serve):
    site, before = serve("--read-only"), orders.files("")
    file, feed = site.get("/failed/file" + WHICH), site.get("/feeds/edit")
    for action in ("check", "resubmit", "force", "restore"):
        assert site.submit(file, {"action": action, "text-3-1": "3,Faro,2"}).status_code == 403
    assert site.submit(feed, {"action": "save", "cell-name": "x"}).status_code == 403
    assert orders.files("") == before


def test_no_name_or_link_leads_outside_the_project(orders, serve, tmp_path):
    (outside := tmp_path / "orders_9.csv").write_text("id,shop,price\n1,OUTSIDE,1\n")
    for folder in ("fail", "incoming"):
        (orders.root / "data" / folder / outside.name).symlink_to(outside)
    orders.write(f"data/fail/{outside.name}.errors.txt", "")
    site = serve()
    editor = site.get("/feeds/edit", name="orders")
    for name in (outside.name, str(outside), f"../../../{outside.name}", "../../rules.csv", "..", "a\0b", "x" * 300):
        for path in ("/failed/file", "/failed/download", "/failed/errors.csv", "/files/story", "/node", "/feeds/edit"):
            assert site.get(path, feed="orders", name=name).status_code == 404, (path, name)
    for sample in (str(outside), f"../{outside.name}", f"data/incoming/{outside.name}", "rules.csv"):
        assert "Choose a sample" in words(site.submit(editor, {"sample": sample}, to="/feeds/preview?name=orders"))
    assert site.get("/static/%2e%2e/app.py").status_code == 404
    site.submit(editor, {"action": "sample"}, files={"upload": (str(tmp_path / "planted.csv"), b"a\n1\n")})
    assert not (tmp_path / "planted.csv").exists()
    (orders.root / "data/fail/edited").symlink_to(tmp_path)
    assert site.submit(site.get("/failed/file" + WHICH), {"action": "check", "text-3-1": "3,Faro,2"}).status_code == 422
    assert not (tmp_path / "orders_2.csv").exists()


def test_secrets_never_show_and_survive_edits(orders, serve):
    hook, inbox = "http://127.0.0.1:9/hooks/s3cr3t-path", "sftp://me:s3cr3t-login@127.0.0.1:9/in"
    orders.output("pg", {"type": "postgres", "host": "127.0.0.1", "password": "s3cr3t-'word"})
    orders.write("hooks/orders.pre.sh", "echo key $API_TOKEN")
    orders.model("totals", "SELECT '{{ env_var('API_TOKEN') }}' AS a FROM {{ ref('orders') }}")
    env = os.environ | {"API_TOKEN": "s3cr3t-token"}
    orders.drop("orders_2.csv", "id,shop,price\n1,s3cr3t-'word,x\n2,Lisbon,1\n")
    orders.cli("run", env=env)
    orders.write("rules.csv", f"name,notify,inbox\norders,{hook},\nfar,,{inbox}\n")
    site = serve(env=env)
    for path in [*PAGES, "/runs/2", "/node?name=target:pg", "/feeds/edit?name=far"]:
        page = site.client.get(site.base + path)
        assert (page.status_code, "s3cr3t" in page.text) == (200, False), path
    assert "key ***" in site.text("/runs/2")
    assert "SELECT '***' AS a" in site.text("/node", name="totals")

    for name in ("orders", "far"):
        site.submit(site.get("/feeds/edit", name=name), {"action": "save", "cell-owner": "Bo"})
    assert (orders.root / "rules.csv").read_text() == f"name,notify,inbox,owner\norders,{hook},,Bo\nfar,,{inbox},Bo\n"
    moved = {"action": "save", "cell-inbox": "sftp://me:***@localhost:9/in"}
    assert "type the secret in again" in words(site.submit(site.get("/feeds/edit", name="far"), moved))
    page = site.submit(site.get("/failed/file" + WHICH), {"action": "check", "text-3-1": "2,Faro,1"})
    assert site.submit(page, {"action": "check", "text-2-1": "1,***,1"}).status_code == 422
    assert (orders.root / "data/fail/orders_2.csv").read_text() == "id,shop,price\n1,s3cr3t-'word,x\n2,Faro,1\n"


def test_bad_arguments_get_a_plain_answer(orders, serve):
    site = serve()
    for path in ("/runs?before=x", "/files?since=31/01", "/files?until=9999-12-31", "/failed/file", "/graph?select=("):
        assert site.client.get(site.base + path).status_code == 400, path
    for path in ("/runs/0", "/runs/99", "/runs/" + "9" * 30, "/failed/jobs/1", "/node?name=source:x"):
        assert site.client.get(site.base + path).status_code == 404, path
    assert site.get("/runs/1", after=1, id=5, _external=1, endpoint="x").status_code == 200


def test_it_listens_on_loopback_alone(orders, serve):
    port = int(serve().origin.rpartition(":")[2])
    addresses = [link.laddr for child in psutil.Process().children() for link in child.net_connections()]
    assert {address.ip for address in addresses if address.port == port} == {"127.0.0.1"}


@pytest.mark.slow
def test_busy_port_and_missing_project_are_explained(orders, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        done = orders.cli("ui", "--no-browser", "--port", str(taken.getsockname()[1]))
    assert (done.returncode, "Choose another with --port" in done.stderr) == (1, True)
    done = orders.cli("ui", "--no-browser", "--project-dir", str(tmp_path))
    assert (done.returncode, "eltkit init" in done.stderr) == (2, True)


def test_browser_is_opened_with_a_token_that_works_once(orders, serve, tmp_path):
    opened = tmp_path / "opened"
    (script := tmp_path / "browser").write_text(f'#!/bin/sh\necho "$1" > {opened}.part && mv {opened}.part {opened}\n')
    script.chmod(0o755)
    site = serve(env=os.environ | {"BROWSER": str(script)}, browser=True)
    deadline = time.monotonic() + 30
    while not opened.exists() and time.monotonic() < deadline:
        time.sleep(0.05)
    address = opened.read_text().strip()
    assert site.token not in address
    assert site.stranger.get(address).status_code == 200
    site.stranger.cookies.clear()
    assert site.stranger.get(address).status_code == 403
