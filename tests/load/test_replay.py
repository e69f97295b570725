"""`reload`, `unload`, `renamed_from` and the fields that come from a file's name."""

from datetime import UTC, datetime, timedelta

import pytest

import eltkit
from eltkit.results import Difference
from tests.support.files import workbook
from tests.support.workspace import statuses

SHORT = "k N integer\nv N varchar(3)\n"
MODES = [
    {},
    {"mode": "replace"},
    {"mode": "replace", "unique_key": "k"},
    {"mode": "upsert", "unique_key": "k"},
    {"mode": "upsert", "unique_key": "k", "hard_deletes": "invalidate"},
    {"mode": "insert_new", "unique_key": "k"},
    {"mode": "scd2", "unique_key": "k"},
]
FILES = {"t_1.csv": "k,v\n1,a\n2,a\n", "t_2.csv": "k,v\n1,b\n3,b\n", "t_3.csv": "k,v\n2,c\n3,b\n"}


def load_all(project, files=FILES, **options):
    for name, text in files.items():
        project.drop(name, text)
    assert project.run(**options).ok


def table(project, name="t"):
    return project.rows(f"FROM {name} ORDER BY ALL")


@pytest.mark.parametrize("settings", MODES)
@pytest.mark.parametrize("gone", FILES)
def test_unload_leaves_what_the_other_files_alone_would_have_made(project, tmp_path, settings, gone):
    without = type(project)(tmp_path / "without")
    for own, files in ((project, FILES), (without, {name: FILES[name] for name in FILES if name != gone})):
        own.feed(SHORT, **settings)
        load_all(own, files)
    assert eltkit.unload(gone, project.root).ok
    values = "(SELECT COLUMNS('^(k|v|is_current)$') FROM t)"
    assert table(project, values) == table(without, values)
    assert eltkit.reload(project.root).tables[0].diff == Difference()


def test_unload_takes_globs_and_goes_through_to_models_that_were_not_selected(project, pg):
    project.feed(SHORT, mode="upsert", unique_key="k")
    project.model("m", "select k, v from {{ ref('t') }}", materialized="table")
    load_all(project, target="pg")
    assert statuses(eltkit.unload("t_[23]*", project.root, select="t", target="pg")) == dict.fromkeys(
        ["t_2.csv", "t_3.csv"], "unloaded"
    )
    assert pg("SELECT k, v FROM m ORDER BY k") == [(1, "a"), (2, "a")]


def test_a_file_that_has_left_the_archive_is_unloaded_only_by_force(project):
    project.feed(SHORT)
    load_all(project)
    (project.root / "data/archive/t_2.csv").unlink()
    assert "--force" in eltkit.unload("t_2.csv", project.root).errors[0]
    assert len(table(project)) == 6
    assert eltkit.unload("t_2.csv", project.root, force=True).files[0].deleted == 2


@pytest.mark.parametrize("content", ["k,v\n1,x\n3,b\n", "rubbish", ""])
def test_an_altered_file_is_named_and_nothing_changes(project, content):
    project.feed(SHORT, mode="upsert", unique_key="k")
    load_all(project)
    before = table(project)
    project.write("data/archive/t_2.csv", content)
    for report in (eltkit.reload(project.root), eltkit.unload("t_3.csv", project.root)):
        assert "data/archive/t_2.csv has been altered" in report.errors[0]
    assert table(project) == before


def test_a_reload_counts_the_appended_rows_that_differ_and_not_their_whole_file(project):
    project.feed("k N integer\nv Y text\n")
    project.load("t_1.csv", "k,v\n1,a\n2,NA\n3,c\n")
    project.feed("k N integer\nv Y text;null(NA)\n")
    diff = eltkit.reload(project.root).tables[0].diff
    assert (diff.rows_added, diff.rows_removed) == (1, 1)


def test_a_reload_of_several_feeds_commits_whole_or_not_at_all(project):
    project.write("rules.csv", "name,controlfile\na,both.ctl\nb,both.ctl\n")
    project.write("controlfiles/both.ctl", "k N text\n")
    load_all(project, {"a_1.csv": "k\n01\n", "b_1.csv": "k\nx\n"})
    project.write("controlfiles/both.ctl", "k N integer\n")
    assert "b_1.csv does not load" in eltkit.reload(project.root).errors[0]
    assert table(project, "a") == [("01", 1)]


