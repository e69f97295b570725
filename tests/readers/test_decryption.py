"""Files that come encrypted with PGP, or in a zip with a password."""

import gzip
import io
import os
import tarfile
from datetime import datetime

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import stream_zip

import eltkit
from eltkit.errors import ProjectError
from tests.support import encryption
from tests.support.encryption import PASSPHRASE, locked_zip
from tests.support.operations import configure, killed_at, loaded
from tests.support.workspace import places, statuses

pytest_plugins = ["tests.support.operations"]
pytestmark = pytest.mark.external
TEXT, CONTROLFILE = "k,v\n1,plain-as-day\n", "k N integer\nv N text"
PGP, ZIP = {"type": "pgp", "key_file": "etl.asc", "passphrase": PASSPHRASE}, {"type": "zip", "password": PASSPHRASE}


@pytest.fixture(scope="module")
def supplier():
    with encryption.keyring() as own:
        yield own


@pytest.fixture(autouse=True)
def feed(project, supplier):
    project.feed(CONTROLFILE, decrypt="key")
    project.write("etl.asc", supplier.secret_key())
    configure(project, connections={"key": PGP})


@pytest.fixture(params=["t_1.csv.gpg", "t_1.csv.zip", "t_1.zip"])
def deliver(request, project, supplier):
    """Drops a text, encrypted in each way."""
    zipped = request.param.endswith("zip")
    configure(project, connections={"key": ZIP if zipped else PGP})
    return lambda text: project.drop(request.param, locked_zip({"a.csv": text}) if zipped else supplier.encrypt(text))


def values(project):
    return project.column("SELECT v FROM t ORDER BY k")


def in_the_clear(*folders):
    paths = (path for folder in folders for path in folder.rglob("*") if path.is_file())
    return [path.name for path in paths if b"plain-as-day" in path.read_bytes()]


def tar_of(text):
    with tarfile.open(fileobj=(out := io.BytesIO()), mode="w:gz") as archive:
        (member := tarfile.TarInfo("a.csv")).size = len(text)
        archive.addfile(member, io.BytesIO(text.encode()))
    return out.getvalue()


def workbook():
    book = openpyxl.Workbook()
    for row in (["k", "v"], [1, "plain-as-day"]):
        book.active.append(row)
    book.save(out := io.BytesIO())
    return out.getvalue()


def parquet():
    pq.write_table(pa.table({"k": [1], "v": ["plain-as-day"]}), out := io.BytesIO())
    return out.getvalue()


@pytest.mark.parametrize(
    ("name", "make"),
    [
        ("t_1.csv.asc", lambda own: own.encrypt(TEXT, "--armor")),
        ("t_1.pgp", lambda own: own.encrypt(TEXT, "--sign", "--local-user", "other@example.com")),
        ("t_1.csv", lambda own: own.encrypt(TEXT, "--throw-keyids", "--recipient", "other@example.com")),
        ("t_1.csv.gpg", lambda own: own.gpg("--symmetric", input=TEXT.encode())),
        ("t_1.csv.gz.gpg", lambda own: own.encrypt(gzip.compress(TEXT.encode()))),
        ("t_1.csv.gpg.gz", lambda own: gzip.compress(own.encrypt(TEXT))),
        ("t_1.tar.gz.gpg", lambda own: own.encrypt(tar_of(TEXT))),
        ("t_1.parquet.gpg", lambda own: own.encrypt(parquet())),
        ("t_1.xlsx.gpg", lambda own: own.encrypt(workbook())),
        ("t_1.csv", lambda own: TEXT),
    ],
)
def test_pgp_is_opened_however_it_was_written(project, supplier, name, make):
    assert (project.load(name, make(supplier)).errors, values(project)) == ([], ["plain-as-day"])


def aes_zip(text):
    member = "a.csv", datetime(2026, 1, 1), 0o100600, stream_zip.ZIP_32, [text.encode()]
    return b"".join(stream_zip.stream_zip([member], password=PASSPHRASE.encode()))


@pytest.mark.parametrize(
    "make",
    [
        aes_zip,
        lambda text: locked_zip({"a.csv": text}, "-0"),
        lambda text: locked_zip({"a.csv": text + "\n" * 500}, "-Z", "bzip2"),
        lambda text: locked_zip({"in/a.csv": text, "in/b.csv": "k,v\n", "readme.pdf": ""}, "-fz"),
    ],
)
def test_a_zip_is_opened_however_it_was_locked(project, make):
    configure(project, connections={"key": ZIP})
    assert (project.load("t_1.zip", make(TEXT)).errors, values(project)) == ([], ["plain-as-day"])


