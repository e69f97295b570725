"""Inboxes on S3, SFTP, FTP and FTPS."""

import hashlib
import os
import time
from contextlib import ExitStack, closing

import pytest
import yaml

import eltkit
from eltkit.errors import ProjectError
from eltkit.history.store import Store, journal_path
from tests.support import servers
from tests.support.encryption import PASSPHRASE, locked_zip
from tests.support.operations import configure, killed_at, loaded
from tests.support.postgres import free_port
from tests.support.servers import HOST, PASSWORD
from tests.support.workspace import statuses

pytest_plugins = ["tests.support.operations"]
LOGIN = {"host": HOST, "user": "etl", "password": PASSWORD}


class Folder:
    def __init__(self, folder, url, downloads):
        self.folder, self.url, self.downloads = folder, url, downloads

    def put(self, name, text):
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / name).write_text(text)

    def names(self):
        return sorted(str(path.relative_to(self.folder)) for path in self.folder.rglob("*") if path.is_file())


class Bucket:
    url = "s3://supplier/out"

    def __init__(self, settings, monkeypatch):
        import boto3

        from eltkit.inboxes.s3 import S3Inbox

        keys = {"aws_access_key_id": "testing", "aws_secret_access_key": "testing", "region_name": "us-east-1"}
        self.client, self.downloads = boto3.client("s3", endpoint_url=settings["endpoint_url"], **keys), []
        self.name = f"bucket-{free_port()}"
        self.client.create_bucket(Bucket=self.name)
        download = S3Inbox.download
        monkeypatch.setattr(S3Inbox, "download", lambda *given: self.downloads.append(given[1]) or download(*given))

    def put(self, name, text):
        self.client.put_object(Bucket=self.name, Key=f"out/{name}", Body=text.encode())

    def names(self):
        return sorted(item["Key"][4:] for item in self.client.list_objects_v2(Bucket=self.name).get("Contents", ()))


@pytest.fixture(scope="module")
def s3():
    with servers.s3_server() as settings:
        yield settings


@pytest.fixture(autouse=True)
def no_cloud(monkeypatch):
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")


@pytest.fixture
def remote(request, project, tmp_path, monkeypatch):
    kind, top = request.param, tmp_path / "server"
    (top / "out").mkdir(parents=True)
    with ExitStack() as stack:
        if kind == "s3":
            settings = request.getfixturevalue("s3")
            bucket = Bucket(settings, monkeypatch)
            configure(project, connections={"supplier": {"type": "s3", "bucket": bucket.name, **settings}})
            yield bucket
            return
        scheme, more = kind.removesuffix("-old"), {}
        if kind == "sftp":
            port, known, downloads = stack.enter_context(servers.sftp_server(top))
            more = {"known_hosts": str(project.write("known_hosts", known))}
        elif kind == "ftps":
            certificates = request.getfixturevalue("certificates")
            port, downloads = stack.enter_context(servers.ftp_server(top, certificates.server_file))
            more = {"ca_file": certificates.ca_file}
        else:
            port, downloads = stack.enter_context(servers.ftp_server(top, without=["MLSD"] * (kind == "ftp-old")))
        configure(project, connections={"supplier": {"type": scheme, "port": port, **LOGIN, **more}})
        yield Folder(top / "out", f"{scheme}://supplier/out", downloads)


def on(*kinds):
    return pytest.mark.parametrize("remote", kinds or ["s3", "sftp", "ftp", "ftp-old", "ftps"], indirect=True)


@on()
def test_a_file_that_is_left_in_place_is_downloaded_once(project, remote):
    project.feed("v N integer", inbox=remote.url, settle="0", resend="replace")
    remote.put("t_1.csv", "v\n1\n")
    remote.put("t_2.csv", "v\nbad\n")
    remote.put("other.csv", "v\n9\n")
    report = project.run()
    assert statuses(report) == {"t_1.csv": "loaded", "t_2.csv": "failed"}
    assert "other.csv stays" in report.warnings[0]
    # S3 fetches several files at once, in no fixed order.
    assert (project.run().files, sorted(remote.downloads)) == ([], ["t_1.csv", "t_2.csv"])
    remote.put("t_1.csv", "v\n11\n")
    assert statuses(project.run()) == {"t_1.csv": "loaded"}
    assert project.column("SELECT v FROM t") == [11]
    assert remote.names() == ["other.csv", "t_1.csv", "t_2.csv"]
    assert project.files("fail") == ["t_2.csv", "t_2.csv.errors.txt"]


