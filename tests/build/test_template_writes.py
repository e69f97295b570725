"""Statements that change something, run by a template or a hook."""

import duckdb
import pytest

from tests.build.support import DAYS, outcomes, result, succeed, texts

LOGGING = "{% do run_query('insert into log values (1)') %}"


@pytest.fixture
def logged(project):
    project.rows("create table log (n integer)")
    return project


def test_a_templates_write_happens_once_in_each_run(logged):
    logged.model("m", LOGGING + "select 1 as n {{ 'where true' if is_incremental() }}", materialized="incremental")
    logged.model("same", LOGGING + "select 1 as n", materialized="table")
    succeed(logged)
    assert outcomes(succeed(logged)) == {"m": "built", "same": "unchanged"}
    assert texts(logged, "select count(*) from log") == ["4"]


@pytest.mark.slow
@pytest.mark.parametrize(
    "command",
    [
        ["run", "--dry-run", "--select", "state:modified"],
        ["ls", "--select", "state:modified"],
        ["compile"],
        ["show", "m"],
        ["lineage", "m"],
    ],
)
def test_looking_at_a_template_leaves_no_trace(logged, command):
    making = "create table if not exists log (n integer); insert into log values (1); copy log to 'log.csv'; commit"
    logged.model("m", f'{{% do run_query("{making}") %}} select 1 as n')
    assert logged.cli(*command).returncode == 0
    assert texts(logged, "from log") == []
    assert not (logged.root / "log.csv").exists()


def test_rows_that_a_template_deletes_come_back_if_the_model_fails_its_test(project):
    sql = "{% if is_incremental() %}{% do run_query('delete from ' ~ this) %}{% endif %} select {{ var('n', 1) }} as n"
    project.model("m", sql, materialized="incremental")
    project.write("controlfiles/m.ctl", "n N integer;range(0,9)\n")
    succeed(project)
    assert outcomes(project.run(vars={"n": 77})) == {"m": "failed"}
    assert texts(project, "from m") == ["1"]


def test_rows_that_a_template_deletes_go_from_the_target_too(project):
    sql = "{% if is_incremental() %}{% do run_query('delete from ' ~ this) %}{% endif %} select {{ var('n', 1) }} as n"
    project.model("m", sql, materialized="incremental")
    project.output("copy", {"type": "sqlite", "path": "copy.db"})
    succeed(project, target="copy")
    succeed(project, target="copy", vars={"n": 2})
    assert texts(project, "from m") == ["2"]
    assert project.cli("verify", "--target", "copy").returncode == 0


def test_a_model_can_read_a_table_that_its_template_makes(project):
    project.model("m", "{% do run_query('create temp table made as select 5 as n') %} from made", materialized="table")
    succeed(project)
    assert texts(project, "from m") == ["5"]


def test_a_run_hooks_macro_may_write_by_run_query(logged):
    logged.write("dbt_project.yml", 'name: p\non-run-start: "{{ note() }}"\n')
    logged.write("macros/note.sql", f"{{% macro note() %}}{LOGGING}{{% endmacro %}}")
    logged.model("m", "select count(*) from log", materialized="table")
    succeed(logged)
    assert texts(logged, "from m") == ["1"]


def test_a_hook_that_writes_to_a_namesake_in_another_schema_leaves_the_feed_alone(project):
    project.feed(DAYS)
    project.rows("create schema audit; create table audit.t (n integer)")
    project.model("m", "from {{ ref('t') }}", materialized="table")
    project.model("hooked", "select 1 as n", materialized="table", post_hook="insert into audit.t values (1)")
    succeed(project)
    assert result(succeed(project), "m").status == "unchanged"


@pytest.mark.parametrize("copied", ["{{ this }} (n)", "(select n as update from {{ this }})", "{{ this }}"])
def test_a_dry_run_writes_no_file(project, copied):
    project.model("m", "select 1 as n", materialized="table", post_hook=f"copy {copied} to '{project.root}/out.csv'")
    succeed(project, dry_run=True)
    assert not (project.root / "out.csv").exists()
    succeed(project)
    assert (project.root / "out.csv").read_text().split()[1:] == ["1"]


@pytest.mark.parametrize("options", ["", "(read_only false, type duckdb)"])
def test_a_dry_run_writes_to_no_database_that_a_hook_attaches(project, options):
    other = project.root / "other.db"
    hooks = f"""on-run-start: "attach '{other}' as other {options}"
on-run-end: "create or replace table other.m as from main.m"\n"""
    project.write("dbt_project.yml", f"name: p\n{hooks}")
    project.model("m", "select {{ var('n', 1) }} as n", materialized="table")
    succeed(project, dry_run=True)
    assert not other.exists()
    succeed(project)
    succeed(project, dry_run=True, vars={"n": 2})
    with duckdb.connect(other) as connection:
        assert connection.execute("from m").fetchall() == [(1,)]


def test_a_hook_that_deletes_a_row_does_not_send_the_whole_table_again(project):
    sql = "select range as k from range({{ var('first', 0) }}, 100)"
    trim = "delete from {{ this }} where k < {{ var('first', 0) }}"
    project.write(
        "models/m.sql", f'{{{{ config(materialized="incremental", unique_key="k", post_hook="{trim}") }}}}{sql}'
    )
    project.output("copy", {"type": "sqlite", "path": "copy.db"})
    succeed(project, target="copy")
    (sent,) = succeed(project, target="copy", vars={"first": 1}).published
    assert (sent.rows_sent, sent.rows_deleted) == (0, 1)
