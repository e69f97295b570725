"""Changes that leave a table's rows or a model's text as they were, and hooks that must change no other model."""

import pytest


def table(project, name, sql, **config):
    project.model(name, sql, materialized="table", **config)


def dbt(project, more=""):
    project.write("dbt_project.yml", f"name: test\nprofile: test\n{more}")
    project.output("local", project.outputs["local"])


@pytest.mark.parametrize(
    ("hook", "query", "values"),
    [
        ("SET integer_division = {n} = 1", "7 / 2", [3, 3.5]),
        ("CREATE TEMP TABLE IF NOT EXISTS x AS SELECT {n}", "(FROM x)", [1, 2]),
        ('CREATE TEMPORARY MACRO temp."My f"() AS {n}', '"my f"()', [1, 2]),
        ("SET VARIABLE v = coalesce(getvariable('v'), {n})", "getvariable('v')", [1, 2]),
    ],
)
def test_what_a_hook_leaves_on_the_connection_ends_with_its_model(project, hook, query, values):
    for n, name in enumerate("ab", 1):
        table(project, name, f"SELECT {query} AS v", pre_hook=hook.format(n=n))
    assert project.run().ok
    assert project.column("FROM a UNION ALL FROM b") == values


def test_a_setting_that_takes_the_whole_database_by_default_can_be_set_again(project):
    query = "SELECT v FROM (VALUES (1), (2)) t(v) ORDER BY v LIMIT 1"
    for before, name in zip(" abc", "abcd", strict=True):
        hook = {"pre_hook": ["SET default_order = 'desc'", "SET threads = 1"]} if name in "ac" else {}
        table(project, name, query + (f" -- {{{{ ref('{before}') }}}}" if before.strip() else ""), **hook)
    assert project.run().ok
    assert [project.column(f"FROM {name}") for name in "abcd"] == [[2], [1], [2], [1]]


def test_a_view_may_not_read_a_variable_that_ends_with_it(project):
    for kind, status in (("view", "failed"), ("table", "built")):
        project.model("a", "SELECT getvariable('rate') AS v", materialized=kind, sql_header="SET VARIABLE rate = 2;")
        assert [model.status for model in project.run().models] == [status]


def test_the_clock_in_a_test_or_an_incremental_branch_is_no_modification(project):
    later = "{% if is_incremental() %} WHERE '{{ run_started_at }}' = '' {% endif %}"
    project.model("i", f"SELECT 1 AS v {later}", materialized="incremental")
    project.write("tests/never.sql", "FROM {{ ref('i') }} WHERE '{{ invocation_id }}' = ''")
    assert project.run().ok
    assert project.run(select="state:modified").models == []


def test_a_hooks_secret_lasts_for_the_run(project):
    table(project, "a", "SELECT 1 AS v", pre_hook="CREATE TEMPORARY SECRET s (TYPE http, BEARER_TOKEN 'x')")
    table(project, "b", "SELECT name FROM duckdb_secrets(), {{ ref('a') }}")
    assert project.run().ok
    assert project.column("FROM b") == ["s"]


def test_a_start_hooks_state_lasts_and_a_feeds_does_not(project):
    start = "on-run-start: ['CREATE TEMP TABLE x AS SELECT 7', 'SET integer_division = true']"
    dbt(project, start)
    project.feed()
    project.write("hooks/t.post.sql", "SET integer_division = false; SET TimeZone = 'Asia/Tokyo'")
    project.drop("t_1.csv", "v\n1\n")
    table(project, "a", "FROM {{ ref('t') }}", pre_hook="CREATE TEMP TABLE IF NOT EXISTS x AS SELECT 9")
    table(project, "b", "SELECT (FROM x) / 2, hour(TIMESTAMPTZ '2020-01-01 05:00+00') FROM {{ ref('a') }}")
    report = project.run()
    assert (report.ok, [hook.status for hook in report.hooks]) == (True, ["ran"])
    assert project.rows("FROM b") == [(3, 5)]


@pytest.mark.parametrize(
    "swap",
    [
        "CREATE TABLE fix AS SELECT 9 AS v; DROP TABLE a; ALTER TABLE fix RENAME TO a",
        "DROP TABLE a; CREATE TABLE IF NOT EXISTS a AS SELECT 9 AS v",
    ],
)
def test_a_table_that_is_swapped_in_is_noticed(project, swap):
    project.model("a", "SELECT 1 AS v {% if is_incremental() %} WHERE false {% endif %}", materialized="incremental")
    table(project, "b", "FROM {{ ref('a') }}")
    project.run()
    assert project.cli("run-operation", "--sql", swap).returncode == 0
    assert project.run().ok
    assert project.column("FROM b") == [9]


def test_a_prepared_write_is_refused(project):
    table(project, "a", "SELECT 1 AS v")
    project.run()
    assert "prepared statement" in project.cli("run-operation", "--sql", "PREPARE p AS DELETE FROM a; EXECUTE p").stderr


