"""Fixed-width lines whose values are not where the positions say."""

import io
import random
import zipfile

import pytest

import eltkit

FIELDS = "name N position(1,6)\namount N position(7,10);integer\nbranch N position(11,12)"
PAYMENTS = "PAnn  123456\n" * 5


def fixed(read, text, fields=FIELDS, **settings):
    return read("t.txt", text, fields, format="fixed", **settings)


def share(project, when="kind='N'", **settings):
    more = "".join(f",{value}" for value in settings.values())
    header = ",".join(["name,files,format,when", *settings])
    project.write("rules.csv", f"{header}\npay,t_*,fixed,kind='P'{more}\nnote,t_*,fixed,{when}{more}\n")
    project.write("controlfiles/pay.ctl", "kind N position(1,1)\nname N position(2,6)\namount N position(7,12);integer")
    project.write("controlfiles/note.ctl", "kind N position(1,1)\ntext Y position(2,40)")


@pytest.mark.parametrize("when", ["kind='N'", ""])
@pytest.mark.parametrize("notes", ["Npaid\n", "Npaid in\n" * 20, "Npaid in full today\n" * 20], ids=len)
@pytest.mark.parametrize("damaged", ["PBob  6543", "PBob  1234567\n"])
def test_a_damaged_line_is_judged_by_its_own_feed_and_against_its_own_kind(project, when, notes, damaged):
    share(project, when)
    project.drop("t_1.txt", notes + PAYMENTS + damaged)
    errors = {result.feed: [error.line for error in result.errors] for result in project.run().files}
    assert errors == {"pay": [notes.count("\n") + 6], "note": []}


def test_damaged_lines_in_the_members_of_a_shared_zip_are_set_aside(project):
    share(project, max_errors=2)
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        for name in "ab":
            archive.writestr(f"{name}.txt", "Npaid in\n" * 20 + PAYMENTS + "PBob  6543\n")
    project.drop("t_1.zip", packed.getvalue())
    assert {own.feed: (own.rows, own.rejected) for own in project.run().files} == {"pay": (12, 2), "note": (40, 0)}
    assert set(project.column("SELECT amount FROM pay")) == {123456}


def test_another_kind_of_record_does_not_decide_what_a_separate_accent_takes(project):
    share(project)
    project.drop("t_1.txt", "Nheader of another length\nPJose\u0301123456\n" + PAYMENTS)
    assert project.run().ok
    assert project.rows("SELECT DISTINCT name, amount FROM pay ORDER BY 1") == [("Ann", 123456), ("José", 123456)]


def test_a_lone_line_that_fits_only_if_its_accent_takes_a_position_is_not_guessed_at(read):
    assert "set compose to N" in fixed(read, "Jose\u0301 123470\n").errors[0].message
    assert fixed(read, "Jose\u0301 123470\n", compose="N").rows == [("Jose\u0301", "1234", "70")]
    assert fixed(read, "Jose\u0301  123470\n").rows == [("José", "1234", "70")]


@pytest.mark.parametrize("mark", ["\ufeff", "\f"])
def test_a_mark_at_the_start_of_a_line_shifts_nothing(read, mark):
    found = fixed(read, f"Al    123470\n{mark}Cy    567870\n{mark}\n")
    assert (found.rows, found.errors) == ([("Al", "1234", "70"), ("Cy", "5678", "70")], [])


def test_text_that_is_padded_by_bytes_is_refused_until_the_feed_says_so(read):
    text = "José 123470\nBob   567870\n東京123470\n🙂  123470\nAl    1234é\n"
    assert fixed(read, text).places == [(1, None)]
    assert fixed(read, "Al\n" + "Bob   567870\n" * 9 + "Al    1234é\nJosé 123470\n").places == [(12, None)]
    assert fixed(read, "Bob   567870\n" * 9 + "José  123470\nJosé  12347\n").errors == []
    assert fixed(read, text, clean="bytes").rows == [
        ("José", "1234", "70"),
        ("Bob", "5678", "70"),
        ("東京", "1234", "70"),
        ("🙂", "1234", "70"),
        ("Al", "1234", "é"),
    ]
    assert fixed(read, "José  12347\nBob   567870\n", clean="pad").rows[0] == ("José", "1234", "7")


def test_bytes_are_counted_in_the_encoding_of_the_file(read):
    data = "東京  123470\nﾄｳｷｮｳ 567870\n".encode("shift_jis")
    assert fixed(read, data, encoding="shift_jis").places == [(1, None)]
    found = fixed(read, data, encoding="shift_jis", clean="bytes")
    assert found.rows == [("東京", "1234", "70"), ("ﾄｳｷｮｳ", "5678", "70")]
    assert fixed(read, "José  12347\nBob   567870\n".encode("cp1252"), encoding="cp1252").errors == []


@pytest.mark.parametrize("end", ["", "\x85"])
def test_records_with_no_line_ends_are_not_taken_for_one(read, end):
    data = (f"Al    123470{end}" * 50).encode("cp037")
    assert "may lack line ends" in fixed(read, data, encoding="cp037").errors[0].message
    assert len(fixed(read, data, encoding="cp037", unknown_columns="ignore").rows) == 1


def test_what_forget_or_max_errors_leaves_of_a_ragged_file_still_loads(project):
    project.feed("name N position(1,6)\nn N position(7,7);integer\ncity N position(8,15)", format="fixed", max_errors=2)
    project.load("t_1.txt", "José  xParis\nAnne  xLondon\nBob   3Rome\nCy    3Bonn\nZoé   4Paris\nAl    5London\n")
    project.write("data/fail/t_1.rejects.txt", "José  1Paris\nAnne  2London\n")
    assert eltkit.retry(project_dir=project.root).ok
    assert eltkit.forget("n = 3", project.root, select="t").ok
    assert eltkit.reload(project.root).ok
    assert project.column("SELECT name FROM t ORDER BY n") == ["José", "Anne", "Zoé", "Al"]


def test_many_fields_in_any_order_are_cut_by_characters(read):
    chance = random.Random(0)
    lines = ["".join(chance.choices("abé東", k=chance.choice([90, 200]))) for _ in range(20)]
    spans = [(start := chance.randint(0, 150), start + chance.randint(1, 50)) for _ in range(60)]
    fields = "\n".join(f"c{at} Y position({start + 1},{end})" for at, (start, end) in enumerate(spans))
    found = fixed(read, "\n".join(lines), f"{fields}\nlast Y position(200,200)")
    assert [row[:-1] for row in found.rows] == [tuple(line[a:b] or None for a, b in spans) for line in lines]


def test_a_wrong_byte_order_or_a_forbidden_byte_is_named(read):
    assert "opposite order" in read("t.csv", "\ufeffa\n1\n".encode("utf-16-be"), encoding="utf-16-le").errors[0].message
    (error,) = read("t.csv", b"a,b\nx\x81,1\n", encoding="cp1252").errors
    assert (error.value, "such as utf-8" in error.message) == ("x\\x81", True)
