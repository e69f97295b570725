"""Seeded properties of every reader."""

import csv
import gzip
import random

import pytest

import eltkit
from eltkit.readers import json
from eltkit.readers.delimited import splitter
from tests.support.files import WRITERS, as_csv, as_json, as_yaml, as_zip
from tests.support.workspace import places

PIECES = [*"abcXYZ019 ,;|'\"\\/<>&#:-={}[]~é漢😀", "\n", "null", "007", "1.50", "NO", "1e3", "},"]
FORMS = [
    *((suffix, writer, {}) for suffix, writer in WRITERS.items()),
    ("json", lambda *table: as_json(*table, indent=2), {}),
    ("json", lambda *table: b'{"a": [1], "b": {"c": %s}, "d": 2}' % as_json(*table), {"records": "b/c"}),
    ("yaml", lambda *table: as_yaml(*table, default_flow_style=True, allow_unicode=True), {}),
    ("csv", lambda *table: as_csv(*table, delimiter=";", quoting=csv.QUOTE_ALL), {}),
    ("csv", lambda *table: as_csv(*table, delimiter="\t"), {}),
    ("csv", lambda *table: as_csv(*table, delimiter="¦"), {"delimiter": "¦"}),
    ("csv", lambda *table: as_csv(*table, delimiter="|", quotechar="'"), {"quote": "'"}),
    ("csv", lambda *table: as_csv(*table, doublequote=False, escapechar="\\", quoting=csv.QUOTE_ALL), {"escape": "\\"}),
    ("csv", lambda *table: as_csv(*table, escapechar="\\", quoting=csv.QUOTE_NONE), {"escape": "\\"}),
    ("csv", lambda *table: as_csv(*table).decode().encode("utf-16"), {"encoding": "utf-16"}),
    ("csv.gz", lambda *table: gzip.compress(as_csv(*table)), {}),
    ("zip", lambda *table: as_zip(a_csv=as_csv(*table)), {}),
]


def random_table(seed, most_rows=30):
    chance = random.Random(seed)
    names = ["id", *(f"c{at}" for at in range(chance.randint(1, 4)))]

    def cell():
        return "".join(chance.choices(PIECES, k=chance.choice([0, 1, 1, 2, 6]))).strip() or None

    return names, [(f"k{at}", *(cell() for _ in names[1:])) for at in range(chance.randint(1, most_rows))]


@pytest.mark.slow
@pytest.mark.parametrize(("suffix", "write", "settings"), FORMS)
def test_random_tables_come_back_exactly(read, block, suffix, write, settings):
    for seed in range(12):
        block([64, 257, 1 << 20][seed % 3])
        names, rows = random_table(seed)
        controlfile = "".join(f"{name} Y text\n" for name in names) if seed % 2 else None
        found = read(f"t.{suffix}", write(names, rows), controlfile, trust_quotes="Y", **settings)
        assert (found.errors, found.names, found.rows) == ([], names, rows), seed


def test_random_fixed_width_tables_come_back_exactly(read, block):
    for seed in range(20):
        block(40 + seed * 7)
        names, rows = random_table(seed)
        rows = [tuple(cell and cell.replace("\n", "_") for cell in row) for row in rows]
        text = "".join("".join((cell or "").ljust(25) for cell in row).rstrip() + "\r\n" for row in rows)
        controlfile = "".join(
            f"{name} Y text;position({at * 25 + 1},{at * 25 + 25})\n" for at, name in enumerate(names)
        )
        found = read("t.txt", text, controlfile, format="fixed")
        assert (found.rows, found.lines) == (rows, list(range(1, len(rows) + 1)))


def test_line_numbers_are_the_physical_ones(read, block):
    for seed in range(60):
        chance = random.Random(seed)
        block(chance.randint(16, 200))
        text, starts = "id,v\n", []
        for at in range(30):
            text += chance.choice(["", "", "", "\r\n", " \n", ",\r\n"])
            starts.append(len(text.splitlines()) + 1)
            value = chance.choice(["a", "", '"a\nb"', '"a\r\n\r\nb"', '"a\rb"', '"a""b"', "a,extra"])
            text += f"{at},{value}" + chance.choice(["\n", "\r\n", "\r"])
        found = read("t.csv", text)
        assert sorted(found.lines + [error.line for error in found.errors]) == starts, seed
        assert all(starts[int(row[0])] == line for row, line in zip(found.rows, found.lines, strict=True))


ESCAPED = [r'"a\"b"', r"\"", r"C:\temp", r"\\", r'"a\\"', r'"\\\""']


