"""Rules that run once for each distinct value, or for a whole column at once, give what they give row by row."""

import random

import pytest

import eltkit
from eltkit.load import distinct, shortcuts, stream
from tests.support.workspace import places

FIELDS = {
    "day N date(%d/%m/%Y);range(2026-01-01,)": (
        ["01/02/2026", "1/2/2026", "31/12/2027"],
        ["31/02/2026", "", "01/01/1999"],
    ),
    "at Y timestamptz": (["2026-01-01T10:00+05:30", "2026-01-01 10:00:00Z", ""], ["2026-01-01"]),
    "n N integer;range(1,50);default(7)": (["1", "+2", "050", ""], ["0", "1.5", "0x1F"]),
    "price Y decimal(6,2);check(price <> n)": (["1.25", "-3", ""], ["1.255", "7"]),
    "code N qr/^[A-Z]+$/;qr/^(?!X)/": (["AB", "C"], ["ab", "XY", ""]),
    "flag Y boolean": (["Y", "false", ""], ["maybe"]),
    "ratio Y float": (["1e-3", "0", "-0.0", ""], ["nan", "1_0"]),
    "serial Y integer;unique": ([""] * 50, ["1", "01", "2"]),
    "count Y integer;range(-5,);in(-5,0,12);default(0)": (["-5", "012", "-0", ""], ["-6", "3", "1.0", "1-"]),
    "cost Y decimal(5,2);range(0,);hash(ELTKIT_HASH_KEY)": (["1.25", "3", "999.99", ""], ["1.255", "1000", "-1", "."]),
    "seen Y timestamp": (["2026-01-01 10:00:00", "2026-01-01T10:00:00.25", ""], ["2026-02-30 10:00:00"]),
    "mail Y varchar(6);qr/^[^@]+@[a-z]+$/": (["a@b", "é.c@de", ""], ["a@", "@b", "abcd@efg"]),
}


def prices(chance, count):
    pools = FIELDS.values()
    rows = (
        ",".join(chance.choice(bad if chance.random() < 0.008 else good) for good, bad in pools) for _ in range(count)
    )
    return "\n".join([",".join(field.split()[0] for field in FIELDS), *rows]) + "\n"


@pytest.mark.slow
@pytest.mark.parametrize("mode", ["append", "validate"])
def test_they_give_the_same_rows_and_errors(project, monkeypatch, block_size, mode):
    text, outcomes, used = prices(random.Random(mode), 3000), [], []
    applied = shortcuts.Shortcuts.applied
    monkeypatch.setattr(shortcuts.Shortcuts, "applied", lambda own, *given: used.append(own) or applied(own, *given))
    monkeypatch.setenv("ELTKIT_HASH_KEY", "k" * 32)
    for name, repeated, bulk in (("plain", 10**9, 10**9), ("repeated", 1, 10**9), ("bulk", 10**9, 1)):
        monkeypatch.setattr(distinct, "_FEWEST_ROWS", repeated)
        monkeypatch.setattr(shortcuts, "FEWEST_ROWS", bulk)
        project.feed("\n".join(FIELDS), name=name, max_errors="50%")
        if mode == "validate":
            (result,), rows = eltkit.validate(project.drop(f"{name}.csv", text), project.root).files, []
        else:
            result = project.load(f"{name}.csv", text)
            rows = project.rows(f"SELECT COLUMNS(* EXCLUDE (file_id))::VARCHAR FROM {name} ORDER BY ALL")
        outcomes.append((result.status, result.rows, result.rejected, result.errors, rows))
    assert outcomes[0] == outcomes[1] == outcomes[2]
    assert 100 < outcomes[0][2] < 1000
    assert [(len(own.repeated), len(own.in_bulk)) for own in used] == [(len(FIELDS), 0), (0, len(FIELDS) - 2)]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("row", "field"),
    [
        ("31/02/2026,7,ab", "day"),
        (",7,ab", "day"),
        ("01/02/2026,1.5,ab", "n"),
        ("01/02/2026,7,abc", "code"),
        ("01/02/2026,,", "code"),
    ],
)
@pytest.mark.parametrize("at", [0, 1500, 2999])
def test_the_one_bad_value_is_found_among_groups_that_are_proved(project, monkeypatch, block_size, row, field, at):
    monkeypatch.setattr(shortcuts, "FEWEST_ROWS", 1)
    monkeypatch.setattr(distinct, "_FEWEST_ROWS", 1)
    monkeypatch.setattr(distinct, "_MOST_DISTINCT", 9)
    project.feed("day N date(%d/%m/%Y)\nn Y integer\ncode N varchar(2)\n")
    rows = [f"0{number % 9 + 1}/02/2026,{number},ab" for number in range(3000)]
    for expected in ([], [(at + 2, field)]):
        (result,) = eltkit.validate(project.drop("t.csv", "\n".join(["day,n,code", *rows, ""])), project.root).files
        assert (result.rows, places(result)) == (3000, expected)
        rows[at] = row


@pytest.fixture
def block_size(monkeypatch):
    """So that a small file makes many groups, each with values of its own."""
    monkeypatch.setattr("eltkit.readers.content.BLOCK", 4096)
    monkeypatch.setattr(stream, "_GROUP_BYTES", 20_000)
    monkeypatch.setattr(stream, "_ROW_GROUP", 100)


def test_values_stay_with_their_rows_when_the_engine_keeps_no_order(project):
    project.write(
        "profiles.yml",
        "p: {target: e, outputs: {e: {type: duckdb, path: warehouse.duckdb, threads: 4, "
        "settings: {preserve_insertion_order: false}}}}",
    )
    project.feed("id N text\nv N integer")
    values = (at * (at >= 20_000) for at in range(900_000))
    assert project.load("t.csv", "id,v\n" + "".join(f"{v},{v}\n" for v in values)).status == "loaded"
    assert project.rows("SELECT count(*), count_if(id::BIGINT <> v) FROM t") == [(900_000, 0)]
