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


NESTED = {
    "json": '[{{"k": 1, "contact": {{"{0}": "a"}}}}]',
    "yaml": "- {{k: 1, contact: {{{0}: a}}}}",
    "xml": "<r><i><k>1</k><contact><{0}>a</{0}></contact></i></r>",
}


@pytest.mark.slow
@pytest.mark.parametrize("together", [False, True])
@pytest.mark.parametrize("format", NESTED)
@pytest.mark.parametrize("settings", [{"mode": "upsert"}, {"mode": "scd2"}, {"mode": "replace", "unique_key": ""}])
def test_a_renamed_key_does_not_wipe_stored_values(project, settings, format, together):
    project.feed("k N integer\nmail Y text;path(contact/mail)\n", **{"unique_key": "k"} | settings)
    project.drop(f"t_1.{format}", NESTED[format].format("mail"))
    if not together:
        project.run()
    project.drop(f"t_2.{format}", NESTED[format].format("address"))
    assert "no record has mail" in project.run().files[-1].errors[0].message
    assert project.column("SELECT mail FROM t") == ["a"]


@pytest.mark.parametrize("text", ['{"k": 1, "b": "x"}', '{"k": 1}\n{"k": 2}'])
def test_a_key_that_is_renamed_or_dropped_needs_no_controlfile_to_be_noticed(project, text):
    project.feed(mode="upsert", unique_key="k")
    project.load("t_1.jsonl", '{"k": 1, "a": "x"}\n{"k": 2, "a": "y"}')
    assert project.load("t_2.jsonl", text).status == "failed"
    assert project.rows("SELECT * EXCLUDE (file_id) FROM t") == [("1", "x"), ("2", "y")]
    project.feed(mode="upsert", unique_key="k", allow_empty="Y")
    assert project.load("t_2.jsonl", text).status == "loaded"


@pytest.mark.parametrize("contact", ['{"mail": null, "fax": "1"}', "null"])
def test_an_explicit_null_clears_a_value(project, contact):
    project.feed("k N integer\nmail Y text;path(contact/mail)\n", mode="upsert", unique_key="k")
    project.load("t_1.json", NESTED["json"].format("mail"))
    assert project.load("t_2.json", f'{{"k": 1, "contact": {contact}}}').updated == 1


@pytest.mark.parametrize(("name", "text"), [("t.csv", "c,d\ne,f\n"), ("t.json", '{"status": "being prepared"}')])
def test_a_file_with_none_of_the_columns_does_not_replace_a_table(project, name, text):
    project.feed(mode="replace")
    project.load("t.csv", "k,v\n1,a\n")
    assert "none of the columns" in project.load(name, text).errors[0].message
    assert project.rows("FROM t") == [("1", "a", 1)]


def test_a_renamed_key_is_not_appended_as_null(project):
    project.feed("k N integer\nmail Y text;path(contact/mail)\n")
    record = '{{"k": 1, "contact": {{"{}": "a"}}}}\n'
    project.load("t_1.jsonl", record.format("mail"))
    assert "no record has mail" in project.load("t_2.jsonl", record.format("address") * 2).errors[0].message
