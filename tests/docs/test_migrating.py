"""Each ability on the migration page names tests that show it. Those with no other home are here."""

import io
import json
import re
import sqlite3
from contextlib import closing

import openpyxl

from tests.support.workspace import REPOSITORY


def test_each_ability_names_tests_that_exist():
    sources = "".join(path.read_text() for path in (REPOSITORY / "tests").rglob("test_*.py"))
    page = (REPOSITORY / "docs/migrating.md").read_text()
    tables = re.findall(r"^\| (?!In )[^|]+ \| eltkit \|\n\|-.*\n((?:\|.*\n)+)", page, re.MULTILINE)
    assert len(tables) == 6
    rows = "".join(tables).splitlines()
    assert [row for row in rows if "<!--" not in row] == []
    named = {name for row in rows for name in row.partition("<!--")[2].partition("-->")[0].split()}
    assert named - set(re.findall(r"^def test_(\w+)", sources, re.MULTILINE)) == set()


def test_folders_may_lie_outside_the_project(project, tmp_path):
    project.feed("n N integer\n", inbox=tmp_path / "in", archive=tmp_path / "done", fail=tmp_path / "bad", settle=0)
    project.write("../in/t_1.csv", "n\n1\n")
    project.write("../in/t_2.csv", "n\nx\n")
    project.run()
    assert [path.parent.name for path in sorted(tmp_path.glob("*/t_?.csv"))] == ["bad", "done"]


def test_two_databases_are_kept_in_step_by_one_run(project, pg, new_database):
    standby = new_database()
    project.output("standby", standby.output())
    project.feed("id N integer\nv N text\n", mode="upsert", unique_key="id", targets="pg;standby")
    project.load("t_1.csv", "id,v\n1,a\n2,b\n")
    project.load("t_2.csv", "id,v\n2,c\n")
    assert [database("SELECT id, v FROM t ORDER BY id") for database in (pg, standby)] == [[(1, "a"), (2, "c")]] * 2


def workbook(*sheets):
    book, out = openpyxl.Workbook(), io.BytesIO()
    for number, rows in enumerate(sheets):
        sheet = book.create_sheet(index=number)
        for row in rows:
            sheet.append(row)
    book.save(out)
    return out.getvalue()


def test_a_dropped_workbook_fills_a_table_that_keeps_its_dbas_types(project, pg):
    project.feed(name="*", schema="ods_excel", sheet=1)
    project.load("Q1 Budget.xlsx", workbook([["Item", None, "Cost"], ["ink", "x", 4]], [["Other"], [1]]), target="pg")
    assert pg("SELECT item, column_2, cost FROM ods_excel.q1_budget") == [("ink", "x", "4")]
    pg("ALTER TABLE ods_excel.q1_budget ALTER cost TYPE integer USING cost::integer")
    project.load("Q1 Budget.xlsx", workbook([["Item", None, "Cost"], ["pen", "y", 7]]), target="pg")
    assert pg("SELECT item, cost FROM ods_excel.q1_budget") == [("pen", 7)]


def test_a_screen_compares_a_dimension_with_its_source_database(project):
    with closing(sqlite3.connect(project.root / "crm.db")) as crm:
        crm.executescript("CREATE TABLE people (id, name); INSERT INTO people VALUES (1, 'Ann'), (2, NULL)")
    project.write("queries/count.sql", "SELECT count(*) AS n FROM people")
    project.write("rules.csv", "name,inbox,query\npeople,sqlite:///crm.db,\nheads,sqlite:///crm.db,queries/count.sql\n")
    project.write("tests/all_there.sql", "from {{ ref('heads') }} where n <> (select count(*) from {{ ref('dim') }})")
    for condition, status in (("true", "passed"), ("name is not null", "failed")):
        project.model("dim", "from {{ ref('people') }} where " + condition, materialized="table")
        assert [test.status for test in project.run().tests] == [status]
        assert project.column("SELECT count(*) FROM dim") == [2]


def test_a_column_is_picked_by_its_number(project):
    project.feed(skip=0)
    project.load("t.csv", "a,b,c,d,e,f\n")
    assert project.column("SELECT column_6 FROM t") == ["f"]


def test_an_audit_report_lists_the_keys_that_a_file_changes(project):
    project.feed("id N integer\nv N text\n", mode="replace", unique_key="id")
    project.load("t_1.csv", "id,v\n1,a\n2,b\n3,c\n")
    project.write(
        "hooks/t.audit_report.sql",
        "select id, old.v as was, new.v as now from {{ this }} old full join {{ staged }} new using (id) "
        "where old.v is distinct from new.v order by id",
    )
    project.drop("t_2.csv", "id,v\n1,a\n2,x\n4,d\n")
    report = project.run()
    assert [tuple(row.values()) for row in report.hooks[0].rows] == [
        ("2", "b", "x"),
        ("3", "c", None),
        ("4", None, "d"),
    ]
    assert [(f.inserted, f.updated, f.deleted, f.unchanged) for f in report.files] == [(1, 1, 1, 1)]


def test_a_message_is_routed_mapped_and_written_in_the_targets_form(project):
    project.write("rules.csv", 'name,files,records,when\nbonds,deals*,deal,"""@kind"" = \'bond\'"\nrest,deals*,deal,\n')
    project.write("controlfiles/bonds.ctl", "party N text;path(who/code)\ndue N date(%d/%m/%Y)\n")
    project.write("seeds/parties.csv", "code,id\nACME,7\n")
    columns = "{{ lookup('party', ref('parties'), 'code') }} as party, strftime(due, '%Y%m%d') as due"
    project.model("out", f"select {columns} from {{{{ ref('bonds') }}}}", materialized="table", alias="BONDS_IN")
    project.output("office", {"type": "file", "path": "sent", "format": "csv", "delimiter": "|"})
    deal = '<deal kind="{}"><who><code>ACME</code></who><due>31/03/2026</due></deal>'
    project.drop("deals.xml", f"<deals>{deal.format('bond')}{deal.format('swap')}</deals>")
    assert project.run(target="office").ok
    assert (project.root / "sent/BONDS_IN.csv").read_text().splitlines() == ["party|due", "7|20260331"]


def test_a_target_systems_response_is_matched_to_its_message_and_passed_on(project):
    project.write("rules.csv", "name\ndeals\nresponses\n")
    project.output("sender", {"type": "file", "path": "answers", "format": "json"})
    joined = "select ref, verdict from {{ ref('deals') }} d join {{ ref('responses') }} r on r.deal = d.ref"
    project.model("answers", joined, materialized="table", targets="sender")
    project.drop("deals_1.json", '[{"ref": "A1"}, {"ref": "A2"}]')
    project.drop("responses_1.xml", "<all><response><deal>A2</deal><verdict>refused</verdict></response></all>")
    assert project.run().ok
    assert json.loads((project.root / "answers/answers.json").read_text()) == [{"ref": "A2", "verdict": "refused"}]
