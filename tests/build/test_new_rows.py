"""Tests that judge one row at a time look only at new rows, and give the verdicts of a whole scan."""

import pytest

from eltkit.build.new_rows import NewRows
from eltkit.cli.lines import summary
from tests.build.support import follow_at_any_size, succeed
from tests.build.test_partitions import T, U, deliver, furnish

TESTS = """models:
- name: m
  columns:
  - {name: id, data_tests: [unique]}
  - {name: day, data_tests: [not_null]}
  - {name: shop, data_tests: [{relationships: {to: ref('u'), field: shop}}]}
  - {name: v, data_tests: [{accepted_values: {values: [5, 6, 7], quote: false}}]}
"""


@pytest.fixture
def spared(project, monkeypatch):
    """A tested model after its first day. For each later test query, the list says whether new rows were enough."""
    follow_at_any_size(monkeypatch)
    furnish(project, "append")
    project.model("m", f"from {T}", materialized="table")
    project.write("models/m.yml", TESTS)
    project.write("controlfiles/m.ctl", "id N range(1,99)\n")
    project.write("tests/early.sql", "from {{ ref('m') }} where day < '2026-01-01'")
    project.write("tests/crowded.sql", "select day from {{ ref('m') }} group by day having count(*) > 1")
    deliver(project, "t_1.csv", "1,2026-01-01,1,5", "2,2026-01-02,1,6")
    deliver(project, "u_1.csv", "1,2026-01-01,1,5")
    succeed(project)
    answers, prove = [], NewRows.prove_clean
    monkeypatch.setattr(NewRows, "prove_clean", lambda *given: answers.append(prove(*given)) or answers[-1])
    return answers


def failures(report):
    return {test.name.split("_m_")[0]: test.failures for test in report.tests if test.failures}


def test_only_the_tests_that_compare_rows_read_the_whole_table(project, spared):
    deliver(project, "t_2.csv", "3,2026-01-03,1,7")
    report = succeed(project)
    assert [test.name for test in report.tests if not test.followed] == ["unique_m_id", "crowded"]
    assert "Tests: 7 passed. 5 read only the new rows." in summary(report)
    assert sorted(spared) == [False, False, True, True, True]


@pytest.mark.parametrize(
    ("row", "test"),
    [
        ("1,2026-01-03,1,7", "unique"),
        ("3,,1,7", "not_null"),
        ("3,2026-01-03,2,7", "relationships"),
        ("3,2026-01-03,1,8", "accepted_values"),
        ("100,2026-01-03,1,7", "m_id"),
        ("3,2025-01-03,1,7", "early"),
        ("3,2026-01-02,1,7", "crowded"),
    ],
)
def test_a_bad_new_row_fails_until_it_is_mended(project, spared, row, test):
    deliver(project, "t_2.csv", row)
    assert failures(project.run()) == {test: 1}
    deliver(project, "t_3.csv", "4,2026-01-04,1,7")
    assert failures(project.run()) == {test: 1}
    deliver(project, "t_2.csv", "3,2026-01-03,1,7")
    succeed(project)


def test_old_rows_are_judged_again_when_what_they_refer_to_goes(project, spared):
    deliver(project, "u_1.csv", "1,2026-01-01,2,5")
    assert failures(project.run()) == {"relationships": 2}


def test_old_rows_are_judged_again_by_an_edited_test(project, spared):
    project.write("models/m.yml", TESTS.replace("[5, 6, 7]", "[6, 7]"))
    deliver(project, "t_2.csv", "3,2026-01-03,1,7")
    assert failures(project.run()) == {"accepted_values": 1}


def test_a_warning_counts_the_old_rows_too(project, spared):
    project.write("tests/early.sql", f"{{{{ config(severity='warn') }}}} from {U} where v > 5")
    for number in (2, 3):
        deliver(project, f"u_{number}.csv", f"{number},2026-01-01,1,6")
        assert failures(succeed(project)) == {"early": number - 1}


def test_a_standing_warning_leaves_the_other_tests_to_the_new_rows(project, spared):
    project.write("models/m.yml", TESTS.replace("[5, 6, 7]", "[7], config: {severity: warn}"))
    for number, value in [(3, 5), (4, 8)]:
        deliver(project, f"t_{number}.csv", f"{number},2026-01-0{number},1,{value}")
        report = succeed(project)
        assert failures(report) == {"accepted_values": number - 1}
        assert {test.name for test in report.tests if test.followed} >= {"not_null_m_day", "m.ctl"}
    deliver(project, "t_5.csv", "5,,1,7")
    assert failures(project.run()) == {"accepted_values": 3, "not_null": 1}


def test_a_feed_that_another_program_edited_is_judged_whole(project, spared):
    project.write("tests/early.sql", f"from {U} where v > 5")
    succeed(project)
    project.rows("update u set v = 6")
    deliver(project, "u_2.csv", "2,2026-01-01,1,1")
    assert failures(project.run()) == {"early": 1}


@pytest.mark.parametrize("limit", ["read_csv('limit.csv')", "'limit.csv'", "(select year(now()) as most)"])
def test_a_test_that_depends_on_more_than_tables_reads_all_and_leaves_the_others_be(project, spared, limit):
    project.write("tests/early.sql", f"select id from {{{{ ref('m') }}}}, {limit} where id > most")
    project.write("limit.csv", "most\n50\n")
    succeed(project)
    deliver(project, "t_2.csv", "3,2026-01-03,1,7")
    assert {test.name for test in succeed(project).tests if not test.followed} == {"unique_m_id", "crowded", "early"}