@on()
@pytest.mark.parametrize(("action", "left"), [("move", ["archive/t_1.csv", "fail/t_2.csv"]), ("delete", ["t_2.csv"])])
def test_a_file_is_moved_or_deleted_after_its_verdict(project, remote, action, left):
    project.feed("v N integer", inbox=remote.url, settle="0", after_load=action)
    remote.put("t_1.csv", "v\n1\n")
    remote.put("t_2.csv", "v\nbad\n")
    project.run()
    assert [name.replace(name.partition("/")[2][:16], "") for name in remote.names()] == left
    assert project.run().files == []


@on("sftp")
@pytest.mark.parametrize(
    "place",
    [
        "eltkit.engine.fetched:FetchedFiles.change",
        "eltkit.engine.fetched:FetchedFiles.decide",
        "eltkit.load.archive:file_away",
        "eltkit.ingest.downloads:Downloads.finish",
    ],
)
def test_a_crash_neither_loses_nor_repeats_a_remote_file(project, remote, place):
    project.feed(inbox=remote.url, settle="0", after_load="delete")
    remote.put("t_1.csv", "v\n1\n")
    killed_at(project, place, "run")
    assert remote.names() == ["t_1.csv"]
    assert project.run().ok
    assert (project.column("SELECT v FROM t"), remote.names(), project.files("archive")) == (["1"], [], ["t_1.csv"])


@on("ftp")
def test_a_file_that_grows_on_the_server_waits(project, remote, monkeypatch):
    project.feed(inbox=remote.url)
    remote.put("t_1.csv", "v\n1")
    with monkeypatch.context() as patch:
        patch.setattr("eltkit.ingest.downloads.sleep", lambda _: remote.put("t_1.csv", "v\n12\n"))
        report = project.run()
    assert (statuses(report), report.ok) == ({"t_1.csv": "waiting"}, True)
    project.feed(inbox=remote.url, settle="0")
    project.run()
    assert project.column("SELECT v FROM t") == ["12"]


@on("s3")
def test_a_remote_file_waits_for_its_marker(project, remote):
    project.feed(inbox=remote.url, done_marker=".ok", after_load="delete")
    remote.put("t_1.csv", "v\n1\n")
    assert (statuses(project.run()), remote.downloads) == ({"t_1.csv": "waiting"}, [])
    remote.put("t_1.ok", "")
    assert (statuses(project.run()), remote.names()) == ({"t_1.csv": "loaded"}, [])


@on("ftp")
def test_a_dry_run_connects_to_nothing_and_a_second_engine_is_refused(project, remote):
    project.feed(inbox=remote.url, settle="0")
    remote.put("t_1.csv", "v\n1\n")
    assert (project.run(dry_run=True).files, remote.downloads) == ([], [])
    project.run()
    text = (project.root / "profiles.yml").read_text()
    project.write("profiles.yml", text.replace("warehouse.duckdb", "dev.duckdb"))
    with pytest.raises(ProjectError, match="serves the engine"):
        project.run()


@on("sftp")
def test_watch_polls_a_remote_inbox(project, remote, start_watch):
    project.feed(inbox=remote.url, settle="0.1s", poll="0.2s")
    service = start_watch()
    for name in ("t_1.csv", "t_2.csv"):
        remote.put(f"{name}.part", f"v\n{name}\n")
        (remote.folder / f"{name}.part").rename(remote.folder / name)
        service.wait_for(lambda name=name: name in loaded(project))
    service.stop()
    assert remote.downloads == ["t_1.csv", "t_2.csv"]


