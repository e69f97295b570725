"""What is particular to each file format."""

import json
import sys
from datetime import date, datetime
from decimal import Decimal
from xml.etree import ElementTree

import openpyxl
import pytest
import yaml
from openpyxl.utils.escape import unescape
from python_calamine import CalamineWorkbook

import eltkit

NUMBERS = """select 9007199254740993 as big, 0.1::double + 0.2::double as sum, 1e20 as large, 'nan'::double as nan,
12345678901234567.891 as fine, 0.5::decimal(1,1) as half, date '2026-01-02' as day, date '1899-01-01' as old,
timestamp '2026-01-02 03:04:05' as moment, [{'a': 'x'}] as nested, null::int as nothing"""
FORMULAS = "select * from (values ('=1+1', -1), ('@SUM(A1)', 2), ('-5', 3), ('\t+A1', 4)) v(\"=text\", n)"


@pytest.fixture
def export(project):
    def export(format, query, config=None, **settings):
        project.output("out", {"type": "file", "format": format, "path": "out", **settings})
        project.model("m", query, materialized="table", **config or {})
        export.report = project.run(target="out")
        export.message = export.report.published[0].message
        return project.root / "out" / f"m.{format.replace('fixed', 'txt')}"

    return export


def test_json_is_strict_and_keeps_every_digit(export):
    (row,) = json.loads(export("json", NUMBERS).read_text(), parse_float=Decimal, parse_constant=pytest.fail)
    assert list(row.values()) == [
        *(9007199254740993, Decimal("0.30000000000000004"), Decimal("1e20"), "NaN", Decimal("12345678901234567.891")),
        *(Decimal("0.5"), "2026-01-02", "1899-01-01", "2026-01-02T03:04:05", [{"a": "x"}], None),
    ]


def test_yaml_numbers_and_dates_are_read_as_such(export):
    (row,) = yaml.safe_load(export("yaml", NUMBERS).read_text())
    assert (row["big"], row["large"], row["day"], row["nested"]) == (2**53 + 1, 1e20, date(2026, 1, 2), [{"a": "x"}])
    assert row["nan"] != row["nan"]


def test_excel_gets_text_where_a_number_cell_would_change_the_value(export):
    _, row = openpyxl.load_workbook(export("xlsx", NUMBERS)).active.values
    assert row[:6] == ("9007199254740993", 0.1 + 0.2, 1e20, "nan", "12345678901234567.891", 0.5)
    assert row[6:9] == (datetime(2026, 1, 2), "1899-01-01", datetime(2026, 1, 2, 3, 4, 5))


def test_text_never_becomes_a_formula(export):
    cells = [row[0] for row in openpyxl.load_workbook(export("xlsx", FORMULAS)).active.rows]
    assert [(cell.value, cell.data_type) for cell in cells[:3]] == [("=text", "s"), ("=1+1", "s"), ("@SUM(A1)", "s")]
    assert not export("csv", FORMULAS).exists()
    assert "would run '\\t+A1', in the column =text, as a formula" in export.message
    assert export("csv", "select '-5' as v, 'a=b' as w, '-' as x").read_text() == "v,w,x\n-5,a=b,-\n"
    escaped = export("csv", FORMULAS, escape_formulas=True).read_text()
    assert escaped.split() == ["'=text,n", "'=1+1,-1", "'@SUM(A1),2", "-5,3", "'", "+A1,4"]
    assert export("csv", FORMULAS, escape_formulas=False).read_text().startswith("=text,n\n=1+1,-1\n")


def test_rows_beyond_a_sheet_go_on_to_the_next(export, monkeypatch):
    monkeypatch.setattr("eltkit.targets.file.xlsx.SHEET_ROWS", 2)
    book = openpyxl.load_workbook(export("xlsx", "select 2 - n as n from range(3) r(n)", {"sort": "n"}))
    assert [list(sheet.values) for sheet in book] == [[("n",), (0,), (1,)], [("n",), (2,)]]


