"""A file loads wholly and once, and ends in the archive or the fail folder."""

import errno
import gzip
import os
import resource
import signal
from pathlib import Path

import pytest

import eltkit
from eltkit.engine.key_index import KeyIndex
from eltkit.results import Observer
from tests.support.operations import killed_at
from tests.support.workspace import places, statuses

SHOP = "id N integer\nshop N varchar(4)\n"


def test_files_load_in_natural_order_and_get_ids_without_gaps(project):
    project.feed(SHOP)
    for number, row in ((10, "10,c"), (2, "x,b"), (9, "9,b"), (1, "1,a")):
        project.drop(f"t_{number}.csv", f"id,shop\n{row}\n{number}0,z\n")
    report = project.run()
    assert [(file.file, file.file_id) for file in report.files] == [
        *[("t_1.csv", 1), ("t_2.csv", None), ("t_9.csv", 2), ("t_10.csv", 3)]
    ]
    assert project.rows("SELECT id, file_id FROM t ORDER BY id") == [
        (1, 1),
        (9, 2),
        (10, 1),
        (10, 3),
        (90, 2),
        (100, 3),
    ]


def test_a_table_exists_before_its_first_file(project):
    project.feed(SHOP)
    assert project.run().ok
    assert [row[:2] for row in project.rows("DESCRIBE t")] == [
        ("id", "BIGINT"),
        ("shop", "VARCHAR"),
        ("file_id", "BIGINT"),
    ]


def test_a_failed_file_lies_in_the_fail_folder_with_its_report(project):
    project.feed(SHOP)
    result = project.load("t_1.csv", "id,shop\n1,a\n2,toolong\n")
    assert (result.status, result.path) == ("failed", "data/fail/t_1.csv")
    report = (project.root / "data/fail/t_1.csv.errors.txt").read_text()
    assert "3  shop   toolong  longer than 4 characters" in report
    assert "eltkit retry t_1.csv" in report
    assert project.rows("FROM t") == []


def test_all_errors_are_counted_and_only_the_first_are_kept(project):
    project.feed(SHOP)
    result = project.load("t_1.csv", "id,shop\n" + "x,toolong\n1\n" * 40_000)
    assert (result.rows, result.error_count, len(result.errors)) == (80_000, 120_000, 1000)
    assert places(result)[:4] == [(2, "id"), (2, "shop"), (3, None), (4, "id")]
    assert (project.root / "data/fail/t_1.csv.errors.txt").stat().st_size < 100_000


def test_a_packed_copy_of_a_loaded_file_is_a_duplicate(project):
    project.feed(SHOP)
    project.load("t_1.csv", "id,shop\n1,a\n")
    assert project.load("t_1.csv.gz", "id,shop\n1,a\n").status == "duplicate"
    assert project.column("SELECT id FROM t") == [1]
    assert project.files("archive") == ["t_1.csv", "t_1.csv.gz"]


def test_renaming_a_feed_does_not_load_its_files_again(project):
    project.feed(files="t_*")
    project.load("t_1.csv", "k\n1\n")
    project.feed(name="renamed", files="t_*", table="t")
    assert project.load("t_1.csv", "k\n1\n").status == "duplicate"


def test_no_file_is_ever_written_over(project):
    project.feed(SHOP, mode="replace", compress="Y")
    contents = [f"id,shop\n{id},a\n" for id in ("1", "2", "3", "x", "y")]
    for content in contents:
        project.load("t.csv", content)
    archived = [gzip.decompress(path.read_bytes()).decode() for path in (project.root / "data/archive").rglob("*.gz")]
    assert sorted(archived) == contents[:3]
    assert sorted(path.read_text() for path in (project.root / "data/fail").rglob("t.csv")) == contents[3:]
    assert (project.root / "data/fail/t.csv").read_text() == contents[4]


@pytest.mark.parametrize(
    "damage", [lambda data: data[:-5], lambda data: data[:-6] + b"\xff" + data[-5:], lambda _: b""]
)
def test_a_damaged_gzip_fails_whole_and_alone(project, damage):
    project.feed(SHOP)
    project.drop("t_1.csv.gz", damage(gzip.compress(b"id,shop\n" + b"1,a\n" * 600_000)))
    project.drop("t_2.csv", "id,shop\n2,b\n")
    report = project.run()
    assert statuses(report) == {"t_1.csv.gz": "failed", "t_2.csv": "loaded"}
    assert "gzip" in report.files[0].errors[0].message
    assert project.rows("FROM t") == [(2, "b", 1)]


