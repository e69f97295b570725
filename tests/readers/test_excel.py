import io
import re
import zipfile
from datetime import date, datetime, time

import openpyxl
import pytest

import eltkit
from tests.support.files import as_csv, workbook
from tests.support.workspace import places

SHEETS = {"Notes": [], "Jan": [["id", "v"], [1, "a"]], "Feb": [["Title"], ["v", "id"], ["b", 2], ["c", "x"]]}


def test_real_dates_and_numbers_are_taken_whatever_form_the_rule_names(project):
    project.feed("day N date(%d/%m/%y)\nat N time(%H.%M)\nn N decimal(9,2)\nok N boolean\n", decimal=",", thousands=".")
    rows = [[date(1917, 2, 6), time(1, 2, 3), 1.1 * 3, True], ["06/02/17", "04.05", "1.234,5", "N"]]
    assert project.load("t.xlsx", workbook(s=[["day", "at", "n", "ok"], *rows])).errors == []
    assert project.rows('SELECT day, "at", n::TEXT, ok FROM t') == [
        (date(1917, 2, 6), time(1, 2, 3), "3.30", True),
        (date(2017, 2, 6), time(4, 5), "1234.50", False),
    ]


def test_a_real_value_is_never_cut_to_fit(project):
    project.feed("day N date(%d/%m/%Y)\nn N integer\n")
    rows = [
        [datetime(2026, 1, 2, 3, 4), 1],
        [date(2026, 1, 2), 1.5],
        ["2026-01-02", "#DIV/0!"],
        [date(2026, 1, 2), "=1+1"],
    ]
    result = project.load("t.xlsx", workbook(s=[["day", "n"], *rows]))
    assert places(result) == [(2, "day"), (3, "n"), (4, "day"), (4, "n"), (5, "n")]
    assert [error.value for error in result.errors] == ["2026-01-02 03:04:00", "1.5", "2026-01-02", "#DIV/0!", ""]


def test_without_a_controlfile_cells_are_plain_text(read):
    row = [120.0, 1e-7, 1e15, 0.1, date(2026, 1, 2), datetime(2026, 1, 2, 3, 4), "007", False]
    found = read("t.xlsx", workbook(s=[[], [None, "Title"], [None, *"abcdefgh"], [None, *row]]))
    text = "120", "0.0000001", "1000000000000000", "0.1", "2026-01-02", "2026-01-02 03:04:00", "007", "FALSE"
    assert (found.names, found.rows, found.lines) == (list("abcdefgh"), [text], [4])


@pytest.mark.parametrize(("sheet", "ids"), [("Jan", "1"), ("feb", "2x"), (2, "1"), ("*", "12x"), ("Feb;Jan", "2x1")])
def test_a_sheet_is_chosen_by_name_or_number_or_all_are_read(read, sheet, ids):
    assert [row[0] for row in read("t.xlsx", workbook(**SHEETS), "id N text", sheet=sheet).rows] == list(ids)


def test_several_sheets_need_a_choice_but_hidden_ones_do_not_count(read):
    assert "2 sheets with data: Jan, Feb" in read("t.xlsx", workbook(**SHEETS)).problem
    assert "Did you mean Jan?" in read("t.xlsx", workbook(**SHEETS), sheet="Jann").problem
    assert read("t.xlsx", workbook(hidden=["Feb"], **SHEETS)).rows == [("1", "a")]


def test_errors_name_the_sheet_and_the_row(project):
    project.feed("id N integer\nv N in(b,c)\n", sheet="*")
    errors = project.load("t.xlsx", workbook(**SHEETS)).errors
    assert [(error.line, error.message[:10]) for error in errors] == [(2, "sheet Jan:"), (4, "sheet Feb:")]


def test_a_totals_row_is_pointed_out_and_footer_mends_it(project):
    data = workbook(s=[["id", "n"], [1, 5], [], ["Total", 5], []])
    project.feed("id N integer\nn N integer\n")
    assert "set footer to 1" in project.load("t.xlsx", data).errors[0].message
    project.feed(footer=1)
    assert project.load("t.xlsx", data).rows == 1


def test_columns_go_by_position_with_skip(read):
    controlfile = "a Y text\nb Y text\nc Y text"
    assert read("t.xlsx", workbook(s=[[None, "x"]]), controlfile, skip=0).rows == [(None, "x", None)]
    assert read("t.xlsx", workbook(s=[[None, 1, 2, 3]]), controlfile, skip=0).rows == [("1", "2", "3")]
    assert read("t.xlsx", workbook(s=[[1, 2, 3], [1, 2, 3, 4]]), controlfile, skip=0).places == [(2, None)]


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (as_csv(["a"], ["b"]), "set format to csv"),
        (b"<html><table>", "web page"),
        (workbook(s=[["a"]])[:-30], "corrupt"),
        (workbook(s=[]), "empty"),
    ],
    ids=["text", "html", "cut", "empty"],
)
def test_what_is_no_workbook_is_named(read, data, cause):
    assert cause in read("t.xls", data).problem