@pytest.mark.parametrize("command", ["reload", "unload", "forget"])
def test_a_dry_run_shows_the_change_downstream_too_and_makes_none(project, command):
    project.feed(SHORT, mode="upsert", unique_key="k")
    project.model("m", "select k, v from {{ ref('t') }}", materialized="table", unique_key="k")
    load_all(project)
    project.write("hooks/t.intermediate.sql", "DELETE FROM {{ staged }} WHERE k = 3" * (command == "reload"))
    files = {path: path.read_bytes() for path in project.root.rglob("*") if path.is_file()}
    options = {"reload": {}, "unload": {"files": ["t_2.csv", "t_3.csv"]}, "forget": {"where": "k = 3"}}[command]
    report = getattr(eltkit, command)(project_dir=project.root, select="t", dry_run=True, **options)
    assert (report.tables[0].diff.rows_removed, report.models[0].diff.rows_removed) == (1, 1)
    assert files == {path: path.read_bytes() for path in project.root.rglob("*") if path.is_file()}


def test_rows_that_were_set_aside_load_once_even_if_their_rule_is_loosened(project):
    project.feed(SHORT, max_errors=1)
    project.load("t_1.csv", "k,v\n1,a\n2,toolong\n")
    project.load("t_2.csv", "k,v\n3,a\nragged\n")
    project.write("controlfiles/t.ctl", "k N integer\nv N text\n")
    assert eltkit.retry("t_1.rejects.csv", project.root).ok
    assert eltkit.reload(project.root).ok
    assert table(project) == [(1, "a", 1), (2, "toolong", 1), (3, "a", 2)]


def test_a_tightened_rule_sets_no_row_aside_in_a_reload_and_validate_counts_its_rows(project):
    project.feed(SHORT, max_errors=5)
    load_all(project)
    assert eltkit.validate(project_dir=project.root).warnings == []
    project.write("controlfiles/t.ctl", "k N integer;range(2,)\nv N varchar(3);qr/^(?!c)/\n")
    first, second = eltkit.validate(project_dir=project.root).warnings
    assert "2 stored rows of t break range(2,)" in first and "1 stored row of t breaks qr/^(?!c)/" in second
    assert "t_1.csv" in eltkit.reload(project.root).errors[0]


@pytest.mark.slow
def test_a_replay_runs_the_shaping_hooks_and_no_other(project):
    project.feed(SHORT, compress="Y", reply="replies")
    project.write("hooks/t.pre.sh", 'sed -i 1d "$ELTKIT_FILE"')
    project.write("hooks/t.pre.sql", "DELETE FROM {{ this }} WHERE k = 1")
    project.write("hooks/t.post.sh", "echo ran >> posted.txt")
    load_all(project, {name: f"9,z\n{text}" for name, text in FILES.items()})
    project.write("hooks/t.intermediate.sql", "UPDATE {{ staged }} SET v = upper(v)")
    for reply in (project.root / "replies").iterdir():
        reply.unlink()
    assert eltkit.reload(project.root).ok
    assert table(project) == [(2, "A", 1), (2, "C", 3), (3, "B", 2), (3, "B", 3)]
    assert eltkit.unload("t_3.csv", project.root).ok
    assert table(project) == [(1, "B", 2), (2, "A", 1), (3, "B", 2)]
    assert ((project.root / "posted.txt").read_text().count("ran"), list((project.root / "replies").iterdir())) == (
        3,
        [],
    )


@pytest.mark.parametrize("by", ["hooks/t.post.sql", "another program"])
def test_a_replay_does_not_undo_an_edit_unasked(project, by):
    project.feed(SHORT, mode="upsert", unique_key="k")
    if by.startswith("hooks"):
        project.write(by, "UPDATE {{ this }} SET v = 'own' WHERE k = 1")
    load_all(project)
    if not by.startswith("hooks"):
        project.rows("UPDATE t SET v = 'own' WHERE k = 1")
    for report in (eltkit.reload(project.root), eltkit.unload("t_2.csv", project.root)):
        assert f"{by} has changed its table" in report.errors[0]
    assert table(project)[0][1] == "own"
    assert eltkit.reload(project.root, force=True).ok
    assert (table(project)[0][1], eltkit.reload(project.root).ok) == ("b", True)


