"""Hooks that shape rows, when their files are read again or taken out."""

from functools import partial

import pytest

import eltkit

FIELDS = "k N integer\nv N integer"


def rows(project, table="t"):
    return project.rows(f"SELECT k, v FROM {table} ORDER BY ALL")


def upsert(project, **settings):
    project.feed(FIELDS, mode="upsert", unique_key="k", **settings)


@pytest.mark.parametrize(
    "script", ['sed -i /^SUM/d "$ELTKIT_FILE"', """sed -i 's/^SUM/9/; 1a 8,8' "$ELTKIT_FILE\""""], ids=["cut", "add"]
)
def test_a_script_that_moves_the_lines_which_were_set_aside_stops_a_replay(project, script):
    project.feed(FIELDS, max_errors=5)
    project.load("t_1.csv", "k,v\n1,1\nSUM,1\n2,2\n3,3\n")
    project.write("hooks/t.pre.sh", script)
    assert "give it other lines" in eltkit.reload(project.root).errors[0]
    assert rows(project) == [(1, 1), (2, 2), (3, 3)]


def test_a_script_that_only_changes_values_is_applied_beside_rows_that_were_set_aside(project):
    project.feed(FIELDS, max_errors=5)
    project.load("t_1.csv", "k,v\n1,1\nSUM,1\n2\n3,3\n")
    project.write("hooks/t.pre.sh", """sed -i '2,$s/$/0/' "$ELTKIT_FILE\"""")
    assert eltkit.reload(project.root).ok
    assert rows(project) == [(1, 10), (3, 30)]


def test_a_hook_that_was_ignored_for_one_load_still_runs_for_the_others_of_its_name(project):
    upsert(project)
    project.write("hooks/t.intermediate.sql", "-- on_error: ignore\nupdate {{ staged }} set v = v * 100")
    for line in ("1,9000000000000000000", "2,2", "3,9000000000000000000", "4,4"):
        project.load("t.csv", f"k,v\n{line}\n")
    before, report = rows(project), eltkit.reload(project.root)
    assert (report.ok, rows(project), before[1]) == (True, before, (2, 200))
    assert "hooks/t.intermediate.sql failed as t.csv was replayed" in report.warnings[0]


def test_a_reload_does_not_ignore_the_failure_of_a_hook_that_has_shaped_the_stored_rows(project):
    project.feed(FIELDS, on_error="ignore")
    project.write("hooks/t.pre.sh", """test ! -e down; sed -i '2,$s/$/0/' "$ELTKIT_FILE\"""")
    project.load("t_1.csv", "k,v\n1,1\n")
    project.write("down", "")
    assert "a hook has failed on t_1.csv" in eltkit.reload(project.root).errors[0]
    assert rows(project) == [(1, 10)]
    assert (eltkit.reload(project.root, force=True).ok, rows(project)) == (True, [(1, 1)])


def test_a_replay_starts_over_only_once_however_many_files_a_hook_fails_on(project):
    project.feed(FIELDS)
    project.write("hooks/t.pre.sh", "echo >> log")
    project.write("hooks/t.intermediate.sql", "-- on_error: ignore\nselect error('no')")
    for number in range(8):
        project.drop(f"t_{number}.csv", f"k,v\n{number},1\n")
    project.run()
    project.write("log", "")
    assert eltkit.reload(project.root).ok
    assert len((project.root / "log").read_text()) == 1 + 2 * 8


@pytest.mark.parametrize(
    ("name", "script"),
    [
        ("pre.sh", 'sed -i 3,4d "$ELTKIT_FILE"; false'),
        ("pre.sh", 'rm "$ELTKIT_FILE"; false'),
        (
            "intermediate.py",
            "import os, pyarrow.parquet as pq\npath = os.environ['ELTKIT_STAGED']\n"
            "pq.write_table(pq.read_table(path)[:1], path)\nraise SystemExit(1)",
        ),
    ],
)
def test_an_ignored_script_that_fails_part_way_leaves_the_rows_as_they_were(project, name, script):
    project.feed(FIELDS, on_error="ignore")
    project.write(f"hooks/t.{name}", script)
    project.load("t_1.csv", "k,v\n1,1\n2,2\n3,3\n")
    assert rows(project) == [(1, 1), (2, 2), (3, 3)]


