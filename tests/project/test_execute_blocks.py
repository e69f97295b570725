import pytest

import eltkit

LATER = """{% set found = run_query("select unnest(['a', 'b']) as kind") %}
{% if execute %}{% set kinds = found.columns[0].values() %}{% set first = found.rows[0] %}{% endif %}
select {% for kind in kinds %}'{{ kind }}' as {{ kind }}, {% endfor %}'{{ first.kind }}' as first, {{ kinds | length }}
"""


def test_a_name_set_only_when_executing_can_be_used_outside_the_block(project):
    project.model("m", LATER)
    assert project.run().ok
    assert project.rows("FROM m") == [("a", "b", "a", 2)]


def test_a_misspelt_name_beside_such_a_block_is_still_refused(project):
    project.model("m", LATER.replace("in kinds", "in knids"))
    with pytest.raises(eltkit.ProjectError, match=r"m\.sql:3.*knids"):
        project.run()