def test_an_unload_keeps_the_values_of_a_column_that_has_left_the_controlfile(project):
    project.feed(f"{SHORT}old Y text\n", mode="upsert", unique_key="k")
    project.load("t_1.csv", "k,v,old\n1,a,kept\n")
    project.write("controlfiles/t.ctl", SHORT)
    project.load("t_2.csv", "k,v\n1,b\n")
    assert eltkit.unload("t_2.csv", project.root).ok
    assert table(project) == [(1, "a", "kept", 1)]


@pytest.mark.parametrize("later", [None, "k,v\n1,c\n"])
def test_an_unload_is_refused_if_a_column_that_has_left_would_keep_the_files_values(project, rules_not_kept, later):
    project.feed(f"{SHORT}old Y text\n", mode="upsert", unique_key="k")
    files = {"t_1.csv": "1,a,good", "t_2.csv": "1,b,bad", "t_3.csv": "2,b,alone"}
    load_all(project, {name: f"k,v,old\n{row}\n" for name, row in files.items()})
    project.write("controlfiles/t.ctl", SHORT)
    if later:
        project.load("t_4.csv", later)
    assert eltkit.unload("t_3.csv", project.root).ok
    assert "old has left the controlfile" in eltkit.unload("t_2.csv", project.root).errors[0]
    if later:
        assert eltkit.reload(project.root).ok
    else:
        project.write("controlfiles/t.ctl", f"{SHORT}old Y text\n")
    assert eltkit.unload("t_2.csv", project.root).ok
    assert table(project) == [(1, "c", 4) if later else (1, "a", "good", 1)]


@pytest.mark.parametrize(("before", "after", "kept"), [("v < 'z'", "v = 'y'", "b"), ("v = 'q'", "v < 'y'", "a")])
def test_an_unload_does_not_drop_a_record_that_another_feed_would_now_take(
    project, rules_not_kept, before, after, kept
):
    rules = "name,files,when,mode,unique_key\na,s_*,{},upsert,k\nb,s_*,,upsert,k\n"
    project.write("rules.csv", rules.format(before))
    load_all(project, {"s_1.csv": "k,v\n1,x\n", "s_2.csv": "k,v\n1,y\n"})
    project.write("rules.csv", rules.format(after))
    (error,) = eltkit.unload("s_2.csv", project.root).errors
    assert error.endswith("eltkit reload --select a b")
    assert project.cli(*error.rpartition("eltkit ")[2].split()).returncode == 0
    assert eltkit.unload("s_2.csv", project.root).ok
    assert table(project, kept) == [("1", "x", 1)]


def test_feeds_that_share_a_table_or_a_file_are_replayed_together(project):
    project.write("rules.csv", "name,files,when,table\na,s_*,k < '5',t\nb,s_*,k >= '5',u\nc,,,t\n")
    load_all(project, {"s_1.csv": "k\n1\n7\n", "c_1.csv": "k\n2\n"})
    before = table(project), table(project, "u")
    assert [change.diff for change in eltkit.reload(project.root).tables] == [Difference()] * 2
    assert (table(project), table(project, "u")) == before


def test_a_reload_retypes_a_targets_column_and_keeps_its_own(project, pg):
    project.feed("k N integer\nday N text\n", mode="upsert", unique_key="k")
    project.load("t_1.csv", "k,day\n1,03/04/2026\n", target="pg")
    pg("ALTER TABLE t ADD note text; UPDATE t SET note = 'mine'")
    project.write("controlfiles/t.ctl", "k N integer\nday N date(%d/%m/%Y)\n")
    assert eltkit.reload(project.root, target="pg").tables[0].diff.columns_retyped == ["day: VARCHAR to DATE"]
    assert pg("SELECT day::text, pg_typeof(day)::text, note FROM t") == [("2026-04-03", "date", "mine")]


def test_a_run_names_the_columns_that_it_adds_or_retypes(project):
    project.feed("k N integer\n")
    project.load("t_1.csv", "k\n1\n")
    project.write("controlfiles/t.ctl", "k N text\namuont Y integer\n")
    expected = ["t.k is now VARCHAR, and was BIGINT.", "t has the new column amuont (BIGINT)."]
    assert project.run(dry_run=True, against=True).notes[:2] == project.run().notes == expected
    assert project.run().notes == []