def test_a_resent_file_is_shaped_without_the_rows_that_it_replaces(project):
    project.feed(FIELDS, resend="replace")
    project.write("hooks/t.intermediate.sql", "delete from {{ staged }} where k in (select k from {{ this }})")
    project.load("t_1.csv", "k,v\n1,1\n2,1\n")
    assert project.load("t_1.csv", "k,v\n1,1\n2,1\n3,1\n").deleted == 2
    assert rows(project) == [(1, 1), (2, 1), (3, 1)]
    assert project.load("t_1.csv", "k,v\nbad,1\n").status == "failed"
    project.load("t_2.csv", "k,v\n3,2\n4,2\n")
    assert rows(project) == [(1, 1), (2, 1), (3, 1), (4, 2)]
    assert project.load("t_1.csv", "k,v\n1,1\n").status == "loaded"
    assert rows(project) == [(1, 1), (3, 2), (4, 2)]
    assert eltkit.reload(project.root).tables[0].diff == eltkit.results.Difference()


def test_what_a_hook_writes_to_another_table_is_there_once_after_any_replay(project):
    upsert(project)
    project.write(
        "hooks/t.intermediate.sql",
        "create table if not exists odd (k int, v int); insert into odd select k, v from {{ staged }} where v < 0;"
        "create or replace table scratch as from odd; delete from {{ staged }} where k in (select k from scratch)",
    )
    project.load("t_20250104.csv", "k,v\n1,4\n2,-2\n")
    project.load("t_20250103.csv", "k,v\n1,3\n3,-3\n")
    assert (rows(project), rows(project, "odd")) == ([(1, 4)], [(2, -2), (3, -3)])
    assert eltkit.reload(project.root).ok
    assert rows(project, "odd") == [(2, -2), (3, -3)]
    (project.root / "warehouse.duckdb").unlink()
    assert project.run().ok
    assert (rows(project), rows(project, "odd")) == ([(1, 4)], [(2, -2), (3, -3)])


@pytest.fixture
def rated(project):
    """The rate was 10 for the first file, and is 100 now."""
    project.write("rules.csv", "name,mode,unique_key\nrate,replace,\nt,upsert,k\n")
    project.write("controlfiles/t.ctl", FIELDS)
    project.write("controlfiles/rate.ctl", "r N integer")
    project.write("hooks/t.intermediate.sql", "update {{ staged }} set v = v * (select r from {{ ref('rate') }})")
    for rate, name, value in [(10, "t_20250102.csv", 1), (100, "t_20250104.csv", 5)]:
        project.load(f"rate_{rate}.csv", f"r\n{rate}\n")
        project.load(name, f"k,v\n1,{value}\n")
    return project


def test_no_old_value_comes_back_otherwise_than_it_was_stored(rated):
    assert "make other rows of t_20250102.csv" in eltkit.unload("t_20250104.csv", rated.root).errors[0]
    rated.drop("t_20250103.csv", "k,v\n1,3\n")
    (late,) = rated.run().files
    assert "eltkit reload --select t. Then retry" in late.errors[0].message
    assert rows(rated) == [(1, 500)]


def test_a_recovery_gives_no_old_row_the_values_of_today_unasked(rated):
    (rated.root / "warehouse.duckdb").unlink()
    assert "make other rows of t_20250102.csv" in rated.run().errors[0]
    assert eltkit.reload(rated.root, select="t").ok
    assert (rows(rated), rated.run().ok) == ([(1, 500)], True)


@pytest.mark.parametrize("command", [eltkit.run, eltkit.reload, partial(eltkit.reload, select="t")])
def test_a_table_that_a_hook_reads_is_recovered_first(project, command):
    project.write("rules.csv", "name\nt\nwanted\n")
    project.write("controlfiles/t.ctl", FIELDS)
    project.write("controlfiles/wanted.ctl", "k N integer")
    project.write("hooks/t.intermediate.sql", "delete from {{ staged }} where k not in (select k from wanted)")
    project.load("wanted_1.csv", "k\n1\n")
    project.load("t_1.csv", "k,v\n1,1\n2,2\n")
    (project.root / "warehouse.duckdb").unlink()
    assert command(project.root).ok
    assert rows(project) == [(1, 1)]