def test_die_leaves_later_files_waiting_and_does_not_start_next(project):
    project.feed(SHOP, on_error="die", next="m")
    project.model("m", "select count(*) from {{ ref('t') }}")
    for number, id in enumerate("1x3"):
        project.drop(f"t_{number}.csv", f"id,shop\n{id},a\n")
    report = project.run(select="t")
    assert statuses(report) == {"t_0.csv": "loaded", "t_1.csv": "failed", "t_2.csv": "waiting"}
    assert (report.models, project.column("SELECT id FROM t")) == ([], [1])
    assert [model.name for model in project.run(select="t").models] == ["m"]
    assert project.rows("SELECT id, file_id FROM t") == [(1, 1), (3, 2)]


def test_next_loads_the_other_feeds_that_it_selects_before_their_models(project):
    project.write("rules.csv", "name,next\na,+joined\nb,\nc,\n")
    project.model("joined", "select k from {{ ref('a') }} union all select k from {{ ref('b') }}", materialized="table")
    for name in "abc":
        project.drop(f"{name}.csv", f"k\n{name}\n")
    assert statuses(project.run(select="a")) == {"a.csv": "loaded", "b.csv": "loaded"}
    assert sorted(project.column("FROM joined")) == ["a", "b"]


def test_rows_set_aside_can_be_mended_and_join_their_file(project, pg):
    project.feed(SHOP, max_errors="50%")
    result = project.load("t_1.csv", 'Title\r\nshop;id\r\na;1\r\n"x\ny";two\r\nb;3\r\nshort\r\n', target="pg")
    assert (result.status, result.inserted, result.rejected) == ("loaded", 2, 2)
    rejects = project.root / result.rejects
    assert rejects.read_bytes() == b'Title\r\nshop;id\r\n"x\ny";two\r\nshort\r\n'
    assert not eltkit.retry(project_dir=project.root).ok
    rejects.write_bytes(rejects.read_bytes().replace(b"two", b"2"))
    assert eltkit.retry(project_dir=project.root, target="pg").published[0].rows_sent == 1
    project.drop("t_1.rejects2.csv", "shop;id\nd;4\n")
    assert project.run(target="pg").published[0].rows_sent == 1
    assert pg("SELECT id, file_id FROM t ORDER BY id") == [(1, 1), (2, 1), (3, 1), (4, 1)]
    assert project.load("t_1.rejects2.csv", "shop;id\nd;4\n").status == "duplicate"
    assert project.load("t_1.rejects2.csv", "shop;id\nd;5\n").status == "failed"


def test_one_bad_row_too_many_fails_the_file(project):
    project.feed(SHOP, max_errors=1)
    assert project.load("t_1.csv", "id,shop\n1,a\nx,a\n3\n").status == "failed"
    assert project.files("fail") == ["t_1.csv", "t_1.csv.errors.txt"]


def test_files_that_no_feed_takes_stay_and_are_named(project):
    project.write("rules.csv", "name,active\nt,Y\nt_old,N\n")
    for name in ("table.csv", "t_old_1.csv", "t_1.pdf", ".t_1.csv", "t_2.csv.part", "~$t.csv"):
        project.drop(name, "k\n1\n")
    report = project.run()
    assert report.files == []
    assert [warning.split()[0] for warning in report.warnings] == ["t_1.pdf", "t_old_1.csv", "table.csv"]
    assert len(project.files("incoming")) == 6


def test_an_inbox_serves_one_engine(project):
    project.feed()
    project.output("dev", {"type": "duckdb", "path": "dev.duckdb"})
    project.output("memory", {"type": "duckdb", "path": ":memory:"})
    project.load("t_1.csv", "k\n1\n")
    project.drop("t_2.csv", "k\n2\n")
    with pytest.raises(eltkit.ProjectError, match=r"own inbox, or use --dry-run"):
        project.run(target="dev")
    assert statuses(project.run(target="dev", dry_run=True)) == statuses(project.run(target="memory"))
    assert project.files("incoming") == ["t_2.csv"]


def test_a_full_disk_leaves_a_good_file_waiting(project):
    project.feed()
    project.run()
    project.drop("t_1.csv", "k\n" + "".join(f"{os.urandom(16).hex()}\n" for _ in range(150_000)))

    def small_disk():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 21, 1 << 21))

    done = project.cli("run", preexec_fn=small_disk)
    assert (done.returncode, project.files("incoming"), project.files("fail")) == (1, ["t_1.csv"], [])
    assert "File too large" in done.stderr
    assert project.run().ok
    assert project.column("SELECT count(*) FROM t") == [150_000]


def test_a_file_that_cannot_be_archived_is_not_loaded_twice(project):
    project.feed()
    blocker = project.write("data/archive", "a file, where a folder should be")
    project.drop("t_1.csv", "k\n1\n")
    report = project.run()
    assert (report.ok, statuses(report), project.files("incoming")) == (False, {"t_1.csv": "loaded"}, ["t_1.csv"])
    blocker.unlink()
    assert statuses(project.run()) == {"t_1.csv": "duplicate"}
    assert project.column("SELECT k FROM t") == ["1"]