@on("sftp")
@pytest.mark.parametrize("known", ["none", "another"])
def test_an_unknown_or_changed_host_key_is_refused(project, remote, known):
    import asyncssh

    host = (project.root / "known_hosts").read_text().split()[0]
    other = asyncssh.generate_private_key("ssh-ed25519").export_public_key().decode()
    project.write("known_hosts", f"{host} {other}" if known == "another" else "")
    project.feed(inbox=remote.url)
    remote.put("t_1.csv", "v\n1\n")
    done = project.cli("run")
    assert (done.returncode, remote.downloads) == (1, [])
    assert "host key" in done.stderr.lower()


@pytest.mark.external
def test_sftp_logs_in_with_a_key(project, tmp_path):
    import asyncssh

    key = asyncssh.generate_private_key("ssh-ed25519")
    project.write("id", key.export_private_key())
    (tmp_path / "t_1.csv").write_text("v\n1\n")
    with servers.sftp_server(tmp_path, key) as (port, known, _):
        project.write("known_hosts", known)
        login = {
            "type": "sftp",
            "host": HOST,
            "port": port,
            "user": "etl",
            "key_file": "id",
            "known_hosts": "known_hosts",
        }
        configure(project, connections={"supplier": login})
        project.feed(inbox="sftp://supplier", settle="0")
        assert statuses(project.run()) == {"t_1.csv": "loaded"}


@pytest.mark.external
def test_ftps_refuses_a_certificate_that_it_cannot_verify(project, tmp_path, certificates):
    with servers.ftp_server(tmp_path, certificates.server_file) as (port, _):
        project.feed(inbox=f"ftps://etl:{PASSWORD}@{HOST}:{port}/")
        assert "certificate verify failed" in project.run().errors[0]


@pytest.mark.external
def test_a_login_comes_from_the_environment_and_no_secret_is_shown(project, tmp_path, monkeypatch):
    (tmp_path / "t_1.csv").write_text("v\n1\n")
    with servers.ftp_server(tmp_path) as (port, _):
        project.feed(inbox=f"ftp://etl:wrong{PASSWORD}@{HOST}:{port}/", settle="0")
        done = project.cli("run")
        assert (done.returncode, "530" in done.stderr) == (1, True)
        assert PASSWORD not in done.stdout + done.stderr + project.cli("history").stdout
        project.feed(inbox=f"ftp://etl@{HOST}:{port}/", settle="0")
        monkeypatch.setenv("ELTKIT_FTP_PASSWORD", PASSWORD)
        assert statuses(project.run()) == {"t_1.csv": "loaded"}


def test_s3_takes_its_login_from_the_usual_variables(project, s3, monkeypatch):
    bucket = Bucket(s3, monkeypatch)
    bucket.put("t_1.csv", "v\n1\n")
    bucket.put("t_..\\2.csv", "v\n2\n")
    names = {
        "ACCESS_KEY_ID": "a",
        "SECRET_ACCESS_KEY": "b",
        "DEFAULT_REGION": "us-east-1",
        "ENDPOINT_URL": s3["endpoint_url"],
    }
    project.feed(inbox=f"s3://{bucket.name}/out/")
    done = project.cli("run", env=os.environ | {f"AWS_{name}": value for name, value in names.items()})
    assert (done.returncode, project.column("SELECT v FROM t")) == (0, ["1"])
    assert "its name can't be used" in done.stderr


def test_an_inbox_that_is_down_holds_up_no_other_feed(project):
    project.write("rules.csv", f"name,inbox\nfar,ftp://{HOST}:{free_port()}/\nt,\n")
    project.drop("t_1.csv", "v\n1\n")
    report = project.run()
    assert (statuses(report), report.ok) == ({"t_1.csv": "loaded"}, False)
    assert report.errors[0].startswith("far: can't use ftp://")
    assert eltkit.past_runs(project.root)[0].errors == report.errors