def test_a_macro_that_reads_the_table_counts_and_a_comment_does_not(project, rated):
    project.write(
        "macros/m.sql",
        "{% macro unused() %}now(){% endmacro %}{% macro known() %}select k from {{ ref('t') }}{% endmacro %}",
    )
    project.write("rules.csv", "name,mode\nrate,replace\nt,append\n")
    project.write("hooks/t.intermediate.sql", "-- this is for t, as {{ '' }} known() says\nselect 1")
    assert eltkit.reload(project.root, select="t").ok
    assert eltkit.unload("t_20250104.csv", project.root).tables[0].files == 0
    project.write("hooks/t.intermediate.sql", "delete from {{ staged }} where k in ({{ known() }})")
    project.load("t_20250105.csv", "k,v\n1,9\n")
    assert eltkit.unload("t_20250102.csv", project.root).ok
    assert rows(project) == [(1, 9)]


def test_a_reload_does_not_let_a_hook_drop_every_row_as_seen_before(project):
    project.feed(FIELDS)
    project.write(
        "hooks/t.intermediate.sql",
        "create table if not exists seen (k int); delete from {{ staged }} where k in (from seen);"
        "insert into seen select k from {{ staged }}",
    )
    project.load("t_1.csv", "k,v\n1,1\n")
    assert "its hooks now drop every row" in eltkit.reload(project.root).errors[0]
    assert rows(project) == [(1, 1)]


def test_a_log_with_constraints_does_not_stop_a_replay(project):
    upsert(project)
    project.write(
        "hooks/t.intermediate.sql",
        "create table if not exists files (id int primary key, twice as (2 * id));"
        "create table if not exists keys (k int, file int references files (id));"
        "insert into files values ({{ file_id }}); insert into keys select k, file_id from {{ staged }}",
    )
    for day in (2, 1):
        assert project.load(f"t_2025010{day}.csv", f"k,v\n1,{day}\n").status == "loaded"
    assert eltkit.reload(project.root).ok
    assert project.rows("FROM keys ORDER BY file") == [(1, 1), (1, 2)]


@pytest.mark.parametrize(
    ("hook", "where", "left"),
    [
        ("update {{ staged }} set k = k + 10", "k = 11", "0,0\n11,2\n"),
        ("delete from {{ staged }} where k = 0", "v < 2", "11,2\n"),
        ("create or replace temp table {{ staged }} as from {{ staged }} where k > 0", "k = 11", "0,0\n1,1\n"),
        (
            "create or replace temp table {{ staged }} as select * replace (k + 1 as k) from {{ staged }}",
            "k = 11",
            None,
        ),
    ],
)
def test_forget_erases_the_records_of_the_rows_that_go_and_no_others(project, hook, where, left):
    project.feed(FIELDS)
    project.write("hooks/t.intermediate.sql", hook)
    project.load("t_1.csv", text := "k,v\n0,0\n1,1\n11,2\n")
    assert eltkit.forget(where, project.root, select="t").ok
    assert (project.root / "data/archive/t_1.csv").read_text() == (f"k,v\n{left}" if left else text)


def test_forget_refuses_rows_that_cannot_be_traced_to_their_records(project):
    project.feed(FIELDS)
    sql = (
        "create or replace temp table {{ staged }} as select * replace (k + 10 as k) from {{ staged }} order by k desc"
    )
    project.write("hooks/t.intermediate.sql", sql)
    project.load("t_1.csv", text := "k,v\n1,1\n11,2\n")
    assert "can't be traced" in eltkit.forget("k = 11", project.root, select="t").errors[0]
    assert ((project.root / "data/archive/t_1.csv").read_text(), len(rows(project))) == (text, 2)


@pytest.mark.parametrize("way", ["reload", "force"])
def test_the_present_lookups_are_taken_when_that_is_asked_for(rated, way):
    if way == "reload":
        assert eltkit.reload(rated.root, select="t").ok
        (rated.root / "warehouse.duckdb").unlink()
        assert rated.run().ok
    assert eltkit.unload("t_20250104.csv", rated.root, force=way == "force").ok
    assert rows(rated) == [(1, 100)]


def test_a_new_nullable_field_or_a_time_stamp_does_not_stop_an_unload(project):
    upsert(project)
    project.write("hooks/t.intermediate.sql", "update {{ staged }} set v = v * 10")
    for day in (1, 2):
        project.load(f"t_2025010{day}.csv", f"k,v\n1,{day}\n")
    project.write("controlfiles/t.ctl", f"{FIELDS}\nseen Y timestamp;optional")
    assert eltkit.unload("t_20250102.csv", project.root).ok
    assert rows(project) == [(1, 10)]
    project.write("hooks/t.intermediate.sql", "update {{ staged }} set v = v * 10, seen = now()")
    assert eltkit.reload(project.root).ok
    project.load("t_20250103.csv", "k,v\n1,3\n")
    assert eltkit.unload("t_20250103.csv", project.root).ok
    assert rows(project) == [(1, 10)]