def test_a_file_that_cannot_be_read_waits_and_so_do_those_after_it(project, monkeypatch):
    project.feed()
    for number in "123":
        project.drop(f"t_{number}.csv", f"k\n{number}\n")

    def failing_disk(path, *arguments, original=Path.open, **options):
        if path.name == "t_2.csv":
            raise OSError(errno.EIO, "Input/output error", str(path))
        return original(path, *arguments, **options)

    monkeypatch.setattr(Path, "open", failing_disk)
    report = project.run()
    assert statuses(report) == {"t_1.csv": "loaded", "t_2.csv": "waiting", "t_3.csv": "waiting"}
    assert (report.ok, project.files("fail")) == (False, [])


def test_references_sees_rows_that_load_in_the_same_run(project):
    project.write("rules.csv", "name\nsales\nshops\n")
    project.write("controlfiles/shops.ctl", "id N integer\nparent Y integer;references(shops.id)\n")
    project.write("controlfiles/sales.ctl", "shop N integer;references(shops.id)\n")
    project.drop("shops_1.csv", "id,parent\n1,2\n2,\n")
    project.drop("shops_2.csv", "id,parent\n3,1\n4,9\n")
    project.drop("sales_1.csv", "shop\n1\n2\n")
    project.drop("sales_2.csv", "shop\n3\n")
    expected = {"shops_1.csv": [], "shops_2.csv": [(3, "parent")], "sales_1.csv": [], "sales_2.csv": [(2, "shop")]}
    assert {file.file: places(file) for file in eltkit.validate(project_dir=project.root).files} == expected
    assert {file.file: places(file) for file in project.run().files} == expected
    assert eltkit.validate(project.write("sales_3.csv", "shop\n2\n"), project.root).ok


@pytest.mark.parametrize("content", ["k\n1\n", "k\nx\n"])
def test_a_file_that_cannot_leave_its_inbox_is_copied_once(project, monkeypatch, content):
    def refuse(original, number):
        def attempt(path, *arguments, **options):
            if path.parent.name == "incoming":
                raise OSError(number, os.strerror(number), str(path))
            return original(path, *arguments, **options)

        return attempt

    project.feed("k N integer\n")
    project.drop("t_1.csv", content)
    monkeypatch.setattr(Path, "rename", refuse(Path.rename, errno.EXDEV))
    monkeypatch.setattr(Path, "unlink", refuse(Path.unlink, errno.EROFS))
    assert [project.run().ok for _ in range(3)] == [False] * 3
    assert [name for name in project.files("archive") + project.files("fail") if name.endswith("csv")] == ["t_1.csv"]


def test_a_file_that_is_rewritten_with_the_same_size_and_time_is_read_again(project):
    project.feed()
    path = project.drop("t_1.csv", "k\n1\n")
    before = path.stat()

    class Sender(Observer):
        def progress(self, *_):
            path.write_text("k\n2\n")
            os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))

    assert "changed while" in project.run(observer=Sender()).errors[0]
    project.run()
    assert project.column("SELECT k FROM t") == ["2"]


def test_a_file_that_is_overwritten_during_its_merge_is_not_committed(project, monkeypatch):
    project.feed("k N integer\n", mode="upsert", unique_key="k")
    path, add = project.drop("t_1.csv", "k\n1\n"), KeyIndex.add
    with monkeypatch.context() as patch:
        patch.setattr(KeyIndex, "add", lambda *given, **named: (path.write_text("k\n22\n"), add(*given, **named)))
        report = project.run()
    assert "changed while" in report.errors[0] and statuses(report) == {"t_1.csv": "waiting"}
    assert project.run().ok and eltkit.reload(project.root).ok
    assert project.column("SELECT k FROM t") == [22]


@pytest.mark.parametrize("killed", [False, True])
def test_a_file_that_is_overwritten_just_after_its_commit_is_asked_for(project, monkeypatch, killed):
    project.feed("k N integer\n", mode="upsert", unique_key="k")
    path, warnings = project.drop("t_1.csv", "k\n1\n"), []
    if killed:
        killed_at(project, "eltkit.load.archive:file_away", "run")
        path.write_text("k\n22\n")
    else:
        with monkeypatch.context() as patch:
            patch.setattr("eltkit.load.archive.upload", lambda *_: path.write_text("k\n22\n"))
            warnings += project.run().warnings
    (warning,) = warnings + project.run().warnings
    assert "t_1.csv was loaded as file 1, but was overwritten" in warning
    project.run()
    assert [problem.code for problem in eltkit.status(project.root).open] == ["unarchived"]
    project.write(warning.rpartition(" at ")[2].removesuffix("."), "k\n1\n")
    assert eltkit.dismiss(["t_1.csv"], project.root).ok and eltkit.status(project.root).ok
    assert eltkit.reload(project.root).ok
    assert project.column("SELECT k FROM t ORDER BY k") == [1, 22]
