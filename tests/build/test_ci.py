"""Changing models under CI: state selectors, dry runs, and tests that must not be passed over."""

import pytest

import eltkit
from tests.build.support import outcomes, succeed, verdicts

TESTED = "models:\n  - name: {}\n    columns:\n      - {{name: n, tests: [{}]}}\n"


@pytest.fixture
def pair(project):
    project.model("parent", "select null::integer as n", materialized="table")
    project.model("child", "from {{ ref('parent') }}", materialized="table")
    project.output("copy", {"type": "sqlite", "path": "copy.db"})
    succeed(project)
    return project


def modified(project):
    return [found.name for found in eltkit.ls(project.root, select="state:modified", resource_types=["model"])]


@pytest.mark.parametrize(
    ("path", "text"),
    [
        ("models/p.yml", TESTED.format("parent", "unique")),
        ("tests/few.sql", "from {{ ref('parent') }} where n > 5"),
        ("controlfiles/parent.ctl", "n Y integer\n"),
        ("models/p.yml", "unit_tests: [{name: u, model: parent, given: [], expect: {rows: [{n: null}]}}]"),
        ("hooks/parent.post.sql", "select 1"),
    ],
)
def test_a_model_with_a_new_test_or_hook_is_modified_until_that_has_run(pair, path, text):
    pair.write(path, text)
    assert modified(pair) == ["parent"]
    succeed(pair, select="state:modified")
    assert modified(pair) == []


def test_running_ci_again_does_not_pass_a_model_that_failed(pair):
    pair.write("models/p.yml", TESTED.format("parent", "not_null"))
    assert [pair.run(select="state:modified").ok for _ in range(2)] == [False, False]
    pair.write("models/p.yml", "")
    assert modified(pair) == []


def test_a_run_that_selects_only_tests_runs_them(pair):
    pair.write("models/p.yml", TESTED.format("parent", "not_null, unique"))
    report = pair.run(select="test_name:not_null")
    assert (verdicts(report), report.models) == ({"not_null_parent_n": "failed"}, [])


def test_a_dry_run_builds_the_parents_that_its_empty_engine_lacks(pair):
    pair.model("child", "select n + 1 as n from {{ ref('parent') }}")
    assert outcomes(succeed(pair, select="state:modified", dry_run=True)) == {"parent": "built", "child": "built"}


def test_a_contract_that_is_edited_is_checked_again(project):
    contract = "models: [{name: m, config: {contract: {enforced: true}}, columns: [{name: n, data_type: %s}]}]"
    project.model("m", "select 1 as n", materialized="table")
    project.write("models/m.yml", contract % "integer")
    succeed(project)
    project.write("models/m.yml", contract % "date")
    assert outcomes(project.run()) == {"m": "failed"}


def test_tests_under_a_misspelt_name_are_refused_and_those_of_a_model_that_is_gone_are_not(pair):
    pair.write("models/p.yml", TESTED.format("parnet", "not_null"))
    with pytest.raises(eltkit.ProjectError, match=r"models/p\.yml:2: .*Did you mean parent"):
        pair.run()
    pair.write("models/p.yml", TESTED.format("gone", "not_null"))
    assert "gone" in succeed(pair).warnings[0]


def test_a_custom_test_is_run_on_the_rows_that_it_names(pair):
    check = "rows_where('(select 9 as n from ' ~ model ~ ')', 'n > 5')"
    pair.write("macros/t.sql", f"{{% test small(model, column_name) %}}{{{{ return({check}) }}}}{{% endtest %}}")
    pair.write("models/p.yml", TESTED.format("parent", "small"))
    assert verdicts(pair.run()) == {"small_parent_n": "failed"}


def test_a_table_that_is_named_without_ref_gets_a_warning_unless_it_comes_first_anyway(pair):
    pair.model("stray", "from parent")
    pair.model("orderly", "from parent, {{ ref('child') }} c(m)")
    (warning,) = succeed(pair).warnings
    assert warning.startswith("stray: it reads parent by name")


def test_an_unselected_parent_is_not_published_without_its_tests(pair):
    pair.write("models/p.yml", TESTED.format("parent", "not_null"))
    report = pair.run(select="child", target="copy")
    assert (outcomes(report), report.published) == ({"parent": "failed", "child": "skipped"}, [])


def test_a_model_is_not_published_if_its_test_against_a_descendant_fails(pair):
    pair.model("parent", "select 1 as n", materialized="table")
    pair.model("child", "select n + 1 as n from {{ ref('parent') }}", materialized="table")
    pair.write("models/p.yml", TESTED.format("parent", "{relationships: {to: ref('child'), field: n}}"))
    report = pair.run(target="copy")
    assert (report.ok, report.published) == (False, [])


def test_a_controlfile_that_nearly_has_a_models_name_gets_a_warning(pair):
    pair.write("controlfiles/parnet.ctl", "n N integer\n")
    pair.write("controlfiles/spare_one.ctl", "n N integer\n")
    (warning,) = succeed(pair).warnings
    assert warning.startswith("controlfiles/parnet.ctl")
    assert warning.endswith("Did you mean parent?")


def test_a_command_in_a_subfolder_points_to_the_project(pair):
    pair.write("dbt_project.yml", "name: p\n")
    with pytest.raises(eltkit.ProjectError, match=f"Run it in {pair.root}"):
        eltkit.run(pair.root / "models")


def test_a_dry_run_finds_a_mistake_that_only_a_second_run_would_meet(project):
    sql = "select 1 as n\n{% if is_incremental() %}\nwhere n > (select max(COLUMN) from {{ this }})\n{% endif %}"
    project.model("m", sql.replace("COLUMN", "nn"), materialized="incremental")
    assert project.run(dry_run=True).models[0].message.startswith("models/m.sql:4:")
    project.model("m", sql.replace("COLUMN", "n"), materialized="incremental")
    assert succeed(project, dry_run=True).models[0].rows == 1
