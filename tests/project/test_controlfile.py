import pytest

import eltkit
from eltkit.project.controlfile import parse_controlfile


def rules(line):
    return [(rule.kind, *rule.args) for rule in parse_controlfile(line, "t.ctl").fields[0].rules]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a n VARCHAR(8)# note", [("varchar", "8")]),
        ("a\tY\tinteger ; range(1, 50) ;  # it's; fine", [("integer",), ("range", "1", "50")]),
        ('a N "qr/a;b/";varchar(3)', [("qr", "a;b", ""), ("varchar", "3")]),
        ('a N "qr/a""b/"', [("qr", 'a"b', "")]),
        (r"a N qr/#\/;(/?)/i;qr/b/ # note", [("qr", r"#\/;(/?)", "i"), ("qr", "b", "")]),
        ("a N date(%d/%m/%Y %H:%M)", [("date", "%d/%m/%Y %H:%M")]),
        ("a N date('%d %b')", [("date", "%d %b")]),
        ("a N range(,5);range(-0.5,)", [("range", "", "5"), ("range", "-0.5", "")]),
        ("a N check(a <> ');#');unique", [("check", "a <> ');#'"), ("unique",)]),
        ("a N in(O'Neil,b);text # it's", [("in", "O'Neil", "b"), ("text",)]),
        ("a N in(cafe\u0301)", [("in", "café")]),
        ('"a b" N position(3);path(x/@y)', [("position", "3", "3"), ("path", "x/@y")]),
    ],
)
def test_rules_are_split_as_written(text, expected):
    assert rules(text) == expected


@pytest.mark.parametrize(
    ("line", "says"),
    [
        ("a N rnage(0,)", r"Did you mean range\(0,\)\?"),
        ("a N real", "Did you mean float"),
        ("a N", "needs a name, Y or N"),
        ("a b N text", "double quotes"),
        ("a N varchar", "needs brackets"),
        ("a N decimal(2,3)", "digits in all"),
        ("a N range(a,b)", "two bounds"),
        ("a N date(dd/mm/yyyy)", "POSIX"),
        ("a N date(%Q)", "unknown code %Q"),
        ("a N qr/(/", "not a valid pattern"),
        ("a N position(5,2)", "counted from 1"),
        ("a N path(a[0])", "index as a step"),
        ("a N integer;default(x)", "breaks the field's rules"),
        ("a N check(b > 1)", "can't run"),
        ("a N integer;range(2026-01-01,)", "no date"),
        ("a N references(nope.id)", "no feed or model"),
        ("file_id N text", "another name"),
    ],
)
def test_a_mistake_names_its_line_and_the_remedy(project, line, says):
    project.feed(f"# fields\r\n\r\n{line}\r\n")
    with pytest.raises(eltkit.ProjectError, match=rf"controlfiles/t\.ctl:3: .*{says}"):
        project.run()


def test_of_two_fields_with_one_name_the_last_wins(project):
    project.feed("a N integer\nb N text\na N text\n", skip=0)
    project.load("t.csv", "ignored,1,x\n")
    assert project.rows("SELECT a, b FROM t") == [("x", "1")]


def test_comments_may_be_in_any_encoding(project):
    project.feed(b"# caf\xe9\na N text # \xa3\n")
    assert project.load("t.csv", "a\n1\n").status == "loaded"