def test_a_workbook_under_another_name_is_recognised(read):
    assert "set format to excel" in read("t.csv", workbook(s=[["a"], [1]])).problem


def with_last_cell(cell, prefix=""):
    """A workbook of one record, whose last cell is this XML."""
    source, out = zipfile.ZipFile(io.BytesIO(workbook(s=[["id", "v"], [1, 2]]))), io.BytesIO()
    with zipfile.ZipFile(out, "w") as copy:
        for name in source.namelist():
            text = source.read(name).decode()
            if name.endswith("sheet1.xml"):
                text = re.sub('<c r="B2".*?</c>', cell, text)
                text = re.sub(r"<(/?)(?=\w)", rf"<\1{prefix}:", text).replace("xmlns", "xmlns:x") if prefix else text
            copy.writestr(name, text)
    return out.getvalue()


@pytest.mark.parametrize("prefix", ["", "x"])
@pytest.mark.parametrize(
    ("cell", "has_result"),
    [
        ('<c r="B2"><f t="shared" si="0"/></c>', False),
        ('<c r="B2" t="str"><f>A2</f></c>', False),
        ('<c s="0" r="B2"><f>A2</f><v/></c>', False),
        ('<c r="B2" t="str"><f>""</f><v></v></c>', True),
        ('<c r="B2"><f>A2</f><v>1</v></c>', True),
    ],
)
def test_a_formula_with_no_result_is_found_however_it_is_written(read, cell, has_result, prefix):
    assert read("t.xlsx", with_last_cell(cell, prefix)).places == ([] if has_result else [(2, "v")])


def test_rejects_keep_the_last_digit_of_a_number(project):
    project.feed("id N integer;range(2,)\nv N float", max_errors=1)
    project.load("t.xlsx", with_last_cell('<c r="B2"><v>0.30000000000000004</v></c>'))
    project.feed("id N integer\nv N float")
    assert eltkit.retry(project_dir=project.root).ok
    assert project.column("SELECT v FROM t") == [0.1 + 0.2]


@pytest.mark.parametrize("prefix", ["", "x"])
@pytest.mark.parametrize(
    ("cell", "text"),
    [
        ('<c r="B2"><v>1234567890123456789</v></c>', "1234567890123456789"),
        ('<c t="n" s="0" r="B2"><f>A2</f><v>-9007199254740993</v></c>', "-9007199254740993"),
        ('<c r="B2"><v>123456789012345678901234567</v></c>', "123456789012345678901234567"),
        ('<c r="B2"><v>1152921504606846976</v></c>', "1152921504606846976"),
        ('<c r="B2"><v>1.5E+19</v></c>', "15000000000000000000"),
    ],
)
def test_every_digit_that_a_program_wrote_is_read(read, cell, text, prefix):
    assert read("t.xlsx", with_last_cell(cell, prefix)).rows == [("1", text)]


def test_rejects_keep_every_digit_of_an_id(project):
    project.feed("id N integer;range(2,)\nv N integer", max_errors=1)
    project.load("t.xlsx", with_last_cell('<c r="B2"><v>1234567890123456789</v></c>'))
    project.feed("id N integer\nv N integer")
    assert eltkit.retry(project_dir=project.root).ok
    assert project.column("SELECT v FROM t") == [1234567890123456789]


@pytest.mark.parametrize(
    ("number_format", "is_date"),
    [
        ("yyyy-mm-dd", True),
        ("mm-dd-yy", True),
        ("[$-F800]DD.MM.YYYY hh:mm", True),
        ("#,##0;[Red]-#,##0", False),
        ('0 "days"', False),
        ("[h]:mm:ss", False),
    ],
)
def test_a_date_before_1900_is_an_error_and_never_a_time(read, number_format, is_date):
    book, out = openpyxl.Workbook(), io.BytesIO()
    for at, value in {"B2": "id", "C2": "born", "B3": -1, "C3": 20000, "B4": -2, "C4": -18198}.items():
        book.active[at] = value
    book.active["C3"].number_format = book.active["C4"].number_format = number_format
    book.save(out)
    assert read("t.xlsx", out.getvalue()).places == ([(4, "born")] if is_date else [])
