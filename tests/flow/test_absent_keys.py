import pytest

from tests.support.files import as_parquet


@pytest.mark.parametrize("neighbour", ["", '{"k": 2, "b": "z"}\n'])
@pytest.mark.parametrize("mode", ["upsert", "scd2"])
def test_an_absent_json_key_is_null_whatever_the_other_records_hold(project, mode, neighbour):
    project.feed(mode=mode, unique_key="k")
    project.load("t_1.jsonl", '{"k": 1, "a": "x", "b": "y"}\n')
    assert project.load("t_2.jsonl", '{"k": 1, "a": "x"}\n' + neighbour).updated == 1
    assert project.rows("SELECT a, b FROM t WHERE k = '1' AND file_id = 2") == [("x", None)]


@pytest.mark.parametrize(("mode", "status"), [("upsert", "failed"), ("scd2", "failed"), ("insert_new", "loaded")])
def test_a_parquet_file_that_lacks_a_column_does_not_wipe_its_values(project, mode, status):
    project.feed(mode=mode, unique_key="k")
    project.load("t_1.parquet", as_parquet(["k", "a", "b"], [["1", "x", "y"]]))
    project.drop("t_2.parquet", as_parquet(["k", "a"], [["1", "z"]]))
    report = project.run()
    assert report.files[0].status == status
    assert "lacks b" in (report.warnings or [report.files[0].errors[0].message])[0]
    assert project.rows("SELECT a, b FROM t") == [("x", "y")]


def test_a_csv_that_lacks_a_column_fails_though_it_is_scanned_with_json_that_may(project):
    project.feed(mode="upsert", unique_key="k")
    project.load("t_1.csv", "k,a,b\n1,x,y\n")
    project.drop("t_2.jsonl", '{"k": 2, "a": "x"}\n')
    project.drop("t_3.csv", "k,a\n1,z\n")
    assert [file.status for file in project.run().files] == ["loaded", "failed"]
    assert project.rows("SELECT a, b FROM t WHERE k = '1'") == [("x", "y")]


def test_a_failed_file_leaves_no_column_though_an_empty_one_loads_with_it(project):
    project.feed()
    project.drop("t_1.csv", "k,extra\n1\n")
    project.drop("t_2.json", "[]")
    project.drop("t_3.csv", "k\n1\n")
    assert [file.status for file in project.run().files] == ["failed", "loaded", "loaded"]
    assert project.rows("FROM t") == [("1", 2)]