@on("ftp")
def test_an_upload_that_stalls_within_a_line_is_not_loaded_and_deleted(project, remote, monkeypatch):
    project.feed(inbox=remote.url, after_load="delete")
    remote.put("t_1.csv", "v\n1")
    monkeypatch.setattr("eltkit.ingest.readiness.DOUBTFUL_SETTLE", 60)
    monkeypatch.setattr("eltkit.ingest.downloads.sleep", lambda s: s > 2 and remote.put("t_1.csv", "v\n12\n"))
    assert (statuses(project.run()), remote.names()) == ({"t_1.csv": "waiting"}, ["t_1.csv"])


@on("s3")
def test_an_object_that_is_sent_again_at_the_last_moment_is_not_deleted(project, remote, monkeypatch):
    from eltkit.inboxes.s3 import S3Inbox

    project.feed(inbox=remote.url, after_load="delete", resend="replace")
    remote.put("t_1.csv", "v\n1\n")
    delete = S3Inbox.delete
    with monkeypatch.context() as patch:
        patch.setattr(S3Inbox, "delete", lambda *given: remote.put("t_1.csv", "v\n2\n") or delete(*given))
        project.run()
    project.run()
    assert (project.column("SELECT v FROM t"), remote.names()) == (["2"], [])


@on("ftp-old")
@pytest.mark.parametrize(("answer", "ok"), [("450 No files found", True), ("550 Permission denied", False)])
def test_an_empty_folder_is_no_fault_however_the_server_says_so(project, remote, monkeypatch, answer, ok):
    monkeypatch.setattr("pyftpdlib.handlers.FTPHandler.ftp_NLST", lambda handler, _: handler.respond(answer))
    project.feed(inbox=remote.url)
    assert project.run().ok == ok


@on("ftp-old")
def test_a_server_that_refuses_size_does_not_hide_its_files(project, remote, monkeypatch, tmp_path):
    project.feed(inbox=remote.url, settle="0")
    remote.put("t_1.csv", "k\n1\n")
    monkeypatch.setattr("pyftpdlib.handlers.FTPHandler.ftp_SIZE", lambda handler, _: handler.respond("550 Denied."))
    assert "t_1.csv: the server won't give its size and time" in project.run().errors[0]


@on()
@pytest.mark.parametrize("action", ["leave", "move", "delete"])
def test_files_in_subfolders_load_once(project, remote, action):
    project.feed("v N integer", inbox=remote.url, settle="0", files="**/e.csv", after_load=action)
    for name, value in {"2025/12/e.csv": 1, "2026/01/e.csv": 2, "2026/02/e.csv": "bad"}.items():
        remote.put(name, f"v\n{value}\n")
    assert statuses(project.run()) == {"2025/12/e.csv": "loaded", "2026/01/e.csv": "loaded", "2026/02/e.csv": "failed"}
    remote.put("2019/01/e.csv", "v\n0\n")
    assert statuses(project.run()) == {"2019/01/e.csv": "loaded"}
    assert project.files("archive") == ["2019/01/e.csv", "2025/12/e.csv", "2026/01/e.csv"]
    left = {
        "leave": ["2019/01", "2025/12", "2026/01", "2026/02"],
        "move": ["archive/2019/01", "archive/2025/12", "archive/2026/01", "fail/2026/02"],
        "delete": ["2026/02"],
    }
    assert [name.rpartition("/")[0] for name in remote.names()] == left[action]
    assert not list((project.root / "data/spool").glob("*/*/"))


@on("s3", "sftp", "ftp")
def test_a_remote_file_waits_for_its_checksum_and_gets_another_try_with_a_new_one(project, remote):
    project.feed(inbox=remote.url, settle="0", checksum=".md5", after_load="delete")
    remote.put("t_1.csv", "v\n1\n")
    assert (statuses(project.run()), remote.downloads) == ({"t_1.csv": "waiting"}, [])
    remote.put("t_1.csv.md5", "0" * 32)
    assert statuses(project.run()) == {"t_1.csv": "failed"}
    assert project.run().files == []
    remote.put("t_1.csv.md5", hashlib.md5(b"v\n1\n").hexdigest() + "\n")
    assert statuses(project.run()) == {"t_1.csv": "loaded"}
    assert (remote.names(), [name for name in project.files("spool") if "t_1" in name]) == ([], [])