@pytest.mark.slow
@pytest.mark.parametrize(
    ("delimiter", "settings"),
    [
        *((",", {}), ("\t", {}), ("<>", {}), (",", {"clean": "rejoin"})),
        *((",", {"escape": "\\"}), ("<>", {"escape": "\\"})),
    ],
)
def test_the_fast_and_slow_delimited_splitters_agree(read, block, monkeypatch, delimiter, settings):
    cells = ["a", "b", "1", "", " c ", '"q"', '"x,<>\ty"', '"x\ny"', '""', '"a""b"', "é"] * 12
    cells += ['5"', ' "s"', '"s" ', '"a"b', '"', "\0", "\ufeffa", "a\nb", "\n", delimiter]
    if "escape" in settings:
        cells += [*ESCAPED, f"a\\{delimiter}b", f'"\\{delimiter}"'] * 5
        cells += ["\\", '"a\\"', "a\\\nb", "\x1c", '"a\\""b"', '"\\"\nb"']
    fast, taken = splitter.split_chunk, []
    for seed in range(150):
        chance = random.Random(seed)
        lines = [delimiter.join(chance.choices(cells, k=3)) + chance.choice(["\n", "\n", "\r\n"]) for _ in range(12)]
        text = delimiter.join("xyz") + "\n" + "".join(lines)
        block(1 << 20)
        monkeypatch.setattr(splitter, "split_chunk", lambda *_: None)
        slowly = read("t.csv", text, delimiter=delimiter, **settings)
        monkeypatch.setattr(splitter, "split_chunk", lambda *given: taken.append(fast(*given)) or taken[-1])
        for size in (chance.randint(12, 60), 1 << 20):
            block(size)
            found = read("t.csv", text, delimiter=delimiter, **settings)
            assert (found.rows, found.lines, found.places) == (slowly.rows, slowly.lines, slowly.places), seed
    assert sum(map(bool, taken)) > 150


@pytest.mark.slow
@pytest.mark.parametrize("frame", ["{}\n", "[{}]", '{{"r": [{}], "s": [{{"a": 1}}, {{"a": 2}}]}}'])
def test_the_fast_and_slow_json_splitters_agree(read, block, monkeypatch, frame):
    values = ["1", "-2", "1.5", '"x"', '" y "', '""', "null", "true", '"a\\nb"', '"\\u00e9"'] * 20
    values += ["1.50", "1E3", "-0", "12345678901234567890", '"},"', "[1]", '"\\u0000"', '1, "a": 2', "0.0000001"]
    values += ['":5,"', '"},{"', '"\\":1"', 'null, "a": null', '1, "z": 2', '"\\udc00"', "{}"]
    fast, taken = json.split_flat, []
    settings = {"records": "r"} if '"r"' in frame else {}
    for seed in range(60):
        chance = random.Random(seed)
        record = chance.choice(
            ['{{"a": {}, "b":{}}}', '{{"A": {},\n "b": {{"c": {}}}}}' if "[" in frame else '{{"b":{{"c":{}}},"a":{}}}']
        )
        controlfile = "a Y text\nb Y text" + ";path(b/c)" * ('"c"' in record)
        records = [record.format(*chance.choices(values, k=2)) for _ in range(40)]
        text = frame.format((chance.choice([",", ",\n", ",\r\n  "]) if "[" in frame else "\n").join(records))
        block(1 << 20)
        monkeypatch.setattr(json, "split_flat", lambda *_: None)
        slowly = read("t.json", text, controlfile, **settings)
        block(chance.randint(60, 300))
        monkeypatch.setattr(json, "split_flat", lambda *given: taken.append(fast(*given)) or taken[-1])
        assert read("t.json", text, controlfile, **settings) == slowly, seed
        assert len(slowly.rows) + len({error.line for error in slowly.errors}) <= 40 <= len(slowly.rows + slowly.errors)
    assert sum(map(bool, taken)) > 25


LOG = b'1.2.3.4 - a [10/Oct/2000:13:55:36 -0700] "GET /a HTTP/1.0" 200 12 "http://a.b.c/d" "M/4.0 (MSIE 6.0; WinNT)"\n'


@pytest.mark.slow
@pytest.mark.parametrize(
    ("suffix", "write", "settings"),
    [
        *FORMS,
        ("log", lambda *_: LOG * 3, {"format": "apache_log"}),
        ("csv", as_csv, {"clean": "nul;rejoin;pad", "footer": 1}),
    ],
)
def test_damaged_files_give_only_clear_errors(read, block, suffix, write, settings):
    sound, refused = write(*random_table(3, most_rows=5)), 0
    for seed in range(60):
        chance, data = random.Random(seed), bytearray(sound)
        block(chance.choice([32, 1 << 20]))
        for _ in range(chance.randint(1, 3)):
            at = chance.randrange(len(data) + 1)
            data[at : at + chance.choice([0, 1, 9, 10**6])] = chance.choice(
                [b"", *(bytes([b]) for b in b'\0\xff"\n<[{,&*\\')]
            )
        found = read(
            f"t.{suffix}", bytes(data), "id Y text\nc0 Y text" if seed % 2 and suffix != "log" else None, **settings
        )
        assert all(len(error.message) > 10 for error in found.errors)
        refused += bool(found.errors)
    assert refused > 5


@pytest.mark.slow
@pytest.mark.parametrize("suffix", [*WRITERS, "csv.gz"])
def test_rows_set_aside_from_any_format_can_be_resubmitted(project, suffix):
    data = WRITERS[suffix.removesuffix(".gz")](["id", "v"], [("1", "a"), ("x", 'b\n"&é'), ("3", "=c")])
    project.feed("id N integer\nv N text\n", max_errors=1)
    result = project.load(f"t.{suffix}", gzip.compress(data) if suffix.endswith(".gz") else data)
    assert (result.status, [field for _, field in places(result)]) == ("loaded", ["id"])
    project.write("controlfiles/t.ctl", "id N text\nv N text\n")
    assert [file.status for file in eltkit.retry(project_dir=project.root).files] == ["loaded"]
    assert project.rows("FROM t ORDER BY id") == [("1", "a", 1), ("3", "=c", 1), ("x", 'b\n"&é', 1)]
