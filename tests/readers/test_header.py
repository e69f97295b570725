"""Lines above the data must not cost a record, or put values in the wrong column."""

import pytest

from tests.support.files import workbook
from tests.support.workspace import places


def test_a_record_above_the_header_is_not_dropped_as_a_title(project):
    project.feed("id N integer\nshop N text\n")
    assert places(project.load("t_1.csv", "7,Harbour\nid,shop\n8,Station\n")) == [(1, None)]
    assert project.load("t_2.csv", "Week,14\nshop,id\nStation,8\n").status == "loaded"
    assert project.rows("FROM t") == [(8, "Station", 1)]


def test_columns_do_not_go_by_position_against_their_names(project):
    project.feed("sender N text\nreceiver N text\namount N integer\n", skip=1)
    assert places(project.load("t_1.csv", "Receiver,Sender,Sum\na,b,1\n")) == [(1, None)]
    assert project.load("t_2.csv", "From,To,Sum\na,b,1\n").status == "loaded"


def test_one_name_in_another_place_is_enough_unless_it_is_in_a_title(project):
    project.feed("sender N text\nreceiver N text\namount N text\n", skip=2)
    assert places(project.load("t_1.csv", "Payments\nFrom,Amount,To\na,1,b\n")) == [(2, None)]
    assert places(project.load("t_2.csv", "From,Amount,To\nname,EUR,name\na,1,b\n")) == [(1, None)]
    assert project.load("t_3.csv", "Amount\nAmount,,\na,b,1\n").status == "loaded"


@pytest.mark.parametrize(
    "title",
    [
        [["ACME Ltd"], ["Printed", "2026-03-01"]],
        [["Supplier:", "ACME"], ["Period:", "March"]],
        [["ACME Ltd", "Invoices"], []],
    ],
)
def test_a_title_of_a_few_cells_is_not_taken_for_the_header(read, title):
    rows = [*title, ["Invoice", "Shop", "Net"], ["A1", "Oslo", "5"], ["A2", "Bern", "7"]]
    padded = "".join(";".join([*row, "", "", ""][:3]) + "\n" for row in rows)
    plain = "".join(",".join(row) + "\n" for row in rows)
    for name, data in (("t.xlsx", workbook(s=rows)), ("t.csv", padded), ("t.csv", plain)):
        found = read(name, data)
        assert (found.names, found.lines) == (["invoice", "shop", "net"], [4, 5])


def test_a_header_with_blank_names_is_not_taken_for_a_title(read):
    assert read("t.csv", "shop,town,\na,Oslo,x\nb,Bern,y\n").lines == [2, 3]


def test_names_of_groups_of_columns_are_a_title(read):
    found = read("t.csv", "Shop,,Sales,\nname,town,count,net\na,Oslo,1,2\n")
    assert (found.names, found.lines) == (["name", "town", "count", "net"], [3])


def test_a_record_that_skip_passes_over_is_reported(read):
    fields = "shop N text\nbefore N integer\nnow N integer"
    assert "yet skip leaves it out" in read("t.csv", "a,3,30\nb,4,40\n", fields, skip=1).problem
    assert read("t.csv", "name,2025,2026\nb,4,40\n", fields, skip=1).warnings == ""


def test_names_that_differ_only_in_signs_keep_their_columns_in_any_order(project):
    project.feed()
    project.load("t_1.csv", "Price $,Price €\n1,2\n")
    project.load("t_2.csv", "Price €,Price $\n20,10\n")
    assert project.rows("FROM t") == [("1", "2", 1), ("10", "20", 2)]


def test_an_error_page_does_not_replace_a_table(project):
    project.feed(mode="replace")
    project.load("t_1.csv", "k\n1\n")
    result = project.load("t_2.csv", "<!DOCTYPE html>\n<html>\n<body>Please sign in</body>\n</html>\n")
    assert "web page" in result.errors[0].message
    assert project.rows("FROM t") == [("1", 1)]
