from tests.support.workspace import statuses


def test_each_file_gets_a_text_table_named_after_it(project):
    project.feed(name="*")
    project.drop("Q1 Sales.csv", "Code,Net Price\n007,1.50\n")
    project.drop("staff.tsv.gz", "id\tname\n1\tAnn\n")
    project.drop("photo.png", "x")
    report = project.run()
    assert statuses(report) == {"Q1 Sales.csv": "loaded", "staff.tsv.gz": "loaded"}
    assert project.rows("SELECT code, net_price FROM q1_sales") == [("007", "1.50")]
    assert project.column("SELECT name FROM staff") == ["Ann"]
    assert report.warnings == ["photo.png stays in data/incoming: no feed takes it."]


def test_a_later_file_replaces_the_rows(project):
    project.feed(name="*")
    project.load("a.csv", "x,y\n1,2\n")
    assert project.load("a.csv", "x,z\n3,4\n").status == "loaded"
    assert project.rows("SELECT x, y, z FROM a") == [("3", None, "4")]


def test_a_named_feed_comes_first(project):
    project.write("rules.csv", "name\n*\nt\n")
    assert project.load("t_1.csv", "x\n1\n").feed == "t"


def test_models_can_read_its_tables_after_the_file_is_archived(project):
    project.feed(name="*")
    project.load("a.csv", "x\n1\n")
    project.model("m", "select x from {{ ref('a') }}", materialized="table")
    assert project.run().ok
    assert project.column("FROM m") == ["1"]


def test_a_target_gets_tables_that_earlier_runs_made(project, pg):
    project.feed(name="*")
    project.load("a.csv", "x\n1\n")
    assert [(sent.status, sent.rows_sent) for sent in project.run(target="pg").published] == [("published", 1)]
    assert pg("SELECT x FROM a") == [("1",)]


def test_a_failed_file_leaves_no_table_and_can_be_retried(project):
    project.feed(name="*")
    assert project.load("a.csv", "x,y\n1,2\n1,2,3\n").status == "failed"
    assert project.rows("FROM duckdb_tables() WHERE schema_name = 'main'") == []
    project.write("data/fail/a.csv", "x,y\n1,2\n")
    assert project.cli("retry", "a.csv").returncode == 0
    assert project.rows("SELECT x, y FROM a") == [("1", "2")]


def test_a_file_never_replaces_a_model_or_a_table_made_by_hand(project):
    project.feed(name="*")
    project.model("m", "select 1 as x", materialized="table")
    project.rows("CREATE TABLE mine AS SELECT 'kept' AS x")
    project.drop("m.csv", "x\n2\n")
    project.drop("mine.csv", "x\n2\n")
    assert len(project.run().errors) == 2
    assert project.rows("FROM m, mine") == [(1, "kept")]
    assert project.files("incoming") == ["m.csv", "mine.csv"]