@on("s3")
def test_objects_in_glacier_hold_up_no_others(project, remote):
    project.feed(inbox=remote.url)
    for number in (1, 2, 3, 4):
        remote.client.put_object(Bucket=remote.name, Key=f"out/t_{number}.csv", Body=b"v\n0\n", StorageClass="GLACIER")
    remote.put("t_5.csv", "v\n5\n")
    report = project.run()
    assert (len(report.errors), statuses(report)["t_5.csv"]) == (4, "loaded")
    assert "t_1.csv" in report.errors[0] and "Restore it" in report.errors[0]


@on("s3", "sftp", "ftp-old")
def test_a_poll_lists_few_of_the_old_folders_and_in_time_finds_a_file_in_any(project, remote):
    from eltkit.inboxes.inbox import inboxes_of
    from eltkit.inboxes.remote import connected
    from eltkit.inboxes.tree import Tree
    from eltkit.project.project import read_project

    project.feed(inbox=remote.url, files="**/e.csv")
    for year in range(2020, 2026):
        for month in range(1, 13):
            remote.put(f"{year}/{month:02}/e.csv", "")
    (inbox,), tree, listed = inboxes_of(read_project(project.root)), Tree(), []
    with connected(inbox.address(inbox.project), project.root) as server:
        assert len(tree.poll(inbox, server, {}).files) == 72
        list_folder, server.list_folder = server.list_folder, lambda path: listed.append(path) or list_folder(path)
        remote.put("2026/01/e.csv", "")
        assert "2026/01/e.csv" in tree.poll(inbox, server, {}).files
        assert len(listed) < 25
        remote.put("2022/06/late/e.csv", "")
        assert any("2022/06/late/e.csv" in tree.poll(inbox, server, {}).files for _ in range(9))


@on("s3")
def test_encrypted_files_in_subfolders_with_checksums_replay_from_an_archive_on_s3(project, remote, s3):
    bucket, key = {"type": "s3", "bucket": remote.name, **s3}, {"type": "zip", "password": PASSPHRASE}
    configure(project, connections={"supplier": bucket, "key": key})
    settings = {"files": "**/e.csv", "checksum": ".md5", "decrypt": "key", "archive": f"{remote.url}/kept"}
    project.feed("v N integer", inbox=remote.url, **settings)
    for day in (1, 2, 3):
        content = locked_zip({"e.csv": f"v\n{day}\n{day}7\n"})
        for suffix, body in (("", content), (".md5", hashlib.md5(content).hexdigest())):
            remote.client.put_object(Bucket=remote.name, Key=f"out/2026/01/0{day}/e.csv.zip{suffix}", Body=body)
    assert list(statuses(project.run()).values()) == ["loaded"] * 3
    assert eltkit.unload("2026/01/03/e.csv.zip", project.root).ok
    assert eltkit.forget("v = 27", project.root, select="t").ok
    (project.root / "warehouse.duckdb").unlink()
    report = project.run()
    assert (report.ok, report.files, project.column("SELECT v FROM t ORDER BY v")) == (True, [], [1, 2, 17])


def put_old(remote, name, text, age=7200):
    remote.put(name, text)
    os.utime(remote.folder / name, (time.time() - age,) * 2)