def test_csv_tells_empty_text_from_null_and_follows_sort(export):
    query = "from (values (2, ''), (1, null)) v(n, t)"
    assert export("csv", query, {"sort": "n"}, delimiter=";", header=False).read_text() == '1;\n2;""\n'


def test_a_template_shapes_xml_records_and_its_values_are_escaped(project, export):
    project.write("record.xml", '<item note="{{ v }}"><raw>{{ row.v | safe }}</raw></item>')
    query, config = "select e'\"/><x>&\\n' as v", {"record_template": "record.xml"}
    root = ElementTree.parse(export("xml", query, config, root_tag="items")).getroot()
    assert (root.tag, root[0].get("note"), root[0][0].text) == ("items", '"/><x>&\n', '"/><x>&\n')
    project.write("record.xml", "<item>{{ v }}")
    assert ElementTree.parse(export("xml", query, config, root_tag="items")).getroot()[0].get("note")
    assert "record.xml does not give well-formed XML" in export.message


def test_fixed_width_pads_and_never_cuts(export):
    query = "from (values (12, 'é', date '2026-01-02'), (null, 'abc', null)) v(n, t, d)"
    assert export("fixed", query, {"widths": "n=4;t=3"}).read_text() == "  12é  2026-01-02\n    abc          \n"
    export("fixed", query, {"widths": "n=4;t=2"})
    assert "can't hold the value 'abc'" in export.message


def test_fields_with_no_stated_width_never_move(export):
    assert export("fixed", "select 1 as n, 'ab' as t").read_text() == f"{1:11}ab\n"
    assert export("fixed", "select -2147483647 as n, 'a' as t").read_text() == "-2147483647a \n"
    assert export("fixed", "select 1 as n, 'abc' as t").read_text() == "-2147483647a \n"
    assert "widths: n=11;t=2" in export.message


def test_two_readers_find_any_text_in_a_workbook_as_it_was(export):
    texts = ["_x0041_", "_x0041 _x0042_", "\x01\r\n", " <&> ", "\uffff", "a_b"]
    values = ", ".join(f"decode(unhex('{text.encode().hex()}')) as \"c{n} <\"" for n, text in enumerate(texts * 5))
    path = export("xlsx", f"select null::int as gap, {values}, true as yes")
    names, row = openpyxl.load_workbook(path, read_only=True).active.values
    assert (names[-2], row[0], [unescape(cell) for cell in row[1:-1]], row[-1]) == ("c29 <", None, texts * 5, True)
    assert CalamineWorkbook.from_path(path).get_sheet_by_name("m", load_merged_cells=False).to_python()[1][4] == " <&> "


@pytest.mark.parametrize(
    ("format", "value"),
    [
        ("xml", "chr(1)"),
        ("xlsx", "repeat('😀', 16384)"),
        ("xlsx", "'_x0041_x0042_'"),
        ("fixed", "chr(10)"),
        ("json", "['nan'::double]"),
        ("parquet", "170141183460469231731687303715884105727::hugeint"),
    ],
)
def test_what_a_format_cannot_hold_is_refused_and_the_old_file_stays(export, format, value):
    before = export(format, "select 1 as v").read_bytes()
    assert export(format, f"select {value} as v").read_bytes() == before
    assert "can't hold" in export.message


def test_a_file_that_is_changed_by_hand_is_found_and_one_that_was_there_needs_adopting(project, export):
    project.write("out/m.csv", "theirs")
    assert export("csv", "select 1 as v").read_text() == "theirs"
    assert project.run(target="out", adopt=True).ok
    project.write("out/m.csv", "v\n2\n")
    assert eltkit.verify(project.root, target="out", repair=True).verified[0].status == "repaired"
    assert (project.root / "out/m.csv").read_text() == "v\n1\n"