def test_a_file_is_checked_loaded_and_replayed_and_stays_encrypted(project, deliver):
    path = deliver(TEXT)
    came = path.read_bytes()
    assert statuses(eltkit.validate((), project.root)) == {path.name: "valid"}
    assert project.run(dry_run=True).files[0].rows == 1
    assert statuses(project.run()) == {path.name: "loaded"}
    assert (project.root / "data/archive" / path.name).read_bytes() == came
    deliver(TEXT)
    assert statuses(project.run()) == {path.name: "duplicate"}
    (project.root / "warehouse.duckdb").unlink()
    assert project.run().ok
    assert (values(project), in_the_clear(project.root / "data")) == (["plain-as-day"], [])


def test_rows_that_are_set_aside_or_left_by_forget_are_encrypted(project, deliver):
    project.feed("k N integer;range(,3)\nv N text", decrypt="key", max_errors=2)
    deliver(f"{TEXT}2,gone\n4,plain-as-day\n5,gone\n")
    killed_at(project, "eltkit.load.loader:mark_archived", "run")
    assert eltkit.forget("v = 'gone'", project.root, select="t").ok
    assert (len(project.files("fail")), in_the_clear(project.root / "data")) == (2, [])
    project.feed(CONTROLFILE, decrypt="key", max_errors=2)
    assert eltkit.retry((), project.root).ok and eltkit.reload(project.root).ok
    assert project.rows("SELECT k, file_id FROM t ORDER BY k") == [(1, 1), (4, 1)]
    assert in_the_clear(project.root / "data") == []


def test_a_key_that_has_expired_still_serves(project, supplier):
    then = ("--faked-system-time", "20200101T000000")
    supplier.gpg(*then, "--quick-generate-key", "old@example.com", "future-default", "default", "1y")
    project.write("etl.asc", supplier.secret_key("old"))
    project.feed("k N integer;range(,1)\nv N text", decrypt="key", max_errors=1)
    text = supplier.encrypt(f"{TEXT}2,plain-as-day\n", "--faked-system-time", "20200601T000000", to="old")
    assert (project.load("t_1.csv.gpg", text).rejected, in_the_clear(project.root / "data")) == (1, [])
    project.feed(CONTROLFILE, decrypt="key")
    assert statuses(eltkit.retry((), project.root)) == {"t_1.rejects.csv.gpg": "loaded"}


def test_files_that_a_script_once_decrypted_replay_under_decrypt(project, supplier):
    project.feed(CONTROLFILE)
    hook = project.write("hooks/t.pre.sh", f"printf '{TEXT}' > \"$ELTKIT_FILE\"")
    assert project.load("t_1.csv.gpg", supplier.encrypt(TEXT)).status == "loaded"
    hook.unlink()
    project.feed(CONTROLFILE, decrypt="key")
    assert (eltkit.reload(project.root).ok, values(project)) == (True, ["plain-as-day"])


def test_watch_takes_a_file_once_its_key_has_come(project, supplier, start_watch):
    (project.root / "etl.asc").rename(project.root / "aside")
    project.drop("t_1.csv.gpg", supplier.encrypt(TEXT))
    service = start_watch()
    service.wait_to_say("can't be read")
    (project.root / "aside").rename(project.root / "etl.asc")
    service.wait_for(lambda: loaded(project))
    service.stop()


def test_a_bad_value_has_its_line(project, deliver):
    deliver(f"{TEXT}x,plain-as-day\n")
    assert (places(project.run().files[0]), in_the_clear(project.root / "data")) == ([(3, "k")], [])


def test_a_script_gets_plain_text_in_memory_that_goes_when_eltkit_is_killed(project, supplier, tmp_path, monkeypatch):
    from tests.support.servers import wait_for

    (memory := tmp_path / "m").mkdir()
    monkeypatch.setenv("ELTKIT_MEMORY_FOLDER", str(memory))
    project.write("hooks/t.pre.sh", 'echo 2,more >> "$ELTKIT_FILE"; echo "$ELTKIT_FILE" > where')
    project.drop("t_1.csv.gpg", supplier.encrypt(TEXT))
    killed_at(project, "eltkit.load.archive:file_away", "run")
    where = (project.root / "where").read_text()
    assert where.startswith(str(memory)) and where.endswith("/t_1.csv\n")
    wait_for(lambda: not list(memory.iterdir()))
    assert project.cli("run").returncode == project.cli("reload").returncode == 0
    assert (values(project), list(memory.iterdir())) == (["plain-as-day", "more"], [])