@pytest.mark.parametrize("config", [{}, {"unique_key": "rowid"}])
@pytest.mark.parametrize("edit", ["order", "collation"])
def test_a_new_order_or_collation_reaches_the_models_below(project, config, edit):
    project.write("in.csv", "rowid,name\nx,bo\ny,Bo\n")
    table(project, "a", "FROM 'in.csv' ORDER BY 1", **config)
    table(project, "b", "FROM {{ ref('a') }} ORDER BY name COLLATE C" if edit == "collation" else "SELECT 1")
    child = "SELECT name FROM {{ ref('a') }} LIMIT 1"
    table(project, "c", child if edit == "order" else "SELECT count(DISTINCT name) FROM {{ ref('b') }}")
    project.run()
    collated = "SELECT rowid, name COLLATE NOCASE AS name FROM 'in.csv' ORDER BY 1"
    table(project, "a", "FROM 'in.csv' ORDER BY 1 DESC" if edit == "order" else collated, **config)
    assert project.run().ok
    assert project.column("FROM c") == ["Bo" if edit == "order" else 1]
    project.write("in.csv", "rowid,name\ny,Bo\nx,bo\n")
    assert {model.name: model.status for model in project.run().models}["c"] == "unchanged"


def test_a_seed_whose_lines_are_swapped_is_a_change(project):
    project.write("models/sources.yml", "sources: [{name: raw, tables: [{name: unused}]}]")
    table(project, "top", "FROM {{ ref('s') }} LIMIT 1")
    for lines in ("a\nb", "b\na"):
        project.write("seeds/s.csv", f"k\n{lines}\n")
        project.run()
        assert project.column("FROM top") == [lines[0]]


def test_a_keyed_table_is_made_anew_for_its_hooks(project):
    table(project, "a", "SELECT 1 AS k", unique_key="k", post_hook="CREATE INDEX ix ON {{ this }} (k)")
    assert [project.run().ok for _ in range(2)] == [True, True]


@pytest.mark.parametrize(("keys", "says"), [("1, 1", "2 rows with id=1"), ("1, NULL", "1 row with id=NULL")])
def test_a_snapshot_refuses_a_repeated_or_null_key(project, keys, says):
    config = "{{ config(unique_key='id', strategy='check', check_cols='all') }}"
    project.write("snapshots/x.sql", f"{{% snapshot x %}}{config} SELECT unnest([{keys}]) AS id {{% endsnapshot %}}")
    assert says in project.run().models[0].message


def test_an_edited_macro_modifies_the_models_whose_tests_or_later_runs_call_it(project):
    table(project, "a", "SELECT 1 AS v")
    table(project, "other", "SELECT 1 AS v")
    later = "{% if is_incremental() %} WHERE v > {{ most() }} {% endif %}"
    project.model("i", f"SELECT 1 AS v {later}", materialized="incremental")
    project.write("tests/small.sql", "FROM {{ ref('a') }} WHERE v > {{ most() }}")
    project.write("macros/most.sql", "{% macro most() %}5{% endmacro %}")
    project.run()
    assert project.run(select="state:modified").models == []
    project.write("macros/most.sql", "{% macro most() %}6{% endmacro %}")
    assert [model.name for model in project.run(select="state:modified").models] == ["a", "i"]


def test_a_sources_test_runs_again_under_new_settings(project):
    project.rows("CREATE SCHEMA raw; CREATE TABLE raw.o AS SELECT TIMESTAMPTZ '2020-01-01 20:00+00' AS t")
    project.write("models/sources.yml", "sources: [{name: raw, tables: [{name: o}]}]")
    project.write("tests/early.sql", "FROM {{ source('raw', 'o') }} WHERE t::DATE > '2020-01-01'")
    assert project.run().ok
    project.output("local", project.outputs["local"] | {"settings": {"TimeZone": "Asia/Tokyo"}})
    assert [test.status for test in project.run().tests] == ["failed"]


def test_unit_tests_run_again_for_a_seeds_rows_and_for_a_variable_that_an_override_reaches(project, monkeypatch):
    project.write("seeds/s.csv", "v\n1\n")
    project.model("e", "FROM {{ ref('s') }}", materialized="ephemeral")
    table(project, "m", "SELECT {{ env_var('UNIT_VALUE', '1') if var('full', false) else 0 }} AS v")
    expect = "expect: {rows: [{v: 1}]}"
    project.write(
        "models/units.yml",
        f"""unit_tests:
  - {{name: of_e, model: e, given: [{{input: "ref('s')"}}], {expect}}}
  - {{name: of_m, model: m, overrides: {{vars: {{full: true}}}}, given: [], {expect}}}""",
    )
    assert project.run().ok
    project.write("seeds/s.csv", "v\n2\n")
    monkeypatch.setenv("UNIT_VALUE", "2")
    assert {test.name: test.status for test in project.run().tests} == {"of_e": "failed", "of_m": "failed"}


def test_a_macro_that_hides_a_built_in_function_rebuilds_its_callers(project):
    dbt(project, "on-run-start: ['{{ functions() }}']")
    table(project, "a", "SELECT round(2.5::DOUBLE)")
    for name, body, value in (("f", "x", 3), ("round", "floor(x)", 2), ("round", "x * 2", 5)):
        project.write(
            "macros/m.sql", f"{{% macro functions() %}}CREATE OR REPLACE MACRO {name}(x) AS {body}{{% endmacro %}}"
        )
        project.run()
        assert project.column("FROM a") == [value]