def test_an_appended_file_is_unloaded_without_shaping_the_others_again(rated):
    rated.write("rules.csv", "name,mode\nrate,replace\nt,append\n")
    assert eltkit.reload(rated.root, select="t").ok
    rated.load("rate_7.csv", "r\n7\n")
    assert eltkit.unload("t_20250104.csv", rated.root).ok
    assert rows(rated) == [(1, 100)]


def test_a_dry_run_says_that_it_cannot_replay_files_which_need_a_script(project):
    upsert(project)
    project.write("hooks/t.pre.sh", 'sed -i "s/ EUR//" "$ELTKIT_FILE"')
    for day in (1, 2):
        project.load(f"t_2025010{day}.csv", f"k,v\n1,{day} EUR\n")
    for report in (
        eltkit.unload("t_20250102.csv", project.root, dry_run=True),
        eltkit.reload(project.root, dry_run=True),
    ):
        assert (report.ok, report.tables[0].diff) == (True, None)
        assert "a dry run runs none" in report.warnings[0]
    assert "its changes are not known" in project.cli("reload", "--dry-run").stdout


def test_no_post_script_runs_for_a_file_that_was_unloaded_before_it_was_published(project):
    project.output("lake", {"type": "lake", "path": "lake"})
    project.feed(FIELDS)
    project.write("hooks/t.post.sh", 'basename "$ELTKIT_FILE" >> log')
    blocker = project.write("lake", "")
    for number in (1, 2):
        project.drop(f"t_{number}.csv", f"k,v\n{number},1\n")
    assert not project.run(target="lake").ok
    blocker.unlink()
    assert eltkit.unload("t_2.csv", project.root, target="lake").ok
    assert (project.root / "log").read_text() == "t_1.csv\n"


def test_a_row_that_a_hook_adds_with_no_file_id_reaches_a_lake(project):
    project.output("lake", {"type": "lake", "path": "lake"})
    project.feed(FIELDS)
    project.write("hooks/t.post.sql", "insert into {{ this }} (k, v) values (0, {{ file_id }})")
    for number in (1, 2):
        project.load(f"t_{number}.csv", f"k,v\n{number},1\n", target="lake")
    assert rows(project, f"'{project.root}/lake/t/*.parquet'") == [(0, 1), (0, 2), (1, 1), (2, 1)]


@pytest.mark.parametrize("mode", ["append", "upsert"])
def test_what_a_hook_leaves_on_the_connection_ends_with_its_file(project, mode):
    key = "k" if mode == "upsert" else ""
    project.write("rules.csv", f"name,mode,unique_key\nt,{mode},{key}\nu,{mode},{key}\n")
    halve = "CREATE TEMP TABLE two AS SELECT 2; UPDATE {{ staged }} SET v = 10 * (v / (FROM two));"
    for name in "tu":
        project.write(f"controlfiles/{name}.ctl", FIELDS)
        project.write(f"hooks/{name}.intermediate.sql", f"{halve} SET integer_division = true; SET threads = 1")
        project.write(f"hooks/{name}.post.sql", "SELECT * FROM two")
        for k in (1, 2):
            project.drop(f"{name}_{k}.csv", f"k,v\n{k},7\n")
    for act in (project.run, partial(eltkit.reload, project.root)):
        assert act().ok
        assert rows(project) == rows(project, "u") == [(1, 35), (2, 35)]


def test_a_failed_files_settings_do_not_reach_the_next(project):
    project.feed(FIELDS)
    project.write("hooks/t.intermediate.sql", "UPDATE {{ staged }} SET v = 10 * (v / 2); SET integer_division = true")
    project.write("hooks/t.audit_query.sql", "FROM {{ staged }} WHERE k = 1")
    for k in (1, 2):
        project.drop(f"t_{k}.csv", f"k,v\n{k},7\n")
    assert [file.status for file in project.run().files] == ["failed", "loaded"]
    assert rows(project) == [(2, 35)]
