"""Files that come with a checksum."""

import gzip
import hashlib

import pytest

import eltkit
from tests.support.operations import killed_at
from tests.support.workspace import statuses

TEXT = "v\n1\n"
SHA, MD5 = hashlib.sha256(TEXT.encode()).hexdigest(), hashlib.md5(TEXT.encode()).hexdigest()


@pytest.fixture(autouse=True)
def feed(project):
    project.feed("v N integer", checksum=".sum")


def sum_of(content):
    return hashlib.sha256(content if isinstance(content, bytes) else content.encode()).hexdigest()


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("t_1.csv.sum", f"{SHA}  t_1.csv\n"),
        ("t_1.csv.sum", f"{SHA} *out/t_1.csv\r\n"),
        ("t_1.sum", MD5.upper()),
        ("t_1.csv.SUM", f"MD5 (t_1.csv) = {MD5}\n"),
        ("t_1.csv.sum", f"SHA256 hash of t_1.csv:\r\n{SHA}\r\nCertUtil: -hashfile command completed successfully.\r\n"),
        ("t_1.csv.sum", f"{'0' * 64}  other.csv\n{SHA}  t_1.csv\n"),
        ("t_1.csv.sum", f"{SHA}\r\n".encode("utf-16")),
    ],
)
def test_a_file_waits_for_its_checksum_however_that_is_written(project, name, text):
    assert project.load("t_1.csv", TEXT).status == "waiting"
    assert project.load(name, text).status == "loaded"
    assert (project.files("incoming"), project.files("archive")) == ([], ["t_1.csv"])


def test_a_file_that_differs_fails_with_both_figures_until_it_matches(project):
    project.drop("t_1.csv.sum", SHA)
    project.drop("t_1.csv", "v\n2\n")
    for check in (lambda: eltkit.validate((), project.root), lambda: project.run(dry_run=True), project.run):
        (error,) = check().files[0].errors
        assert SHA in error.message and sum_of("v\n2\n") in error.message
    assert (project.files("incoming"), project.files("fail")) == ([], ["t_1.csv", "t_1.csv.errors.txt", "t_1.csv.sum"])
    assert statuses(eltkit.retry((), project.root)) == {"t_1.csv": "failed"}
    project.write("data/fail/t_1.csv", TEXT)
    assert statuses(eltkit.retry((), project.root)) == {"t_1.csv": "loaded"}
    assert (project.column("SELECT v FROM t"), project.files("fail")) == ([1], [])


def test_a_file_that_differs_loads_once_its_checksum_is_deleted(project):
    project.drop("t_1.csv.sum", SHA)
    assert "delete its checksum file" in project.load("t_1.csv", "v\n2\n").next_step
    (project.root / "data/fail/t_1.csv.sum").unlink()
    assert statuses(eltkit.retry((), project.root)) == {"t_1.csv": "loaded"}


def test_max_errors_does_not_excuse_a_difference(project):
    project.feed("v N integer", checksum=".sum", max_errors=5)
    project.drop("t_1.csv.sum", SHA)
    assert (project.load("t_1.csv", "v\n2\nbad\n").status, project.column("SELECT v FROM t")) == ("failed", [])


def test_a_file_that_matches_and_has_bad_rows_can_be_corrected(project):
    project.drop("t_1.csv.sum", "0" * 64)
    project.load("t_1.csv", TEXT)
    project.drop("t_1.csv.sum", sum_of("v\nbad\n"))
    assert project.load("t_1.csv", "v\nbad\n").errors[0].line == 2
    project.write("data/fail/t_1.csv", TEXT)
    assert statuses(eltkit.retry("t_1.csv", project.root)) == {"t_1.csv": "loaded"}
    # The earlier one has kept its own.
    assert [name.partition("/")[2] for name in project.files("fail")] == [
        "t_1.csv",
        "t_1.csv.errors.txt",
        "t_1.csv.sum",
    ]


def test_an_old_file_under_the_checksum_of_its_correction_is_no_duplicate(project):
    project.drop("t_1.csv.sum", SHA)
    project.load("t_1.csv", TEXT)
    project.drop("t_1.csv.sum", sum_of("v\n2\n"))
    assert project.load("t_1.csv", TEXT).status == "failed"


@pytest.mark.parametrize("of_content", [False, True])
def test_the_checksum_of_a_compressed_file_may_be_of_its_content(project, of_content):
    packed = gzip.compress(TEXT.encode())
    project.drop(*(("t_1.csv.sum", SHA) if of_content else ("t_1.csv.gz.sum", sum_of(packed))))
    assert project.load("t_1.csv.gz", packed).status == "loaded"


def test_a_cut_file_is_told_by_its_checksum_too(project):
    packed = gzip.compress(TEXT.encode())
    project.drop("t_1.csv.gz.sum", sum_of(packed))
    assert any(sum_of(packed) in error.message for error in project.load("t_1.csv.gz", packed[:15]).errors)


def test_an_empty_checksum_is_waited_for_and_one_with_no_digest_fails(project):
    project.drop("t_1.csv.sum", "")
    assert project.load("t_1.csv", TEXT).status == "waiting"
    assert "holds no MD5 or SHA checksum" in project.load("t_1.csv.sum", "ok\n").errors[0].message


def test_a_checksum_whose_file_never_comes_is_a_problem(project):
    project.drop("t_1.csv.sum", SHA)
    assert "the file that it is the checksum of has not come" in project.run().warnings[0]


def test_a_crash_after_the_commit_leaves_nothing_behind(project):
    project.drop("t_1.csv.sum", SHA)
    project.drop("t_1.csv", TEXT)
    killed_at(project, "eltkit.load.archive:file_away", "run")
    assert project.run().ok
    assert (project.column("SELECT v FROM t"), project.files("incoming")) == ([1], [])


def test_a_crash_just_after_the_move_leaves_no_companion_but_a_marker_that_is_shared(project):
    project.feed("v N integer", checksum=".sum", done_marker=".done", files="t_*")
    for name, text in {"t_1.csv.sum": SHA, "t_1.csv": TEXT, "t_1.csv.done": "", "t_1.done": "", "t_1.tsv": ""}.items():
        project.drop(name, text)
    killed_at(project, "eltkit.load.archive:remove_checksums", "run")
    project.run()
    assert (project.column("SELECT v FROM t"), project.files("incoming")) == ([1], ["t_1.done", "t_1.tsv"])
