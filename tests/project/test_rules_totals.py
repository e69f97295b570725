import pytest

import eltkit


def test_a_totals_row_in_rules_csv_is_no_feed(project):
    project.write("rules.csv", "name,max_errors\nsales,1\nshops,2\nTotal,3\n")
    with pytest.raises(eltkit.ProjectError, match=r"rules\.csv:4: .*totals row"):
        project.run()
    project.write("rules.csv", "name,max_errors\nsales,1\ntotal,3\n")
    assert project.load("Total_1.csv", "a\n1\n").feed == "total"
