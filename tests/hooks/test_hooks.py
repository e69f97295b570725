"""Hooks of feeds, models and plain jobs."""

import os

import pytest

import eltkit
from eltkit.errors import ProjectError
from tests.support.operations import killed_at
from tests.support.servers import wait_for
from tests.support.workspace import places, statuses


def hooks(project, **files):
    for name, text in files.items():
        project.write("hooks/" + name.replace("__", ".").replace("pg_", "pg/"), text)


def lines(project, name="log"):
    return (project.root / name).read_text().splitlines() if (project.root / name).exists() else []


def drop_three(project):
    for number in (1, 2, 3):
        project.drop(f"t_{number}.csv", f"v\n{number}\n")


@pytest.mark.parametrize("settings", [{}, {"mode": "upsert", "unique_key": "v"}])
def test_hooks_run_once_for_each_file_and_see_it_alone(project, settings):
    project.feed("v N integer", **settings)
    hooks(
        project,
        t__pre__py="import os; print(os.path.basename(os.environ['ELTKIT_FILE']), os.environ['ELTKIT_FILE_ID'])",
        t__intermediate__sql="update {{ staged }} set v = v * 10",
        t__audit_report__sql="select (select count(*) from {{ this }}) as old, v "
        "from (from {{ staged }} except from {{ this }})",
        t__post__sh='test -e "$ELTKIT_FILE"; echo "${ELTKIT_FILE#$PWD/} $ELTKIT_RUN_ID" >> log',
    )
    drop_three(project)
    report = project.run()
    assert [hook.output for hook in report.hooks if "pre" in hook.hook] == ["t_1.csv 1", "t_2.csv 2", "t_3.csv 3"]
    assert [row for hook in report.hooks for row in hook.rows] == [{"old": f"{n}", "v": f"{n + 1}0"} for n in range(3)]
    assert project.rows("FROM t ORDER BY v") == [(10, 1), (20, 2), (30, 3)]
    drop_three(project)
    assert project.run().hooks == []
    assert lines(project) == [f"data/archive/t_{number}.csv 1" for number in (1, 2, 3)]


def test_rules_are_checked_again_after_intermediate(project):
    project.feed("rowid N integer\nd N date(%d/%m/%Y)\nv N decimal(4,1);range(0,)", decimal=",", delimiter=";")
    hooks(project, t__intermediate__sql="delete from {{ staged }} where rowid = 1; update {{ staged }} set v = v - 2")
    assert project.load("t_1.csv", "rowid;d;v\n1;31/01/2026;0\n2;31/01/2026;2,5\n").inserted == 1
    result = project.load("t_2.csv", "rowid;d;v\n1;31/01/2026;0\n\n3;31/01/2026;9\n4;31/01/2026;1\n")
    assert (result.status, places(result), result.rows) == ("failed", [(5, "v")], 3)
    assert project.rows("SELECT rowid, d::VARCHAR, v::VARCHAR FROM t") == [(2, "2026-01-31", "0.5")]


def test_keys_that_intermediate_makes_equal_fail_the_file(project):
    project.feed(mode="upsert", unique_key="k")
    hooks(project, t__intermediate__sql="update {{ staged }} set k = lower(k)")
    assert "duplicate key" in project.load("t_1.csv", "k,v\na,1\nA,2\n").errors[0].message


def test_scripts_can_rewrite_the_file_and_the_staged_rows(project):
    project.feed("v N integer")
    hooks(
        project,
        t__pre__sh='sed -i /^TOTAL/d "$ELTKIT_FILE"',
        t__intermediate__py="import os, pyarrow.parquet as pq\np = os.environ['ELTKIT_STAGED']\n"
        "pq.write_table(pq.read_table(p).slice(1), p)",
    )
    assert project.load("t_1.csv", "v\n1\n2\nTOTAL 3\n").status == "loaded"
    assert (project.column("SELECT v FROM t"), project.files("incoming")) == ([2], [])


