import pytest


@pytest.mark.parametrize("schema", ["temp", "_eltkit"])
def test_a_reserved_schema_is_refused_at_its_line(project, schema):
    project.feed(schema=schema)
    done = project.cli("run")
    assert (done.returncode, "rules.csv:2" in done.stderr) == (2, True)