def test_a_run_names_the_columns_that_it_drops(project):
    config = {"materialized": "incremental", "on_schema_change": "sync_all_columns"}
    project.model("m", "select 1 as k, 2 as Gone", **config)
    project.run()
    project.model("m", "select 3 as K", **config)
    assert project.run().notes == ["m no longer has the column Gone."]


def test_a_renamed_feed_keeps_its_target_table(project, pg):
    project.feed(SHORT, mode="upsert", unique_key="k")
    load_all(project, target="pg")
    pg("ALTER TABLE t ADD note text; UPDATE t SET note = 'mine'; CREATE VIEW seen AS SELECT k, note FROM t")
    project.feed(SHORT, name="w", files="t_*", mode="upsert", unique_key="k")
    with pytest.raises(eltkit.ProjectError, match="set its renamed_from to t"):
        project.run(target="pg")
    project.feed(name="w", files="t_*", mode="upsert", unique_key="k", renamed_from="t")
    assert project.run(target="pg", dry_run=True, against=True).ok
    project.drop("t_4.csv", "k,v\n4,d\n")
    assert project.run(target="pg").published[0].rows_sent == 1
    assert pg("SELECT count(*), count(note), to_regclass('t') IS NULL FROM seen") == [(4, 3, True)]
    (project.root / "warehouse.duckdb").unlink()
    assert eltkit.unload("t_4.csv", project.root, target="pg").ok
    assert pg("SELECT count(*) FROM w") == [(3,)]


def test_where_a_row_came_from_is_stored_and_not_compared(project):
    fields = "source N text;from(file_name)\nk N integer\nline N from(line)\nsheet N text;from(sheet)\n"
    project.feed(
        f"{fields}at N from(loaded_at)\npath N text;from(file_path)\n", mode="upsert", unique_key="k", sheet="*"
    )
    project.load("t_1.xlsx", workbook(North=[["k"], [1], [1]], South=[["k"], [2]]))
    assert project.load("t_2.xlsx", workbook(East=[["k"], [2], [1]])).unchanged == 2
    before = table(project)
    assert [row[:4] for row in before] == [("t_1.xlsx", 1, 2, "North"), ("t_1.xlsx", 2, 2, "South")]
    assert datetime.now(UTC) - before[0][4].replace(tzinfo=UTC) < timedelta(hours=1)
    assert eltkit.reload(project.root).ok
    assert table(project) == before


def test_a_name_that_lacks_its_field_fails_the_file(project):
    project.feed("k N integer\nday N date(%Y%m%d);from(file_name, qr/_(\\d{8})/)\n")
    assert "its name gives no value for day" in project.load("t_new.csv", "k\n1\n").errors[0].message
    assert project.load("t_20261301.csv", "k\n1\n").errors[0].field == "day"


def test_snapshots_that_are_dated_by_their_names_give_the_history_of_those_days(project):
    fields = "k N integer\nday N date(%Y);from(file_name, qr/_(\\d+)/)\n"
    project.feed(fields, mode="scd2", unique_key="k", updated_at="day", hard_deletes="invalidate", order_by="day")
    for year, keys in ((2013, "1\n2"), (2019, "1\n2"), (2015, "1")):
        project.load(f"t_{year}.csv", f"k\n{keys}\n")
    assert table(project, "(SELECT k, year(valid_from), year(valid_to) FROM t)") == [
        *[(1, 2013, None), (2, 2013, 2015), (2, 2019, None)]
    ]


@pytest.mark.parametrize(("resend", "values"), [("replace", ["b"]), ("add", ["a", "b"]), ("", ["b"])])
def test_a_reload_into_append_mode_goes_by_resend(project, resend, values):
    project.feed(SHORT, mode="upsert", unique_key="k")
    for value in "ab":
        project.load("t_1.csv", f"k,v\n1,{value}\n")
    project.feed(resend=resend)
    assert eltkit.reload(project.root).ok == bool(resend)
    assert project.column("SELECT v FROM t ORDER BY v") == values