@pytest.mark.slow
@pytest.mark.parametrize("point", ["pre.sql", "intermediate.sql", "post.sql", "pre.sh", "audit_report.sh"])
@pytest.mark.parametrize(
    ("on_error", "outcome", "rows"),
    [("skip", "loaded failed loaded", "13"), ("die", "loaded failed waiting", "1"), ("ignore", "loaded " * 3, "123")],
)
def test_on_error_decides_what_a_failed_hook_stops(project, point, on_error, outcome, rows):
    project.feed(on_error=on_error)
    sql = "create table if not exists seen (f text); insert into seen values ({{ filename }}); "
    sql += "select error('no good') where {{ filename }} = 't_2.csv'"
    script = 'case "$ELTKIT_FILE" in *t_2.csv) echo no good; false; echo unreached;; esac'
    project.write(f"hooks/t.{point}", sql if point.endswith("sql") else script)
    drop_three(project)
    report = project.run()
    assert ([file.status for file in report.files], report.ok) == (outcome.split(), on_error == "ignore")
    assert project.column("SELECT v FROM t") == list(rows)
    assert all("no good" in error.message for error in report.files[1].errors)
    if point.endswith("sql"):
        assert "t_2.csv" not in project.column("FROM seen")


def test_a_hook_has_its_own_on_error_and_an_ignoring_feed_still_heeds_audits(project):
    project.feed(on_error="ignore")
    hooks(
        project,
        t__audit_query__sql="from {{ staged }} where v = '1'",
        t__pre__sh="# on_error: die\ntest $ELTKIT_FILE_ID$(cat n) != 1x",
    )
    project.write("n", "")
    assert project.load("t_1.csv", "v\n1\n").status == "failed"
    project.write("n", "x")
    drop_three(project)
    assert [file.status for file in project.run().files] == ["failed", "waiting", "waiting"]


def test_a_file_that_a_hook_failed_can_be_retried(project):
    project.feed()
    hooks(project, t__pre__sh="test -e ready")
    assert "or the hook, then: eltkit retry" in project.load("t_1.csv", "v\n1\n").next_step
    project.write("ready", "")
    assert statuses(eltkit.retry((), project.root)) == {"t_1.csv": "loaded"}


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("t.pre.sh", "# timeout: 0.5s\necho started; sleep 600 & echo $! > child; wait"),
        ("t.post.sql", "-- timeout: 0.2s\nselect sum(hash(i)) from range(1e15::bigint) r(i)"),
    ],
)
def test_a_hook_is_stopped_at_its_time_limit(project, name, text):
    import psutil

    project.feed()
    project.write(f"hooks/{name}", text)
    assert "time limit" in project.load("t_1.csv", "v\n1\n").errors[0].message
    for pid in map(int, lines(project, "child")):
        wait_for(lambda pid=pid: not psutil.pid_exists(pid) or psutil.Process(pid).status() == "zombie")


def test_a_post_script_that_a_crash_missed_runs_next_time(project):
    project.feed()
    hooks(project, t__post__sh='basename "$ELTKIT_FILE" >> log')
    project.drop("t_1.csv", "v\n1\n")
    killed_at(project, "eltkit.hooks.executor:run_script", "run")
    project.run()
    project.run()
    assert lines(project) == ["t_1.csv"]


def test_a_failed_post_script_leaves_the_file_loaded_and_stops_the_chain(project):
    project.write("rules.csv", "name,next\nt,job\njob,\n")
    hooks(project, t__post__sh="exit 3", job__post__sh="touch log")
    project.drop("t_1.csv", "v\n1\n")
    report = project.run()
    assert (statuses(report), report.ok, (project.root / "log").exists()) == ({"t_1.csv": "loaded"}, False, False)


@pytest.mark.parametrize(
    "change",
    [
        "delete from {{ ref('other') }} where v = 'a'",
        'UPDATE /* it */ main."OTHER" set v = upper(v)',
        "insert into other (v) values ('c')",
        "truncate other",
        "with gone as (delete from other where v = 'a' returning *) select count(*) from gone",
        "merge into other using (select 'a' as v) s using (v) when matched then update set v = 'z'",
    ],
)
def test_a_hook_that_changes_a_managed_table_reaches_targets_and_models(project, pg, change):
    project.write("rules.csv", "name\nother\nt\n")
    project.model("m", "select v from {{ ref('other') }}", materialized="table")
    project.drop("other_1.csv", "v\na\nb\n")
    project.run(target="pg")
    hooks(project, t__post__sql=f"{change}; select {{{{ file_id }}}}")
    project.load("t_1.csv", "v\n1\n", target="pg")
    rows = project.rows("SELECT v FROM other ORDER BY v")
    assert rows != [("a",), ("b",)]
    assert pg("SELECT v FROM other ORDER BY v") == rows
    assert pg("SELECT v FROM m ORDER BY v") == rows


