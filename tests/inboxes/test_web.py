"""A file at an HTTP or HTTPS address."""

import pytest

from tests.support import servers
from tests.support.operations import configure
from tests.support.workspace import statuses

pytest_plugins = ["tests.support.operations"]


def test_an_unchanged_file_is_not_downloaded_again(project, site):
    project.feed(inbox=f"{site.url}/t_1.csv", mode="replace")
    site.pages["/t_1.csv"] = 200, {"ETag": '"a"'}, b"v\n1\n"
    assert statuses(project.run()) == {"t_1.csv": "loaded"}
    assert project.run().files == []
    site.pages["/t_1.csv"] = 200, {"ETag": '"b"'}, b"v\n2\n"
    project.run()
    assert project.column("SELECT v FROM t") == ["2"]
    assert [status for _, status, _ in site.gets] == [200, 304, 200]


def test_a_published_sheet_redirects_and_has_no_validator(project, site):
    project.feed(inbox=f"{site.url}/d/e/KEY/pub?output=csv", mode="replace")
    site.pages["/d/e/KEY/pub?output=csv"] = 307, {"Location": "/export"}, b""
    headers = {"Content-Type": "text/csv", "Content-Disposition": 'attachment; filename="../Budget - Sheet1.csv"'}
    site.pages["/export"] = 200, headers, b"v\n1\n"
    assert statuses(project.run()) == {"t.csv": "loaded"}
    assert project.run().files == []
    assert project.files("archive") == ["t.csv"]


@pytest.mark.parametrize(
    ("page", "says"),
    [
        ((200, {"Content-Length": 99}, b"v\n1\n2"), "broke off"),
        ((200, {}, b"<!DOCTYPE html>\n<p>Sign in</p>\n"), "web page"),
        ((200, {}, b"<!-- login -->\n<html>Sign in</html>\n"), "web page"),
        ((200, {"Content-Type": "text/html; charset=utf-8"}, b"Sign in\n"), "web page"),
        ((202, {}, b'{"status": "being prepared"}'), "202"),
        ((206, {}, b"v\n1\n"), "206"),
        ((404, {}, b""), "404"),
    ],
)
def test_what_is_not_the_whole_file_is_not_loaded(project, site, page, says):
    project.feed(inbox=f"{site.url}/t.csv?key={servers.PASSWORD}")
    site.pages[f"/t.csv?key={servers.PASSWORD}"] = page
    report = project.run()
    assert (report.files, says in report.errors[0], servers.PASSWORD in report.errors[0]) == ([], True, False)


def test_a_token_does_not_follow_a_redirect_to_another_server(project, site):
    with servers.web_server() as other:
        host, port = site.url.removeprefix("http://").split(":")
        configure(project, connections={"api": {"type": "http", "host": host, "port": port, "token": "abc"}})
        project.feed(inbox="http://api/a")
        site.pages = {"/a": (302, {"Location": "/b"}, b""), "/b": (302, {"Location": f"{other.url}/t.csv"}, b"")}
        other.pages["/t.csv"] = 200, {}, b"v\n1\n"
        assert statuses(project.run()) == {"t.csv": "loaded"}
    assert [token for *_, token in site.gets + other.gets] == ["Bearer abc", "Bearer abc", None]


@pytest.mark.external
def test_https_is_verified(project, certificates):
    with servers.web_server(certificates.server_context()) as site:
        site.pages["/t.csv"] = 200, {}, b"v\n1\n"
        project.feed(inbox=f"{site.url}/t.csv")
        assert "certificate verify failed" in project.run().errors[0]
        login = {"type": "https", "host": site.url.removeprefix("https://"), "ca_file": certificates.ca_file}
        configure(project, connections={"api": login})
        project.feed(inbox="https://api/t.csv")
        assert statuses(project.run()) == {"t.csv": "loaded"}


def test_a_token_of_the_environment_goes_to_one_host(project, site, monkeypatch):
    site.pages["/a.csv"] = site.pages["/b.csv"] = 200, {}, b"v\n1\n"
    project.write("rules.csv", f"name,inbox\na,{site.url}/a.csv\nb,{site.url.replace('127.0.0.1', 'localhost')}/b.csv")
    monkeypatch.setenv("ELTKIT_HTTP_TOKEN", "for-a-alone")
    done = project.cli("run")
    assert (done.returncode, "Set ELTKIT_HTTP_HOST" in done.stderr, site.gets) == (2, True, [])
    monkeypatch.setenv("ELTKIT_HTTP_HOST", "127.0.0.1")
    assert project.run().ok
    assert sorted(site.gets) == [("/a.csv", 200, "Bearer for-a-alone"), ("/b.csv", 200, None)]


def test_a_connection_that_asks_for_tls_is_never_used_without_it(project, site):
    configure(project, connections={"api": {"type": "https", "host": site.url.partition("//")[2], "token": "mine"}})
    project.feed(inbox="http://api/t.csv")
    assert (project.run().ok, site.gets) == (False, [])


def test_addresses_that_differ_only_before_an_at_sign_are_two_inboxes(project, site):
    site.pages["/a@v1.csv"], site.pages["/b@v1.csv"] = (200, {}, b"v\n1\n"), (200, {}, b"v\n2\n")
    project.write("rules.csv", f"name,inbox\na,{site.url}/a@v1.csv\nb,{site.url}/b@v1.csv")
    project.run()
    assert project.rows("SELECT a.v, b.v FROM a, b") == [("1", "2")]


def test_a_renamed_feed_replaces_the_download_that_was_named_after_it(project, site):
    project.feed(inbox=f"{site.url}/export", resend="replace")
    site.pages["/export"] = 200, {}, b"v\n1\n"
    project.run()
    project.feed(name="u", inbox=f"{site.url}/export", resend="replace", renamed_from="t")
    site.pages["/export"] = 200, {}, b"v\n2\n"
    assert statuses(project.run()) == {"u.csv": "loaded"}
    assert project.column("SELECT v FROM u") == ["2"]
