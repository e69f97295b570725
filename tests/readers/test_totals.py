"""A totals row must not be loaded as a record, and a record must not be refused for its name."""

import pytest

import eltkit
from tests.support.files import workbook
from tests.support.workspace import places


@pytest.mark.parametrize(
    ("text", "line"),
    [
        ("shop,n\na,1\nTotal,1\n", 3),
        ("shop,n\na,1.25\nb,-3\nc,9\nGrand total:,7.25\n", 5),
        ("shop;n\na;1.200,50\nb;5,5\nSumme;1.206,00\n", 4),
        ("day,shop,n\n2026-01-01,a,1\n2026-01-01,b,2\n2026-01-01,TOTAL,3\n", 4),
        ("shop,n\na,1\nb,2\nNorth total,3\nc,4\nSubtotal,4\nTotal,7\nPrinted by ACME,\n", 7),
        ("shop,town,n\na,Oslo,1\nb,Bern,2\nTotal,,99\n", 4),
        ("shop,n\nTotal,0\n", 2),
    ],
)
def test_a_totals_row_that_breaks_no_rule_fails_the_file(project, text, line):
    project.feed()
    assert places(eltkit.validate(project.drop("t.csv", text), project.root).files[0]) == [(line, None)]
    result = project.load("t.csv", text)
    assert (result.status, places(result)) == ("failed", [(line, None)])
    assert "footer" in result.errors[0].message


def test_footer_says_which_it_is(project):
    for footer, expected in ((1, ["a", "b"]), (0, ["a", "b", "Total"])):
        project.feed("shop N text\nn N integer\n", footer=footer, mode="replace")
        project.load(f"t_{footer}.csv", "n,shop\n1,a\n2,b\n3,Total\n")
        assert project.column("SELECT shop FROM t") == expected


@pytest.mark.parametrize("above", ["Shell,2026,0,5\n", "BP,2026,0,4\nShell,2026,0,5\n", ""])
def test_a_supplier_called_total_loads(project, above):
    project.feed()
    project.load("t.csv", f"name,year,late,n\n{above}Total,2026,0,7\n")
    assert project.column("SELECT n FROM t WHERE name = 'Total'") == ["7"]


def test_each_sheet_has_its_own_totals(project):
    project.feed(sheet="*")
    rows = [["shop", "n"], ["a", 1], ["b", 2]]
    (error,) = project.load("t.xlsx", workbook(jan=rows, feb=[*rows, ["Total", 3]], mar=rows)).errors
    assert (error.line, error.message[:9]) == (4, "sheet feb")


def test_a_totals_row_that_breaks_a_rule_can_be_set_aside(project):
    project.feed("id N integer\nn N integer\n", max_errors=1)
    result = project.load("t.csv", "id,n\n1,1\n2,2\nTotal,3\n")
    assert (result.status, places(result)) == ("loaded", [(4, "id")])


def test_infer_points_out_a_totals_row(project):
    path = project.write("t.csv", "id,n\n1,1\n2,2\nTotal,3\n")
    assert "Line 4: this looks like a totals row" in eltkit.infer(path).controlfile
    assert eltkit.infer(path, footer=1).controlfile.splitlines()[-2].split() == ["id", "N", "integer"]