@on("ftp")
@pytest.mark.parametrize("event", ["empty folder", "new address", "lost engine"])
def test_a_file_that_was_retried_and_unloaded_is_not_fetched_again(project, remote, event):
    project.feed("v N varchar(1)", inbox=remote.url, settle="0")
    put_old(remote, "t_1.csv", "v\na\n")
    put_old(remote, "t_2.csv", "v\nbad\n")
    project.run()
    project.feed("v N text", inbox=remote.url, settle="0")
    eltkit.retry((), project.root)
    eltkit.unload(["t_2.csv"], project.root)
    if event == "empty folder":
        away = remote.folder.rename(remote.folder.with_name("away"))
        remote.folder.mkdir()
        assert project.run().ok
        away.replace(remote.folder)
    elif event == "new address":
        profiles = project.root / "profiles.yml"
        profiles.write_text(profiles.read_text().replace("supplier", "vendor"))
        project.feed(inbox="ftp://vendor/out", settle="0")
    else:
        (project.root / "warehouse.duckdb").unlink()
    put_old(remote, "t_3.csv", "v\nc\n")
    assert statuses(project.run()) == {"t_3.csv": "loaded"}
    assert project.column("SELECT v FROM t ORDER BY v") == ["a", "c"]


@on("ftp")
def test_a_part_that_waits_gives_way_to_its_correction(project, remote):
    project.feed(inbox=remote.url, settle="0", delivery=r"qr/t_(\d+)_/", parts=2)
    for name, value in (("t_1_a.csv", "wrong"), ("t_1_a.csv", "corrected"), ("t_1_b.csv", "other")):
        put_old(remote, name, f"v\n{value}\n")
        assert project.run().ok
    assert project.column("SELECT v FROM t ORDER BY v") == ["corrected", "other"]


@on("ftp")
def test_watch_loads_a_version_that_waited_behind_one_in_the_spool(project, remote, start_watch):
    project.feed(inbox=remote.url, settle="0", poll="0.2s", resend="add")
    put_old(remote, "t.csv", "v\nfirst\n")
    killed_at(project, "eltkit.engine.fetched:FetchedFiles.decide", "run")
    put_old(remote, "t.csv", "v\nsecond\n")
    service = start_watch()
    service.wait_for(lambda: len(loaded(project)) == 2)
    service.stop()
    assert project.column("SELECT v FROM t ORDER BY file_id") == ["first", "second"]


@on("ftp", "ftp-old", "sftp")
def test_an_old_marker_does_not_vouch_for_a_new_file_and_a_long_wait_is_a_problem(project, remote):
    project.feed(inbox=remote.url, done_marker=".ok", mode="replace", settle="0")
    put_old(remote, "t.csv", "v\nwhole\n", 90000)
    put_old(remote, "t.ok", "", 90000)
    project.run()
    put_old(remote, "t.csv", "v\nhal")
    assert statuses(project.run()) == {"t.csv": "waiting"}
    assert [problem.code for problem in eltkit.status(project.root).open] == ["waiting"]
    put_old(remote, "t.ok", "", 60)
    assert statuses(project.run()) == {"t.csv": "loaded"}
    assert eltkit.status(project.root).open == []


@on("ftp")
@pytest.mark.parametrize("local", [False, True])
def test_a_marker_stays_until_the_last_file_that_it_stands_for_has_loaded(project, remote, local):
    place = f"{remote.folder}," if local else f"{remote.url},delete"
    project.write("rules.csv", f"name,files,inbox,after_load,done_marker\na,*.csv,{place},.ok\nb,*.json,{place},.ok\n")
    for name, text in {"day.csv": "v\n1\n", "day.json": '{"v": 1}', "day.pdf": "", "day.ok": ""}.items():
        put_old(remote, name, text)
    assert statuses(project.run(select=["a"])) == {"day.csv": "loaded"}
    assert statuses(project.run(select=["b"])) == {"day.json": "loaded"}
    assert remote.names() == ["day.pdf"]


@on("ftp")
def test_a_file_is_fetched_only_once_its_second_has_passed(project, remote, monkeypatch):
    project.feed(inbox=remote.url, settle="0")
    put_old(remote, "t_1.csv", "v\n1\n")
    second, pauses = int((remote.folder / "t_1.csv").stat().st_mtime), []
    monkeypatch.setattr("eltkit.ingest.downloads.time", lambda: second + 0.25)
    monkeypatch.setattr("eltkit.ingest.downloads.sleep", pauses.append)
    project.run()
    assert pauses[0] == 0.75