@pytest.mark.parametrize(
    ("connection", "says"),
    [
        ({**PGP, "passphrase": "not-the-one"}, "the passphrase of key is wrong"),
        ({**PGP, "passphrase": None}, "the passphrase of key is missing"),
        ({**PGP, "passphrase": "{{ env_var('NOT_SET') }}"}, "NOT_SET is not set"),
        ({**PGP, "key_file": "nowhere.asc"}, "nowhere.asc, can't be read"),
        ({**PGP, "key_file": "rules.csv"}, "holds no secret key"),
        ({**PGP, "key_file": "public.asc"}, "only a public one"),
        ({**PGP, "key_file": "other.asc"}, "which key does not have"),
    ],
)
def test_a_file_waits_for_the_right_key(project, supplier, connection, says):
    project.write("public.asc", supplier.gpg("--export", "etl@example.com"))
    project.write("other.asc", supplier.secret_key("other"))
    configure(project, connections={"key": connection})
    project.drop("t_1.csv.gpg", supplier.encrypt(TEXT))
    report = project.run()
    assert says in report.errors[0] and "not-the-one" not in report.errors[0]
    assert (statuses(report), project.files("incoming")) == ({"t_1.csv.gpg": "waiting"}, ["t_1.csv.gpg"])
    project.write("etl.asc", supplier.secret_key("other", "etl"))
    configure(project, connections={"key": PGP})
    assert statuses(project.run()) == {"t_1.csv.gpg": "loaded"}


def test_a_file_waits_for_the_right_password_or_shared_passphrase(project, supplier):
    configure(project, connections={"key": {"type": "pgp", "passphrase": "not-the-one"}})
    project.drop("t_1.csv", supplier.gpg("--symmetric", input=TEXT.encode()))
    assert "the passphrase of key is wrong" in project.run().errors[0]
    configure(project, connections={"key": {**ZIP, "password": "not-the-one"}})
    project.drop("t_1.csv", aes_zip(TEXT))
    assert "the password of key does not open it" in project.run().errors[0]
    assert project.files("incoming") == ["t_1.csv"]


def test_a_file_waits_for_gpg(project, supplier, monkeypatch):
    project.drop("t_1.csv.gpg", supplier.encrypt(TEXT))
    monkeypatch.setenv("PATH", "")
    assert "Install GnuPG" in project.run().errors[0]


def flipped(data, at):
    return data[:at] + bytes([data[at] ^ 1]) + data[at:][1:]


@pytest.mark.parametrize(
    "spoil",
    [
        lambda make: make()[:-30],
        lambda make: make()[:40],
        lambda make: flipped(make("-z0"), -30),
        lambda make: flipped(make(), -1),
        lambda make: make() + make(),
        lambda make: make("--armor") + make("--armor"),
        lambda make: make() + b"2,after\n",
        lambda make: make()[:150],
    ],
)
def test_damaged_pgp_loads_nothing(project, supplier, spoil):
    result = project.load("t_1.csv.gpg", spoil(lambda *options: supplier.encrypt(TEXT, *options)))
    assert (result.status, values(project)) == ("failed", [])
    assert "PGP" in result.errors[0].message


@pytest.mark.parametrize("make", [aes_zip, lambda text: locked_zip({"a.csv": text})])
def test_a_damaged_zip_loads_nothing(project, make):
    configure(project, connections={"key": ZIP})
    data = make(TEXT + "".join(f"{key},{os.urandom(8).hex()}\n" for key in range(100)))
    assert "corrupt" in project.load("t_1.zip", flipped(data, 600)).errors[0].message
    assert "corrupt" in project.load("t_2.zip", data[:600]).errors[0].message


def test_the_limit_on_unpacked_size_applies(project, deliver, monkeypatch):
    monkeypatch.setattr("eltkit.readers.containers.FREE_EXPANSION", 1 << 20)
    deliver(TEXT + "\n" * (8 << 20))
    assert "raise max_expansion" in project.run().files[0].errors[0].message


def test_each_file_of_a_batch_is_decrypted_once(project, supplier, monkeypatch):
    from eltkit.readers import pgp

    decrypt, calls = pgp.decrypt, []
    monkeypatch.setattr(pgp, "decrypt", lambda *given: calls.append(given) or decrypt(*given))
    for key in range(6):
        project.drop(f"t_{key}.csv.gpg", supplier.encrypt(f"k,v\n{key},a\n"))
    assert (project.run().ok, len(calls)) == (True, 6)


def test_decrypt_must_name_a_connection(project):
    project.feed(decrypt="kee")
    with pytest.raises(ProjectError, match=r"rules\.csv:2: decrypt names .kee.*Did you mean"):
        project.run()
