"""A line that is no record is never loaded, and a record is never left out as a title, a header or a footer."""

import pytest

from tests.support.files import workbook
from tests.support.workspace import places

TYPED = "shop N text\namount N decimal(9,2)\n"
FIXED = "shop N position(1,4)\namount N integer;position(5,10)\n"
LOG = '1.2.3.4 - - [10/Oct/2026:13:55:36 +0000] "GET / HTTP/1.1" 200 5\n'


@pytest.mark.parametrize("controlfile", [None, TYPED])
@pytest.mark.parametrize("again", ["shop,amount", "SHOP,AMOUNT", "\ufeffshop,amount", '"shop","amount"'])
def test_a_repeated_header_is_left_out(project, controlfile, again):
    project.feed(controlfile)
    assert project.load("t.csv", f"shop,amount\nx,1\n{again}\ny,2\n").rows == 2
    assert project.column("SELECT shop FROM t") == ["x", "y"]


def test_a_repeated_header_is_left_out_of_a_sheet_and_of_fixed_width(project):
    project.feed()
    assert project.load("t.xlsx", workbook(s=[["shop", "n"], ["x", 1], ["shop", "n"], ["y", 2]])).rows == 2
    project.feed(FIXED, name="f", format="fixed", skip=1)
    assert project.load("f.txt", "shopamount\nx   000001\nshopamount\ny   000002\n").status == "loaded"


@pytest.mark.parametrize("text", ["a,b,c\n1,2,3\nb,a,c\n4,5,6\n", "a,b,c\n1,2,3\na,b,new\n4,5,6\n", "a\nx\na\ny\n"])
def test_a_second_header_that_differs_or_may_be_a_value_fails_the_file(project, text):
    project.feed()
    assert places(project.load("t.csv", text)) == [(3, None)]
    project.feed(footer=0)
    assert project.load("t.csv", text).rows == 3


@pytest.mark.slow
@pytest.mark.parametrize(
    ("controlfile", "settings", "name", "content"),
    [
        (TYPED, {}, "t.csv", "x,1\nshop,amount\nz,3\n"),
        ("shop N text\ntown N text\n", {}, "t.csv", "x,Oslo\nshop,town\nz,Bern\n"),
        (None, {}, "t.csv", "x,1\ny,2\nz,3\n"),
        (TYPED, {"skip": 1}, "t.csv", "x,1\ny,2\n"),
        (TYPED, {"skip": 2}, "t.csv", "shop,amount\nx,1\ny,2\n"),
        (None, {"skip": 1}, "t.csv", "x,2026-01-01\ny,2026-01-02\n"),
        (TYPED, {"footer": 1}, "t.csv", "shop,amount\nx,1\ny,2\n"),
        (None, {"footer": 2}, "t.csv", "shop,town\nx,Oslo\ny,Bern\nEnd of report\n"),
        (TYPED, {"footer": 1}, "t.xlsx", workbook(s=[["shop", "amount"], ["x", 1], ["y", 2]])),
        (FIXED, {"format": "fixed", "skip": 1}, "t.txt", "x   000001\ny   000002\n"),
        (FIXED, {"format": "fixed", "footer": 1}, "t.txt", "x   000001\ny   000002\n"),
        (None, {"format": "apache_log", "skip": 1}, "t.log", LOG * 2),
        (None, {"format": "apache_log", "footer": 1}, "t.log", LOG * 2),
        (None, {"skip": 1}, "t.csv", "x;762;a\n"),
        (None, {}, "t.csv", "x,762,a\n"),
        (None, {"footer": 1}, "t.csv", "shop,amount,note\nx,187,\n"),
        ("shop N text\nn Y integer\nnote Y text\n", {"footer": 1}, "t.csv", "shop,n,note\nx,1,\ny,,a\n"),
    ],
    ids=range(17),
)
def test_a_record_is_left_out_only_if_that_is_meant(project, controlfile, settings, name, content):
    project.feed(controlfile, **settings)
    (error,) = project.load(name, content).errors
    assert "looks like a record" in error.message
    assert "trust_skip" in error.advice
    project.feed(controlfile, trust_skip="Y", **settings)
    assert project.load(name, content).status == "loaded"


@pytest.mark.parametrize("last", ["Total,3", "TRAILER,2", ",3", "Rows: 2", "Printed by,ACME", "End of report"])
def test_a_footer_count_takes_what_reports_end_with(project, last):
    project.feed(TYPED, footer=1)
    assert project.load("t.csv", f"shop,amount\nx,1\ny,2\n{last}\n").rows == 2


@pytest.mark.parametrize(
    ("settings", "content"),
    [
        ({"skip": 1}, "shop,amount\n"),
        ({"skip": 1}, "0\n"),
        ({"footer": 1}, "shop,amount\nTotal,0\n"),
        ({}, "shop,2025,2026\n"),
        ({}, "Sales,2026-01-01,\nshop,amount,note\n"),
    ],
)
def test_a_day_with_no_records_loads(project, settings, content):
    project.feed(**settings)
    assert project.load("t.csv", content).status == "loaded"


def test_a_file_with_only_a_header_lacks_its_footer(project):
    project.feed(footer=1)
    assert "cut short" in project.load("t.csv", "shop,amount\n").errors[0].message


@pytest.mark.parametrize("header", ["shop,2024,2025,x", "shop,1,2,3", "shop,2026-01-01,2026-02-01,2026-03-01"])
def test_years_dates_and_counted_columns_are_a_header(project, header):
    project.feed()
    assert project.load("t.csv", f"{header}\na,5,6,7\n").status == "loaded"


def test_fixed_width_that_stops_inside_a_number_is_an_error(project):
    project.feed(FIXED, format="fixed")
    assert places(project.load("t_1.txt", "abc 123456\nabd 123457\nabe 12")) == [(3, "amount")]
    assert places(project.load("t_2.txt", "abc   12\n")) == [(1, "amount")]
    assert project.load("t_3.txt", "abc 12\nabd 1\nabe 123456\n").status == "loaded"
    project.feed(FIXED, format="fixed", clean="pad")
    assert project.load("t_4.txt", "abc 123456\nabe 12\n").status == "loaded"
