"""Rows that were set aside are checked with the rest of their file, and hooks can't get round the checks."""

import pytest

import eltkit
from tests.support.operations import killed_at
from tests.support.workspace import places

FIELDS = "k N integer\nv N integer\n"


def retry(project, text, **options):
    project.write("data/fail/t_2.rejects.csv", text)
    return eltkit.retry("t_2.rejects.csv", project.root, **options).files[0]


@pytest.mark.parametrize("settings", [{}, {"mode": "upsert", "unique_key": "k"}, {"mode": "scd2", "unique_key": "k"}])
def test_unique_covers_the_rows_that_are_in_already(project, settings):
    project.feed("k N integer\nv N integer;unique\n", max_errors=1, **settings)
    project.load("t_1.csv", "k,v\n1,10\n9,30\n")
    project.load("t_2.csv", "k,v\n1,10\n2,10\n")
    assert places(retry(project, "k,v\n2,10\n")) == [(2, "v")]
    assert retry(project, "k,v\n2,30\n").status == "loaded"


@pytest.mark.parametrize("mode", ["upsert", "scd2"])
@pytest.mark.parametrize("confirmed", [False, True])
def test_mended_rows_do_not_overwrite_a_key_of_their_own_file(project, mode, confirmed):
    project.feed(FIELDS, max_errors=1, mode=mode, unique_key="k")
    project.load("t_1.csv", f"k,v\n{1 if confirmed else 5},1\n")
    project.load("t_2.csv", "k,v\n1,1\n1,x\n")
    assert "duplicate key" in retry(project, "k,v\n1,2\n").errors[0].message
    assert project.column("SELECT v FROM t WHERE k = 1") == [1]
    assert retry(project, "k,v\n1,2\n", force=True).updated == 1


@pytest.mark.parametrize("whole", ["k,v\n1,1\n2,2\n3,3\n", "k,v\n1,1\n"])
def test_a_whole_file_in_place_of_its_rejects_is_refused(project, whole):
    project.feed(FIELDS, max_errors=2)
    project.load("t_2.csv", "k,v\n1,1\n2,x\n3,x\n")
    assert retry(project, whole).status == "failed"
    assert retry(project, "k,v\n2,2\n3,3\n").status == "loaded"
    assert project.column("SELECT k FROM t") == [1, 2, 3]


def test_a_pre_script_runs_once_on_what_arrived_through_a_crash_and_a_retry(project):
    project.feed("k N integer\n", skip=0, max_errors=1)
    project.write("hooks/t.pre.sh", 'test -f "$ELTKIT_FOLDER/t_2.csv"; sed -i 1d "$ELTKIT_FILE"')
    project.drop("t_2.csv", text := "0\n1\nx\n3\n")
    killed_at(project, "eltkit.engine.receipts:Receipts.add", "run")
    assert project.run().files[0].rejected == 1
    assert (project.root / "data/archive/t_2.csv").read_text() == text
    assert retry(project, "2\n").status == "loaded"
    assert project.load("t_2.csv", text).status == "duplicate"
    assert project.column("SELECT k FROM t ORDER BY k") == [1, 2, 3]


@pytest.mark.parametrize(
    ("name", "body", "says"),
    [
        ("sql", "ALTER TABLE {{ staged }} ADD COLUMN origin TEXT", "new column origin"),
        ("sql", "ALTER TABLE {{ staged }} DROP COLUMN v", "lost the column v"),
        ("py", "SELECT k, file_id FROM t", "lost the column v"),
        ("py", "SELECT k, 2.6 AS v, file_id FROM t", "can't hold '2.6' exactly"),
    ],
)
def test_an_intermediate_hook_cannot_lose_a_column_or_a_digit(project, name, body, says):
    project.feed(FIELDS)
    script = "import duckdb, os\npath = os.environ['ELTKIT_STAGED']\nt = duckdb.read_parquet(path).to_arrow_table()\n"
    project.write(
        f"hooks/t.intermediate.{name}", body if name == "sql" else f"{script}duckdb.sql({body!r}).to_parquet(path)"
    )
    assert says in project.load("t_1.csv", "k,v\n1,1\n").errors[0].message


@pytest.mark.parametrize(
    "hook",
    [
        "INSERT INTO {{ this }} VALUES (1, 'create table')",
        "UPDATE {{ this }} SET k = NULL",
        "CREATE OR REPLACE TABLE {{ this }} AS FROM {{ this }} UNION ALL FROM {{ this }}",
        "{% do run_query('INSERT INTO ' ~ this ~ ' FROM ' ~ this) %}",
    ],
)
def test_no_hook_can_leave_a_repeated_key(project, hook):
    project.model("m", "SELECT 1 AS k, 'a' AS v", materialized="incremental", unique_key="k", post_hook=hook)
    assert "repeated or NULL key" in project.run().models[0].message


def test_hooks_may_add_a_row_before_they_delete_the_old_one(project):
    hooks = ["INSERT INTO {{ this }} VALUES (1, 'b')", "DELETE FROM {{ this }} WHERE v = 'a'"]
    project.model("m", "SELECT 1 AS k, 'a' AS v", materialized="table", unique_key="k", post_hook=hooks)
    assert project.run().ok
    assert project.rows("FROM m") == [(1, "b")]