def test_debug_names_the_extra_that_a_format_lacks(project, monkeypatch):
    monkeypatch.setitem(sys.modules, "xlsxwriter", None)
    monkeypatch.delitem(sys.modules, "eltkit.targets.file.xlsx", raising=False)
    project.output("out", {"type": "file", "format": "xlsx", "path": "out"})
    assert "eltkit[excel]" in " ".join(eltkit.debug(project.root, target="out").errors)


@pytest.mark.parametrize("format", ["jsonl", "yaml"])
def test_a_json_column_keeps_every_digit_on_one_line(export, format):
    text = export(format, """select e'{"a b": [12345678901234567.89,\\n],\\n "c": "x, ]"}'::json as v""").read_text()
    assert (text.count("\n"), '{"a b":[12345678901234567.89],"c":"x, ]"}' in text) == (1, True)


@pytest.mark.parametrize("settings", [{}, {"escape_formulas": True}, {"escape_formulas": False}])
def test_csv_refuses_a_list_that_it_would_round(export, settings):
    assert not export("csv", "select ['12345678901234567890.123456'::json] as v", **settings).exists()
    assert "CSV can't hold" in export.message


def test_a_null_that_is_alone_on_its_line_is_no_blank_line(export):
    assert export("csv", "from (values (1), (null)) v(g)", {"sort": "g"}).read_text() == 'g\n1\n""\n'
    assert export("csv", "from (values ('a'), (null)) v(g)", {"sort": "g"}).read_text() == 'g\na\n""\n'
    export("csv", "from (values (''), (null)) v(g)")
    assert "both NULL and empty text" in export.message


def test_yaml_floats_in_lists_structs_and_json_are_read_as_numbers(export):
    query = """select [1e-7::double, 1e22, -1.5e300] as l, {'a': 1e-7::double, 'b': 'x", 1e5'} as s,
    '[1E5, 0.10000000000000001]'::json as j, '1e-7'::json as k, ' 1e5' as t"""
    assert yaml.safe_load(export("yaml", query).read_text()) == [
        {"l": [1e-7, 1e22, -1.5e300], "s": {"a": 1e-7, "b": 'x", 1e5'}, "j": [1e5, 0.1], "k": 1e-7, "t": " 1e5"}
    ]


@pytest.mark.parametrize(
    ("value", "expression", "text"),
    [
        ("'01:02:03+05:30'::timetz", "v", "01:02:03+05:30"),
        ("'24:00:00'::time", "v", "24:00:00"),
        ("0.1::float", "v", "0.1"),
        ("0.0000001::decimal(9,8)", "v", "0.00000010"),
        ("'0101'::bit", "v", "0101"),
        ("interval '1 month'", "v", "1 month"),
        ("'12345-01-02'::date", "v", "12345-01-02"),
        ("'infinity'::timestamp", "v", "infinity"),
        ("'2026-01-02 03:04:05.123456789'::timestamp_ns", "v", "2026-01-02 03:04:05.123456789"),
        ("[{'a': 1.50, 'b': '24:00:00'::time}, null]", "v", '[{"a":1.50,"b":"24:00:00"},null]'),
        ("5::bignum", "v * 2", "10"),
        ("[1.25, 2.5]", "v | sum", "3.75"),
        ("map {'a': [date '2026-01-02']}", "v[0][1][0].year", "2026"),
        ("timestamptz '2026-01-02 03:04:05+01'", "v.strftime('%d/%m %H %Z')", "02/01 02 UTC"),
    ],
)
def test_a_template_gets_each_value_as_it_is(project, export, value, expression, text):
    project.write("record.xml", f"<r>{{{{ {expression} }}}}</r>")
    assert (
        ElementTree.parse(export("xml", f"select {value} as v", {"record_template": "record.xml"})).getroot()[0].text
        == text
    )


def test_csv_takes_a_list_of_json_whatever_its_layout(export):
    path = export("csv", """select [e'{"a b": 1,\\n "c": [2, 3]}'::json] as v, 1 as n""")
    assert path.read_text().splitlines()[1] == '"[{""a b"":1,""c"":[2,3]}]",1'
