"""Each limit refuses its file with a clear error, in a process whose memory is measured."""

import gzip
import io
import json
import subprocess
import sys
import zipfile

import pytest

from tests.support.files import as_ods, as_zip, workbook
from tests.support.workspace import REPOSITORY

pytestmark = pytest.mark.slow

MB = 1 << 20
ENTITIES = "".join(f'<!ENTITY e{at} "{f"&e{at - 1};" * 10}">' for at in range(1, 10))
ALIASES = "".join(f"a{at}: &a{at} [{', '.join([f'*a{at - 1}'] * 10)}]\n" for at in range(1, 10))


def repeating_ods():
    row = '<table:table-row table:number-rows-repeated="1000000"><table:table-cell office:value-type="float" '
    row += 'office:value="1" table:number-columns-repeated="90"/></table:table-row></table:table>'
    out = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(as_ods(["a"], []))) as plain, zipfile.ZipFile(out, "w") as changed:
        for name in plain.namelist():
            changed.writestr(name, plain.read(name).replace(b"</table:table>", row.encode()))
    return out.getvalue()


HOSTILE = {
    "line.csv.gz": lambda: gzip.compress(b"a,b\n") + gzip.compress(b"x" * MB) * 100,
    "quote.csv.gz": lambda: gzip.compress(b'a,b\n1,"') + gzip.compress((b"x" * 1023 + b"\n") * 1024) * 100,
    "wide.csv": lambda: b"a," * 2_000_000,
    "wide_row.csv.gz": lambda: gzip.compress(b"a,b\n" + b"xy," * 15_000_000 + b"\n", 1),
    "wide.json": lambda: json.dumps(dict.fromkeys(range(20_000))).encode(),
    "bomb.csv.gz": lambda: gzip.compress(b"a\n") + gzip.compress((b"x" * 4095 + b"\n") * 256) * 2000,
    "bomb.zip": lambda: as_zip(a_csv=b"a\n" * 70 * MB),
    "deep.json": lambda: b'{"a":' * 100_000,
    "deeper.json": lambda: b'{"a":' * 400 + b"1" + b"}" * 400,
    "deep.xml": lambda: b"<a>" * 100_000,
    "deep.yml": lambda: b"a: " + b"[" * 100_000,
    "entities.xml": lambda: f'<!DOCTYPE r [<!ENTITY e0 "ha">{ENTITIES}]><r><i><a>&e9;</a></i></r>'.encode(),
    "attribute.xml": lambda: f'<!DOCTYPE r [<!ENTITY e0 "ha">{ENTITIES}]><r><i a="&e9;"/></r>'.encode(),
    "aliases.yml": lambda: f"a0: &a0 ha\n{ALIASES}".encode(),
    "blank.csv.gz": lambda: gzip.compress(b"a\n") + gzip.compress(b"\n" * MB) * 200,
    "tag.xml": lambda: b'<r><i a="' + b"x" * 20 * MB,
    "repeats.ods": repeating_ods,
    "far.xlsx": lambda: workbook(s=[["a"], *[[]] * 9000, {"XFD": 1}]),
}
CHECK = """
import json, sys
from pathlib import Path
from tests.support.files import read_file
problems = {path.name: read_file(path, keep=False).problem for path in Path(sys.argv[1]).iterdir()}
peak = next(line for line in open("/proc/self/status") if line.startswith("VmHWM"))
print(json.dumps([problems, int(peak.split()[1]) >> 10]))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="memory is read from /proc")
def test_files_beyond_a_limit_are_refused_in_bounded_memory(tmp_path):
    for name, make in HOSTILE.items():
        (tmp_path / name).write_bytes(make())
    done = subprocess.run([sys.executable, "-c", CHECK, tmp_path], cwd=REPOSITORY, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    problems, megabytes = json.loads(done.stdout)
    assert {name: problem for name, problem in problems.items() if "limit" not in problem} == {}
    assert megabytes < 700


def test_what_users_really_bring_is_within_the_limits(read):
    assert len(read("t.csv", "a,b\n1," + "x" * 10 * MB).rows[0][1]) == 10 * MB
    assert len(read("t.csv", ",".join(f"c{at}" for at in range(5000)) + "\n" + "1," * 4999 + "1").names) == 5000
    assert read("t.json", '{"a":' * 100 + "1" + "}" * 100).errors == []
    assert len(read("t.yml", "- &a {x: " + "y" * 200 + "}\n" + "- *a\n" * 20_000).rows) == 20_001


@pytest.mark.parametrize("value", ["x", 1.5, None])
def test_a_far_off_cell_in_an_xls_is_refused_unless_it_is_only_formatted(read, value):
    import io

    import xlwt

    book, out = xlwt.Workbook(), io.BytesIO()
    sheet = book.add_sheet("data")
    for row, column, cell in ((0, 0, "id"), (1, 0, 7), (65_535, 255, value)):
        sheet.write(row, column, cell, xlwt.easyxf("font: bold on"))
    book.save(out)
    found = read("t.xls", out.getvalue())
    assert "row 65,536 and column 256" in found.problem if value else found.rows == [("7",)]


def test_a_very_wide_table_loads_and_goes_on_beside_others(project):
    project.write("rules.csv", "name,mode,unique_key\nt,upsert,k\nu,,\n")
    for number in (1, 2):
        project.drop(f"t_{number}.jsonl", "".join(f'{{"k": {k}, "c{k % 600}": {number}}}\n' for k in range(9000)))
        project.drop(f"u_{number}.csv", f"v\n{number}\n")
        assert project.run().ok
    assert project.rows("SELECT count(*), count(c7), min(c7), (SELECT count(*) FROM u) FROM t") == [(9000, 15, "2", 2)]
