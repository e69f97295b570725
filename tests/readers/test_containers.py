import bz2
import gzip
import io
import zipfile

import pyarrow as pa
import pytest

import eltkit
from tests.support.files import as_xlsx, as_zip

TEXT = b"id\n" + b"".join(b"%d\n" % (at * 7919 % 10007) for at in range(2000))
PACKERS = {
    "csv.gz": gzip.compress,
    "csv.bz2": bz2.compress,
    "csv.zst": lambda data: pa.compress(data, "zstd", asbytes=True),
    "csv.zip": lambda data: as_zip(data_csv=data),
    "zip": lambda data: as_zip(**{"in/data_csv": data, "__MACOSX/._data_csv": b"\0", "in/.DS_Store": b"\0"}),
}


def test_a_file_is_the_same_in_every_container(project):
    project.feed()
    for suffix, pack in PACKERS.items():
        project.drop(f"t.{suffix}", pack(TEXT))
    assert [file.status for file in project.run().files] == ["loaded", *["duplicate"] * 4]
    assert eltkit.unload("t.csv", project.root).files[0].deleted == 2000


@pytest.mark.parametrize("suffix", PACKERS)
def test_a_cut_container_is_refused(read, suffix):
    data = PACKERS[suffix](TEXT)
    for end in (1, len(data) // 2, len(data) - 3):
        assert "Ask for the file again" in read(f"t.{suffix}", data[:end]).problem


@pytest.mark.parametrize("suffix", ["csv.gz", "csv.bz2", "csv.zst"])
def test_every_stream_is_read_and_a_corrupt_later_one_is_refused(read, suffix):
    first, second = PACKERS[suffix](b"id\n1\n"), PACKERS[suffix](b"2\n")
    assert read(f"t.{suffix}", first + second).rows == [("1",), ("2",)]
    assert "corrupt" in read(f"t.{suffix}", first + b"?" + second[1:]).problem


def test_a_flipped_byte_in_a_zip_is_refused(read):
    data = bytearray(as_zip(a_csv=TEXT))
    data[500] ^= 1
    assert "corrupt" in read("t.zip", bytes(data)).problem


def test_the_members_of_a_zip_are_one_file(read):
    data = as_zip(
        a10_json='{"v": "c", "id": 3}', a9_csv="id,v\n1,a\n2\n", b_xlsx=as_xlsx(["id", "v"], [[4, "d"]]), note_pdf="x"
    )
    found = read("t.zip", data)
    assert found.rows == [("1", "a"), ("3", "c"), ("4", "d")]
    assert (found.places, found.problem[:8]) == ([(3, None)], "a9.csv: ")
    assert "note.pdf" in found.warnings
    assert read("t.zip", data, members="*.json").rows == [("c", "3")]
    assert "columns differ" in read("t.zip", as_zip(a_csv="x\n1\n", b_csv="y\n1\n")).problem


def test_rows_set_aside_from_a_zip_can_be_resubmitted(project):
    project.feed("id N integer\n", max_errors=2)
    assert project.load("t.zip", as_zip(a_csv="id\n1\nx\n", b_csv="id\ny\n2\n")).rejected == 2
    project.write("controlfiles/t.ctl", "id N text\n")
    assert eltkit.retry(project_dir=project.root).ok
    assert project.column("SELECT id FROM t ORDER BY id") == ["1", "2", "x", "y"]


def test_a_member_that_may_be_data_is_not_left_out(project):
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        archive.writestr("a.csv", "k\n1\n")
        archive.writestr("a.001", "k\n2\n")
    project.feed()
    assert "a.001, of no known format" in project.load("t.zip", packed.getvalue()).errors[0].message
    project.feed(members="*.csv")
    assert project.load("t.zip", packed.getvalue()).rows == 1
