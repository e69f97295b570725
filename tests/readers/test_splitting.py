"""However a delimited file is split, the outcome is that of reading it record by record."""

import random

import pytest

from eltkit.readers import base
from eltkit.readers.delimited import splitter, vectorised
from tests.support.files import read_file

PLAIN = ["a", "b1", "", " x ", "é", "1.5", "5%", " "]
QUOTED = ['"q"', '"a,b"', '""', '"say ""x"""', '" "']
AWKWARD = ['"two\nlines"', '5" pipe', '"open', '"a"b', ' "s"', "\r", "\0"]


def messy_text(chance):
    values = PLAIN + QUOTED * chance.randint(0, 1) + chance.sample(AWKWARD, chance.choice([0, 0, 1]))
    spare, end, raggedness = "," * chance.choice([0, 0, 1]), chance.choice(["\n", "\r\n"]), chance.choice([0.03, 0.6])
    widths = (chance.choice([0, 1, 2, 4, 5]) if chance.random() < raggedness else 3 for _ in range(60))
    lines = [",".join(chance.choices(values, k=width)) + spare * (chance.random() < 0.9) for width in widths]
    return end.join([f"x,y,z{spare}", "k,l,m" + spare, *lines]) + chance.choice([end, ""])


def outcome(path, settings):
    found = read_file(path, "x Y text\ny Y text\nz Y text", **settings)
    return found.rows, found.lines, found.errors, found.error_count, found.warnings


@pytest.mark.slow
@pytest.mark.parametrize("settings", [{}, {"clean": "pad"}, {"quote": "none"}, {"trim": "N"}], ids=str)
def test_splitting_at_once_gives_what_record_by_record_does(tmp_path, monkeypatch, block, settings):
    monkeypatch.setattr(base, "STORED_ERRORS", 3)
    chance, path = random.Random(str(settings)), tmp_path / "t.csv"
    for _ in range(120):
        path.write_bytes(messy_text(chance).encode())
        block(chance.choice([24, 100, 1 << 20]))
        with monkeypatch.context() as patch:
            patch.setattr(splitter.Splitter, "_split", lambda *_: None)
            expected = outcome(path, settings)
        assert outcome(path, settings) == expected, path.read_bytes()


def test_lines_that_an_open_quote_held_up_give_the_same_a_few_at_a_time(tmp_path, monkeypatch, block):
    # Without unpad, which message a trailing separator gets depends on how much of the file has been seen.
    chance, path, settings = random.Random(0), tmp_path / "t.csv", {"clean": "unpad"}
    for _ in range(60):
        path.write_bytes(messy_text(chance).replace("\n", '\nk,"open,m\n', 3).encode())
        block(chance.choice([24, 100, 1 << 20]))
        expected = outcome(path, settings)
        with monkeypatch.context() as patch:
            patch.setattr(splitter, "_MOST_IN_TURN", 4)
            patch.setattr(splitter, "BLOCK", chance.choice([24, 1 << 20]))
            assert outcome(path, settings) == expected, path.read_bytes()


def test_the_quick_look_at_quotes_passes_only_what_the_full_pattern_does(monkeypatch):
    chance = random.Random(0)
    chunks = {"".join(chance.choices('""",,a\n\r ', k=chance.randint(1, 10))).encode() for _ in range(6000)}
    quick = [chunk for chunk in chunks if b'"' in chunk and vectorised._strictly_quoted(chunk, b",", b'"')]
    monkeypatch.setattr(vectorised, "_strictly_quoted", lambda *_: False)
    assert len(quick) > 200
    assert [chunk for chunk in quick if not vectorised._well_quoted(chunk, b",", b'"')] == []
