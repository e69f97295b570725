"""Lines above the data must not cost a record, or put values in the wrong column."""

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
