"""A row with one separator too many may hold a value that needed quotes."""

import pytest

HEAD = "id,name,note\n"


@pytest.mark.parametrize("size", [16, 1 << 20])
@pytest.mark.parametrize(
    "rows",
    ["1,Ann,\n2,Smith,John,\n", "1,Ann,x\n2,Smith,,,\n", "1,Ann,x\n2,Smith,John,\n" + "3,Bob,y\n" * 9 + "4,Cy,\n"],
)
def test_it_is_refused_if_the_last_field_is_empty_anywhere(read, block, rows, size):
    block(size)
    found = read("t.csv", HEAD + rows)
    assert found.places == [(3, None)]
    assert "unpad" in found.problem
    assert read("t.csv", HEAD + rows, clean="unpad").errors == []


def test_otherwise_it_loads_and_its_line_is_named(read):
    found = read("t.csv", HEAD + "1,Ann,x\n2,Bob,y,\n")
    assert found.rows == [("1", "Ann", "x"), ("2", "Bob", "y")]
    assert found.warnings == "dropped the trailing separators of 1 row, at line 3"
