import json

import pytest

import eltkit
from tests.support.files import WRITERS, as_csv, as_zip

COLUMNS = {
    "zip": (["01234", "90210"], "N text"),
    "phone": (["+4420", "+6421"], "N text"),
    "n": (["1", None], "Y integer"),
    "long": (["1" * 20, "2"], "N text"),
    "amount": (["52.00", "-0.125"], "N decimal(18,3)"),
    "rate": (["1.5e-07", "2"], "N float"),
    "code": (["1E5", "2E3"], "N text"),
    "ok": (["true", "FALSE"], "N boolean"),
    "land": (["NO", "NO"], "N text"),
    "day": (["01/02/2026", "13/02/2026"], "N date(%d/%m/%Y)"),
    "unsure": (["01/02/2026", "03/02/2026"], "N text"),
    "iso": (["2026-01-02", "2026-01-03"], "N date"),
    "stamp": (["2026-01-02", "2026-01-03 04:05:06"], "N timestamp"),
    "zoned": (["2026-01-02T03:04:05+13:00"] * 2, "N timestamptz"),
    "no_day": (["2026-01-02", "2026-02-30"], "N text"),
}


def fields(found):
    lines = (line.split(maxsplit=2) for line in found.controlfile.splitlines() if not line.startswith("#"))
    return {name: f"{nullable} {rules}" for name, nullable, rules in lines}


def load_as_inferred(project, name, content, **settings):
    found = eltkit.infer(project.write(name, content), **settings)
    project.feed(found.controlfile, **found.settings)
    assert project.load(name, content).errors == []
    return found


@pytest.mark.slow
@pytest.mark.parametrize("suffix", WRITERS)
def test_a_column_is_typed_only_where_nothing_is_lost(project, suffix):
    rows = list(zip(*(values for values, _ in COLUMNS.values()), strict=True))
    found = load_as_inferred(project, f"t.{suffix}", WRITERS[suffix](list(COLUMNS), rows))
    assert fields(found) == {name: rule for name, (_, rule) in COLUMNS.items()}
    assert "# unsure is ambiguous: day and month can't be told apart" in found.controlfile


def test_every_value_counts(project):
    path = project.write("t.zip", as_zip(a_csv=as_csv("ab", [*([at, at] for at in range(150_000)), ["007", "1.5"]])))
    assert fields(eltkit.infer(path)) == {"a": "N text", "b": "N decimal(18,1)"}


def test_odd_headers_can_be_loaded(project):
    found = load_as_inferred(project, "t.csv", "Report\nNet Price,,a,a,file_id,#\n1,2,3,4,5,6\n")
    assert project.rows("SELECT * EXCLUDE (file_id) FROM t") == [(1, 2, 3, 4, 5, 6)], found.controlfile


@pytest.mark.parametrize(
    ("name", "content", "records"),
    [
        ("t.json", '{"v": 1, "d": {"r": [{"id": 1, "a": {"b/c": 2}, "t": [1, 2]}, {"id": 2}]}}', "d/r"),
        ("t.xml", "<d><h>1</h><r id='1'><a b_c='2'/><t>1</t><t>2</t></r><r id='2'/></d>", "d/r"),
        ("t.xml", "<d><w><r id='1'><a><b_c>2</b_c></a><t>1</t><t>2</t></r><r id='2'/></w></d>", "d/w/r"),
    ],
)
def test_nested_records_are_found_and_flattened(project, name, content, records):
    assert load_as_inferred(project, name, content).settings == {"records": records}
    assert project.rows("SELECT id, a_b_c, json_array_length(t) FROM t") == [(1, 2, 2), (2, None, None)]


def test_fixed_width_positions_follow_the_blank_places(project):
    found = load_as_inferred(project, "t.txt", "id name\n1  Ann Lee\n22 Bo-Éva\n", format="fixed", skip=1)
    assert fields(found) == {"id": "N integer;position(1,3)", "name": "N text;position(4,10)"}


def test_the_command_reads_a_file_as_its_feed_does(project):
    project.feed(decimal=",", thousands=".")
    project.write("controlfiles/t.ctl", "")
    project.drop("t_1.csv", "a;b\n1.234,5;x\n")
    assert "decimal(18,1)" in project.cli("infer", "data/incoming/t_1.csv").stdout


def test_a_sample_that_cannot_be_read_is_refused(project):
    project.write("s.csv", b"a\ncaf\xe9\n")
    done = project.cli("infer", "s.csv")
    assert (done.returncode, done.stdout, "line 2" in done.stderr) == (1, "", True)
    assert json.loads(project.cli("infer", "s.csv", "--encoding", "cp1252", "--json").stdout)["rows"] == 1


def test_a_point_among_decimal_commas_is_not_guessed_at(project):
    found = eltkit.infer(project.write("t.csv", "m;p\n1,5;1.000\n2,25;2.000\n"))
    assert (fields(found), len(found.notes)) == ({"m": "N text", "p": "N text"}, 2)