@on("ftp")
def test_any_kind_of_space_may_be_in_a_name(project, remote):
    project.feed(inbox=remote.url, settle="0")
    for space in "\u00a0\u202f\u3000":
        put_old(remote, f"t{space}1.csv", f"v\n{ord(space)}\n")
    assert list(statuses(project.run()).values()) == ["loaded"] * 3


@on("ftp")
def test_the_files_that_came_before_a_connection_broke_are_loaded(project, remote, monkeypatch):
    from pyftpdlib.handlers import FTPHandler

    send = FTPHandler.ftp_RETR

    def twice_a_session(handler, file):
        handler.sent = getattr(handler, "sent", 0) + 1
        return handler.close() if handler.sent > 2 else send(handler, file)

    monkeypatch.setattr(FTPHandler, "ftp_RETR", twice_a_session)
    project.feed(inbox=remote.url, settle="0", after_load="delete")
    for number in range(6):
        put_old(remote, f"t_{number}.csv", f"v\n{number}\n")
    assert [(project.run().ok, len(remote.names())) for _ in range(3)] == [(False, 4), (False, 2), (True, 0)]
    assert project.column("SELECT v FROM t ORDER BY file_id") == list("012345")


def test_each_team_hears_once_that_a_shared_inbox_is_gone(project, site):
    configure(project, connections={name: {"type": "webhook", "url": f"{site.url}/{name}"} for name in "xy"})
    project.write("rules.csv", "name,inbox,notify\na,gone,x\nb,gone,y\nc,gone,y\n")
    assert [problem.node for problem in project.run().problems if problem.code == "feed"] == ["a", "b"]


def test_status_calls_every_feed_of_an_inbox_failed_until_one_of_them_reaches_it(project):
    project.write("rules.csv", "name,inbox\na,gone\nb,gone\nc,\n")
    project.run()
    status = eltkit.status(project.root)
    assert ([status.has_failed(name) for name in "abc"], len(status.open)) == ([True, True, False], 1)
    (project.root / "gone").mkdir()
    assert project.run(select="b").ok
    assert eltkit.status(project.root).ok


def test_an_inbox_fault_is_dismissed_by_any_of_its_feeds(project):
    project.write("rules.csv", "name,inbox\na,gone\nb,gone\n")
    project.run()
    eltkit.dismiss("b", project.root)
    assert eltkit.status(project.root).ok


def test_an_inbox_that_was_mistyped_is_no_problem_once_it_is_corrected(project):
    project.write("rules.csv", "name,inbox\na,gone\n")
    assert not project.run().ok
    project.write("rules.csv", "name\na\n")
    assert project.run().ok
    assert eltkit.status(project.root).ok


@on("ftp")
def test_a_scheduled_feed_waits_for_a_file_to_settle(project, remote, start_watch):
    project.feed(inbox=remote.url, schedule="@yearly", settle="0.3s")
    put_old(remote, "t_1.csv", "v\n1\n")
    with closing(Store(journal_path(project.root / "warehouse.duckdb"))) as store:
        store.set_clock("schedule t", 1)
    service = start_watch()
    service.wait_for(lambda: loaded(project))
    service.stop()


@on("ftp")
def test_watch_calls_no_feed_late_while_its_first_file_settles_and_sees_a_stray_go(project, remote, site, start_watch):
    profile = yaml.safe_load((project.root / "profiles.yml").read_text())["test"]
    configure(project, connections=profile["connections"] | {"team": {"type": "webhook", "url": f"{site.url}/hook"}})
    project.feed(inbox=remote.url, poll="0.2s", sla="26h", notify="team")
    put_old(remote, "t_1.csv", "v\n1\n")
    put_old(remote, "other.csv", "v\n1\n")
    service = start_watch()
    service.wait_for(lambda: loaded(project) and eltkit.status(project.root).open)
    (remote.folder / "other.csv").unlink()
    service.wait_for(lambda: not eltkit.status(project.root).open)
    service.stop()
    assert "is late" not in str(site.posts) and "is not loaded" in str(site.posts)
