import pytest


@pytest.mark.parametrize("neighbour", ["", '{"k": 2, "b": "z"}\n'])
@pytest.mark.parametrize("mode", ["upsert", "scd2"])
def test_an_absent_json_key_is_null_whatever_the_other_records_hold(project, mode, neighbour):
    project.feed(mode=mode, unique_key="k")
    project.load("t_1.jsonl", '{"k": 1, "a": "x", "b": "y"}\n')
    assert project.load("t_2.jsonl", '{"k": 1, "a": "x"}\n' + neighbour).updated == 1
    assert project.rows("SELECT a, b FROM t WHERE k = '1' AND file_id = 2") == [("x", None)]