@pytest.mark.parametrize("sql", ["drop table {{ this }}", "alter table t add column x int", "commit"])
def test_a_hook_may_not_redefine_a_managed_table_or_commit(project, sql):
    project.feed()
    hooks(project, t__post__sql=sql)
    assert project.load("t_1.csv", "v\n1\n").status == "failed"
    assert project.rows("SELECT count(*) FROM t") == [(0,)]


def test_target_hooks_see_each_file_alone_even_one_that_changes_nothing(project, pg):
    project.feed(mode="replace", unique_key="v")
    pg("CREATE TABLE calls (n serial, name text, v text, staged bigint)")
    hooks(
        project,
        pg_t__post__sql="insert into calls (name, v, staged) select {{ filename }}, v, "
        "(select count(*) from {{ staged }} s) from {{ this }}",
    )
    drop_three(project)
    project.drop("t_4.csv", "v\n3\n")
    assert project.run(target="pg").ok
    expected = [("t_1.csv", "1", 1), ("t_2.csv", "2", 1), ("t_3.csv", "3", 1), ("t_4.csv", "3", 0)]
    assert pg("SELECT name, v, staged FROM calls ORDER BY n") == expected


def test_a_failed_target_hook_undoes_the_publish_and_runs_again(project, pg):
    project.feed()
    name = "t_$$'\\\n;--.csv"
    hooks(
        project, pg_t__post__sql="-- for {{ filename }}\ndo $$ begin insert into calls values ({{ filename }}); end $$"
    )
    project.drop(name, "v\n1\n")
    report = project.run(target="pg")
    assert ([hook.status for hook in report.hooks], pg("SELECT to_regclass('t')")) == (["failed"], [(None,)])
    pg("CREATE TABLE calls (name text)")
    killed_at(project, "eltkit.publish.target_hooks:TargetHooks.report", "run", "--target", "pg")
    assert project.run(target="pg").ok
    assert (pg("SELECT * FROM calls"), pg("SELECT v FROM t")) == ([(name,)], [("1",)])


def test_an_ignored_target_hook_lets_the_publish_through(project, pg):
    project.feed(on_error="ignore")
    hooks(project, pg_t__pre__sql="call missing({{ file_id }})")
    project.drop("t_1.csv", "v\n1\n")
    report = project.run(target="pg")
    assert (report.ok, report.hooks[0].status, pg("SELECT v FROM t")) == (True, "ignored", [("1",)])


def test_a_plain_job_runs_its_hooks_once_a_run(project, pg):
    project.write("rules.csv", "name\njob\n")
    pg("CREATE TABLE calls (n int)")
    hooks(project, job__pre__sh="echo ran >> log", pg_job__post__sql="insert into calls values ({{ run_id }})")
    hooks(project, job__post__sql="create or replace table made as select {{ doubled(var('n', 2)) }} as f")
    project.write("macros/m.sql", "{% macro doubled(n) %}{{ n }} * 2{% endmacro %}")
    assert project.run(target="pg").ok and project.run(dry_run=True).ok and project.run().ok
    assert (lines(project), pg("SELECT * FROM calls"), project.rows("FROM made")) == (["ran"] * 2, [(1,)], [(4,)])


@pytest.mark.parametrize("select", [None, "t"])
def test_a_chain_runs_only_after_success(project, select):
    project.write("rules.csv", "name,next,files\nreport,,none\nt,report,\n")
    project.write("controlfiles/t.ctl", "v N integer")
    hooks(project, report__post__sh="echo ran >> log")
    project.run(select=select)
    project.load("t_1.csv", "v\nbad\n", select=select)
    assert lines(project) == []
    project.load("t_2.csv", "v\n1\n", select=select)
    assert lines(project) == ["ran"]


def test_a_job_can_bring_the_file_for_the_next_feed(project):
    project.write("rules.csv", "name,next,settle\nt,,0\nfetch,t,\n")
    hooks(project, fetch__pre__sh="mkdir -p data/incoming; printf 'v\\n1\\n' > data/incoming/t_1.csv")
    assert statuses(project.run()) == {"t_1.csv": "loaded"}


