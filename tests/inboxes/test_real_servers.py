"""What real vsftpd and OpenSSH servers do that their stand-ins don't."""

import os
import subprocess
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.support import daemons
from tests.support.operations import configure
from tests.support.workspace import statuses

pytestmark = pytest.mark.external
LATIN_1 = os.fsdecode("é".encode("latin-1"))
both = pytest.mark.parametrize("kind", ["vsftpd", "openssh"])


@pytest.fixture
def out(tmp_path):
    (folder := tmp_path / "server/out").mkdir(parents=True)
    (folder / "t_1.csv").write_text("v\n1\n")
    return folder


@pytest.fixture
def start(project, tmp_path, out):
    def start(kind, feed=None, **options):
        if kind == "vsftpd":
            login, inbox = stack.enter_context(daemons.vsftpd(out.parent, tmp_path, **options)), "ftp://supplier/out"
        else:
            login, inbox = stack.enter_context(daemons.openssh(tmp_path, **options)), f"sftp://supplier{out}"
        configure(project, connections={"supplier": login})
        project.feed("v N integer", inbox=inbox, settle="0", **(feed or {}))
        return login

    with ExitStack() as stack:
        yield start


@pytest.mark.parametrize("denied", ["SIZE", "MDTM"])
def test_a_denied_command_does_not_hide_the_files(project, start, denied):
    start("vsftpd", cmds_denied=denied)
    report = project.run()
    assert not report.ok
    assert "t_1.csv: the server won't give its size and time (550" in report.errors[0]


def test_a_server_that_allows_few_commands_is_read(project, start, out):
    (out / "old").mkdir()
    start("vsftpd", cmds_allowed="USER,PASS,CWD,PWD,TYPE,PASV,NLST,SIZE,MDTM,RETR,QUIT")
    report = project.run()
    assert (statuses(report), report.errors, report.warnings) == ({"t_1.csv": "loaded"}, [], [])


def test_files_that_are_refused_hold_up_no_others(project, start, out):
    for number in (2, 3, 4, 5):
        (out / f"t_{number}.csv").write_text(f"v\n{number}\n")
    start("vsftpd", deny_file="{t_1.csv,t_2.csv,t_3.csv,t_4.csv}")
    report = project.run()
    assert (len(report.errors), project.column("SELECT v FROM t")) == (4, [5])


@both
def test_a_name_that_is_not_utf8_closes_nothing_and_loads(project, start, out, kind):
    (out / f"caf{LATIN_1}.doc").write_text("no feed takes it")
    (out / f"t_2_{LATIN_1}.csv").write_text("v\n2\n")
    start(kind, {"after_load": "delete"})
    report = project.run()
    assert statuses(report) == {"t_1.csv": "loaded", "t_2_\\xe9.csv": "loaded"}
    assert "caf\\xe9.doc stays" in report.warnings[0]
    assert [path.name for path in out.iterdir()] == [f"caf{LATIN_1}.doc"]


@both
def test_subfolders_are_read_and_a_link_that_leads_back_is_not(project, start, out, kind):
    (out / "2026/01 a").mkdir(parents=True)
    (out / "2026/01 a/t_1.csv").write_text("v\n2\n")
    (out / "2026/back").symlink_to(out)
    start(kind, {"files": "**/t_*.csv", "after_load": "move"})
    report = project.run()
    assert statuses(report) == {"t_1.csv": "loaded", "2026/01 a/t_1.csv": "loaded"}
    assert "links to folders are not followed" in report.warnings[0]
    assert (len(list(out.glob("archive/2026/01 a/*_t_1.csv"))), project.run().files) == (1, [])


@both
def test_a_broken_link_is_named_and_holds_up_nothing(project, start, out, kind):
    (out / "t_2.csv").symlink_to("nowhere")
    start(kind)
    report = project.run()
    assert (report.errors[0].count("t_2.csv"), project.column("SELECT v FROM t")) == (1, [1])


def test_other_hosts_lines_in_known_hosts_are_passed_over(project, start):
    known = Path(start("openssh")["known_hosts"])
    subprocess.run(["ssh-keygen", "-q", "-H", "-f", known], check=True, capture_output=True)
    key = " ".join(known.read_text().split()[1:3])
    known.write_text(f"@cert-authority *.example.com {key}\nold.example.com ssh-rsa damaged=\n{known.read_text()}")
    assert statuses(project.run()) == {"t_1.csv": "loaded"}
    known.write_text(f"{known.read_text()}@revoked * {key}\n")
    assert "host key" in project.run().errors[0]


def test_a_server_that_signs_only_with_sha1_needs_a_setting(project, start):
    login = start("openssh", host_key="rsa", HostKeyAlgorithms="ssh-rsa")
    assert "set allow_sha1: true" in project.run().errors[0]
    configure(project, connections={"supplier": {**login, "allow_sha1": True}})
    assert statuses(project.run()) == {"t_1.csv": "loaded"}


def test_sftp_gives_every_byte_of_files_that_end_at_or_near_a_reads_edge(project, start, out):
    start("openssh")
    sent = {}
    for number, size in enumerate([32_768, 32_769, 65_535, 65_536, 65 * 32_768, 5_000_001], 1):
        rows = "".join(f"{row:07}\n" for row in range((size - 2) // 8))
        sent[f"t_{number}.csv"] = f"v\n{rows}".ljust(size, "\n").encode()
        (out / f"t_{number}.csv").write_bytes(sent[f"t_{number}.csv"])
    assert project.run().ok
    assert {name: (project.root / "data/archive" / name).read_bytes() for name in sent} == sent