@pytest.mark.parametrize(("name", "left"), [("t_1.csv@2", [(1, "a", 1)]), ("t_1.csv", [])])
def test_unloading_just_a_correction_brings_back_the_file_that_it_replaced(project, pg, name, left):
    project.feed(SHORT, resend="replace")
    for value in "ab":
        project.load("t_1.csv", f"k,v\n1,{value}\n", target="pg")
    assert eltkit.unload(name, project.root, target="pg").ok
    assert pg("TABLE t") == left
    (project.root / "warehouse.duckdb").unlink()
    assert (project.run().ok, table(project)) == (True, left)


def test_only_a_reload_applies_an_edited_hook_to_stored_rows(project):
    project.feed(SHORT, mode="upsert", unique_key="k")
    project.write("hooks/t.intermediate.sql", "UPDATE {{ staged }} SET v = lower(v)")
    load_all(project, {"t_20260101.csv": "k,v\n1,a\n", "t_20260103.csv": "k,v\n1,c\n2,c\n"})
    project.write("hooks/t.intermediate.sql", "UPDATE {{ staged }} SET v = upper(v)")
    assert "otherwise than they were stored" in project.load("t_20260102.csv", "k,v\n1,b\n").errors[0].message
    assert "eltkit reload" in eltkit.unload("t_20260101.csv", project.root).errors[0]
    assert eltkit.reload(project.root).ok and eltkit.retry(project_dir=project.root).ok
    assert project.column("SELECT v FROM t") == ["C", "C"]


def test_old_files_may_lack_a_nullable_field_that_was_added_later(project):
    project.feed(SHORT, mode="upsert", unique_key="k")
    project.load("t_20260101.csv", "k,v\n1,a\n2,a\n")
    project.write("controlfiles/t.ctl", f"tel Y integer\n{SHORT}")
    project.load("t_20260103.csv", "k,v,tel\n1,c,3\n")
    assert project.load("t_20260102.csv", "k,v,tel\n1,b,2\n").status == "loaded"
    assert eltkit.forget("v = 'a' and k = 1", project.root, select="t").ok and eltkit.reload(project.root).ok
    assert table(project, "(SELECT k, v, tel FROM t)") == [(1, "c", 3), (2, "a", None)]
    project.write("controlfiles/t.ctl", "k N integer\ntel Y integer\nrenamed Y text\n")
    assert "the column v would go" in eltkit.reload(project.root).errors[0]


def test_a_renamed_feed_keeps_the_controlfile_of_its_old_name(project):
    project.feed(SHORT)
    project.load("t_1.csv", "k,v\n1,a\n")
    project.feed(name="w", files="t_*", renamed_from="t")
    assert project.load("t_2.csv", "k,v\nx,a\n").status == "failed"
    assert eltkit.status(project.root).feeds[0].last_file == "t_1.csv"


def test_a_recovered_engine_leaves_a_target_the_column_that_has_left_the_controlfile(project, pg):
    project.feed(f"{SHORT}w Y text\n", mode="upsert", unique_key="k")
    project.load("t_1.csv", "k,v,w\n1,a,kept\n", target="pg")
    project.write("controlfiles/t.ctl", SHORT)
    (project.root / "warehouse.duckdb").unlink()
    assert (project.run(target="pg").ok, pg("SELECT w FROM t")) == (True, [("kept",)])


def test_a_name_that_is_not_text_is_found_again(project):
    project.feed(SHORT)
    project.load("t_caf\udce9.csv", "k,v\n1,a\n")
    (project.root / "warehouse.duckdb").unlink()
    assert (project.run().ok, table(project)) == (True, [(1, "a", 1)])


@pytest.mark.parametrize("before", [{"mode": "upsert", "unique_key": "k"}, {"mode": "replace"}])
def test_a_file_that_overwrote_rows_is_not_unloaded_as_if_it_had_been_appended(project, before):
    project.feed(SHORT, **before)
    for name in ("t_1.csv", "t_2.csv"):
        project.load(name, FILES[name])
    project.feed(SHORT)
    project.load("t_3.csv", FILES["t_3.csv"])
    assert eltkit.unload("t_3.csv", project.root).ok
    assert "loaded in another mode" in eltkit.unload("t_2.csv", project.root).errors[0]
    assert eltkit.reload(project.root).ok
    assert eltkit.unload("t_2.csv", project.root).ok
    assert project.rows("SELECT k, v FROM t ORDER BY k") == [(1, "a"), (2, "a")]