@pytest.mark.parametrize(
    "config",
    [
        {"materialized": "table"},
        {"materialized": "incremental", "unique_key": "v"},
        {"materialized": "incremental", "partition_by": "v"},
    ],
)
def test_a_model_has_hooks_too(project, pg, config):
    project.feed()
    project.model("m", "select v from {{ ref('t') }}", **config)
    pg("CREATE TABLE calls (n bigint)")
    hooks(
        project,
        m__intermediate__sql="update {{ staged }} set v = upper(v)",
        m__audit_query__sql="from {{ staged }} where v = 'B'",
        m__post__sh="echo $ELTKIT_FEED >> log",
        pg_m__post__sql="insert into calls select count(*) from {{ this }}",
    )
    project.load("t_1.csv", "v\na\n", target="pg")
    project.drop("t_2.csv", "v\nb\n")
    (model,) = project.run(target="pg").models
    assert (model.status, "v=B" in model.message) == ("failed", True)
    assert (project.rows("FROM m"), lines(project), pg("SELECT * FROM calls")) == ([("A",)], ["m"], [(1,)])


def test_a_shared_file_fails_whole_when_one_feeds_audit_objects(project):
    project.write("rules.csv", "name,files,when\na,mixed*,kind = 'a'\nb,mixed*,kind = 'b'\n")
    hooks(project, b__audit_query__sql="from {{ staged }} where v = 'bad'")
    project.drop("mixed_1.csv", "kind,v\na,1\nb,bad\n")
    project.drop("mixed_2.csv", "kind,v\na,2\nb,3\n")
    assert statuses(project.run()) == {"mixed_1.csv": "failed", "mixed_2.csv": "loaded"}
    assert project.column("SELECT v FROM a UNION ALL SELECT v FROM b") == ["2", "3"]


def test_a_secret_that_a_script_prints_is_not_kept(project):
    project.feed()
    project.output("prod", {"type": "postgres", "password": "{{ env_var('SECRET') }}"})
    hooks(project, t__pre__sh='echo "using $SECRET for $ELTKIT_FILE"; exit 1')
    project.drop("t_1.csv", "v\n1\n")
    said = (
        project.cli("run", env=os.environ | {"SECRET": "hunter2secret"}).stdout + project.cli("history", "--all").stdout
    )
    assert "using ***" in said and "hunter2" not in said


@pytest.mark.parametrize(
    ("name", "text", "says"),
    [
        ("t.psot.sql", "", "Did you mean post"),
        ("tt.post.sql", "", "Did you mean t"),
        ("nowhere/t.post.sql", "", "no output"),
        ("t.post.sql", "select {{ file_name }}", "Did you mean filename"),
        ("t.post.sql", "select '{{ filename }}'", "Remove the quotes"),
        ("t.pre.sql", "from {{ staged }}", "No rows are staged"),
        ("t.post.sql", "\n{% if %}", "t.post.sql:2"),
        ("t.pre.sh", "# timeout: soon", "length of time"),
    ],
)
def test_a_mistake_in_a_hook_is_refused_before_anything_loads(project, name, text, says):
    project.feed()
    project.write(f"hooks/{name}", text)
    with pytest.raises(ProjectError, match=says):
        project.run()


def test_a_dry_run_runs_sql_hooks_but_lets_them_write_no_file(project):
    project.feed()
    hooks(
        project, t__post__sql=f"copy (from {{{{ this }}}}) to '{project.root}/a.csv'; copy t to '{project.root}/b.csv'"
    )
    assert project.load("t_1.csv", "v\n1\n", dry_run=True).status == "loaded"
    assert not list(project.root.glob("?.csv"))
    project.run()
    assert len(list(project.root.glob("?.csv"))) == 2


def test_a_file_waits_while_a_target_has_not_hooked_the_one_that_it_would_replace(project, pg):
    project.feed(mode="replace")
    hooks(project, pg_t__post__sql="insert into calls select v from {{ this }}")
    drop_three(project)
    assert list(statuses(project.run(target="pg")).values()) == ["loaded", "waiting", "waiting"]
    assert list(statuses(project.run(target="pg")).values()) == ["waiting", "waiting"]
    pg("CREATE TABLE calls (v text)")
    assert project.run(target="pg").ok
    assert pg("SELECT v FROM calls") == [("1",), ("2",), ("3",)]


def test_a_secret_of_the_environment_reaches_neither_log_nor_history(project, monkeypatch):
    monkeypatch.setenv("DASHBOARD_TOKEN", "s3cr3t-token")
    project.feed()
    project.write("hooks/t.pre.sh", 'set -x; : "$DASHBOARD_TOKEN" https://me:pa55word@example.com; exit 1')
    project.drop("t_1.csv", "v\n1\n")
    said = project.cli("run").stdout + project.cli("history", "--all").stdout
    said += (project.root / "data/fail/t_1.csv.errors.txt").read_text()
    assert "*** https://me:***@" in said and "s3cr3t" not in said and "pa55" not in said
