"""`keep_rows=N`: rows leave the engine once its targets have them, and come from the archive when they are needed."""

import itertools
import shutil

import duckdb
import pytest

import eltkit
from eltkit.engine import released
from eltkit.errors import ProjectError
from tests.support import places
from tests.support.crashing import crashing_runs
from tests.support.operations import configure
from tests.support.postgres import free_port

CONTROLFILE = "k N integer\nv Y text\n"


@pytest.fixture(autouse=True)
def small_portions(monkeypatch):
    monkeypatch.setattr(released, "PORTION_ROWS", 3)


@pytest.fixture(params=["sqlite", "lake"])
def near(request, project, tmp_path):
    """One target of each family, for tests of what they share."""
    return add(project, "out", request.param)


def add(project, name, kind):
    path = project.root.with_name(name)
    place = places.sqlite(path) if kind == "sqlite" else places.Lake(kind, {"type": "lake", "path": str(path)})
    project.output(name, place.output)
    return place


def text(*keys):
    return "k,v\n" + "".join(f"{key},value {key}\n" for key in keys)


def run(project, target="out", **options):
    report = project.run(target=target, **options)
    assert report.ok, report
    return report


def loaded(project, target="out", controlfile=CONTROLFILE, **settings):
    """Three files of two rows each, which is one to a portion."""
    project.feed(controlfile, keep_rows="N", **settings)
    for number in (1, 2, 3):
        project.drop(f"t_{number}.csv", text(number * 10, number * 10 + 1))
    run(project, target)
    assert held(project) == []
    return [10, 11, 20, 21, 30, 31]


def held(project):
    return project.column("SELECT k FROM t ORDER BY k")


def keys(place, table="t"):
    return sorted(int(row["k"]) for row in place.rows(table))


def verified(project, target="out", **options):
    return [(own.status, own.engine_rows) for own in eltkit.verify(project.root, target=target, **options).verified]


def refusal(report):
    assert not report.ok
    return " ".join([*report.errors, *(own.message or "" for own in (*report.published, *report.models))])


def test_every_kind_of_target_follows_each_change_and_is_filled_again_from_the_archive(project, place):
    loaded(project, resend="replace", max_errors=1)
    project.drop("t_4.csv", text(40, 41) + "x,bad\n")
    project.drop("t_2.csv", text(22))
    report = run(project)
    assert [(file.inserted, file.deleted) for file in report.files] == [(1, 2), (2, 0)]
    project.write("data/fail/t_4.rejects.csv", text(42))
    assert eltkit.retry("t_4.rejects.csv", project.root, target="out").ok
    report = eltkit.unload("t_1.csv", project.root, target="out")
    assert report.ok and report.files[0].deleted == report.tables[0].diff.rows_removed == 2
    assert (keys(place), held(project)) == ([22, 30, 31, 40, 41, 42], [])
    assert verified(project) == [("equal", 6)]
    (project.root / "warehouse.duckdb").unlink()
    project.drop("t_5.csv", text(50))
    run(project)
    assert (keys(place), held(project)) == ([22, 30, 31, 40, 41, 42, 50], [])
    assert verified(project) == [("equal", 7)]


def test_a_new_target_catches_up_from_the_archive(project, place):
    add(project, "first", "sqlite")
    expected = loaded(project, "first")
    project.drop("t_4.csv", text(40))
    assert run(project).published[0].rows_sent == 7
    assert keys(place) == [*expected, 40]
    assert project.column("SELECT table_name FROM duckdb_tables() WHERE schema_name = 'main'") == ["t"]


def test_an_ordinary_run_reads_nothing_from_the_archive_and_a_resent_file_is_a_duplicate(project, near):
    expected = loaded(project)
    for path in (project.root / "data/archive").rglob("*.csv"):
        path.unlink()
    project.drop("t_1.csv", text(10, 11))
    project.drop("t_4.csv", text(40))
    report = run(project)
    assert [file.status for file in report.files] == ["duplicate", "loaded"] and report.published[0].rows_sent == 1
    assert eltkit.unload("t_2.csv", project.root, target="out", force=True).ok
    assert keys(near) == [10, 11, 30, 31, 40] != expected


def test_rows_wait_for_every_target(project, near, pg):
    loaded(project, targets="pg")
    project.output("pg", pg.output(port=free_port(), retries=0))
    project.drop("t_4.csv", text(40))
    report = project.run(target="out")
    assert not report.ok and "t keeps 1 row in the engine for pg." in report.notes
    assert held(project) == [40] and 40 in keys(near)
    project.output("pg", pg.output())
    run(project)
    assert held(project) == [] and pg("SELECT count(*) FROM t") == [(7,)]


def test_a_target_that_was_served_once_is_waited_for_until_it_leaves_the_profile(project, near):
    other = add(project, "other", "sqlite")
    expected = loaded(project)
    run(project, "other")
    project.drop("t_4.csv", text(40))
    run(project)
    assert held(project) == [40]
    del project.outputs["other"]
    project.output("out", near.output)
    run(project)
    assert held(project) == []
    project.output("other", other.output)
    run(project, "other")
    assert keys(other) == [*expected, 40]


def test_rows_stay_where_there_is_no_target(project):
    project.feed(CONTROLFILE, keep_rows="N")
    project.model("m", "select sum(k)::int as k from {{ ref('t') }}", materialized="table", runs_on="target")
    project.load("t_1.csv", text(1, 2))
    assert held(project) == [1, 2] and project.rows("FROM m") == [(3,)]


def test_a_backlog_goes_out_between_its_batches(project, near, monkeypatch):
    monkeypatch.setattr("eltkit.load.loader._BATCH_FILES", 2)
    project.feed(CONTROLFILE, keep_rows="N")
    for number in range(6):
        project.drop(f"t_{number}.csv", text(number * 10, number * 10 + 1))
    assert [own.rows_sent for own in run(project).published] == [4, 4, 4]
    assert len(keys(near)) == 12 and held(project) == []


def test_the_engine_file_does_not_grow(project, monkeypatch):
    monkeypatch.setattr(released, "PORTION_ROWS", 1_000_000)
    add(project, "out", "lake")
    project.feed(CONTROLFILE, keep_rows="N")
    sizes = []
    for number in range(8):
        project.drop(f"t_{number}.csv", "k,v\n" + "".join(f"{k},{hash((k, number))}\n" for k in range(200_000)))
        run(project)
        sizes.append((project.root / "warehouse.duckdb").stat().st_size)
    assert max(sizes[4:]) < 1.5 * max(sizes[:4])


@pytest.mark.parametrize("change", [None, "new file", "unload of a sent file"])
def test_a_catch_up_that_stops_goes_on_from_there(project, near, change):
    add(project, "first", "sqlite")
    expected = loaded(project, "first")
    (path,) = (project.root / "data/archive").rglob("t_3.csv")
    aside = path.rename(project.root / "aside")
    assert "the archive no longer has" in refusal(project.run(target="out")) and keys(near) == expected[:4]
    aside.rename(path)
    if change == "new file":
        project.drop("t_4.csv", text(40))
        expected.append(40)
    if change == "unload of a sent file":
        assert eltkit.unload("t_1.csv", project.root, target="first").ok
        del expected[:2]
    else:
        next((project.root / "data/archive").rglob("t_1.csv")).unlink()
    run(project)
    assert keys(near) == expected


def test_verify_finds_and_mends_a_database_and_its_own_columns_survive(project, database):
    expected, t = loaded(project), database.name("t")
    k, v = database.name("k"), database.name("v")
    database.sql(f"ALTER TABLE {t} ADD note INTEGER")
    database.sql(f"UPDATE {t} SET note = 1")
    database.sql(f"DELETE FROM {t} WHERE {k} = 21")
    database.sql(f"UPDATE {t} SET {v} = 'bent' WHERE {k} = 30")
    database.sql(f"INSERT INTO {t} ({k}) VALUES (99)")
    (found,) = eltkit.verify(project.root, target="out").verified
    assert (found.status, found.missing, found.extra, found.target_rows) == ("different", 2, 2, 6)
    assert verified(project, repair=True) == [("repaired", 6)]
    assert keys(database) == expected and {row["k"] for row in database.rows("t") if row["note"]} >= {10, 11, 20}
    database.sql(f"DELETE FROM {t}")
    run(project)
    assert keys(database) == expected


def test_a_lake_file_that_is_lost_is_written_again(project):
    lake = add(project, "out", "lake")
    expected = loaded(project, partition_by="v")
    next(project.root.with_name("out").rglob("file-2.parquet")).unlink()
    assert verified(project) == [("different", 6)]
    run(project)
    assert keys(lake) == expected and verified(project) == [("equal", 6)]


def test_changed_rules_reach_old_rows_only_by_a_reload(project, near):
    hook = project.write("hooks/t.pre.sql", "SELECT 1")
    expected = loaded(project)
    other = add(project, "other", "sqlite")
    project.write("controlfiles/t.ctl", "k N integer\nv Y text;convert(upper(value))\n")
    hook.write_text("SELECT 2")
    assert "eltkit reload --select t" in refusal(project.run(target="other"))
    hook.write_text("SELECT 1")
    run(project, "other")
    assert sorted(row["v"] for row in other.rows("t")) == [f"value {key}" for key in expected]
    report = eltkit.reload(project.root, target="out")
    assert report.ok and (report.tables[0].diff.rows_added, report.tables[0].diff.rows_removed) == (6, 6)
    run(project, "other")
    for place in (near, other):
        assert sorted(row["v"] for row in place.rows("t")) == [f"VALUE {key}" for key in expected]
    assert [own.status for own in eltkit.reload(project.root, target="out").published] == ["unchanged"]
    assert held(project) == []


def test_a_column_is_added_and_widened_and_old_rows_stay_as_they_were_sent(project, near):
    expected = loaded(project, controlfile="k N integer\n", unknown_columns="ignore")
    project.write("controlfiles/t.ctl", "k N decimal(30,1)\nv Y text\n")
    project.drop("t_4.csv", text(40))
    other = add(project, "other", "lake")
    run(project)
    run(project, "other")
    for place in (near, other):
        assert sorted((float(row["k"]), row["v"]) for row in place.rows("t")) == [
            *((key, None) for key in expected),
            (40, "value 40"),
        ]
    assert verified(project) == [("equal", 7)]


@pytest.mark.parametrize(("rule", "said"), [("integer", "could lose data"), ("text;hash(KEY)", "not hashed")])
def test_rules_that_the_absent_rows_may_not_fit_are_refused(project, near, rule, said, monkeypatch):
    monkeypatch.setenv("KEY", "a long enough key for the hashes")
    loaded(project)
    project.write("controlfiles/t.ctl", f"k N integer\nv Y {rule}\n")
    project.drop("t_4.csv", "k,v\n4,4\n")
    assert said in refusal(project.run(target="out"))


def test_mended_rows_are_judged_with_their_file(project, near):
    project.feed(CONTROLFILE, keep_rows="N", max_errors=1)
    project.load("t_1.csv", text(1) + "x,bad\n", target="out")
    project.write("data/fail/t_1.rejects.csv", text(1))
    report = eltkit.retry("t_1.rejects.csv", project.root, target="out")
    assert "repeats all the rows" in report.files[0].errors[0].message and keys(near) == [1]


def test_forget_erases_rows_that_have_left(project, near):
    expected = loaded(project)
    project.drop("t_4.csv", "k,v\n1,value 21,x\n2,value 10,x\n")
    project.run(target="out")
    report = eltkit.forget("k = 21 OR v = 'value 10' AND k < 0", project.root, select="t", target="out")
    assert report.ok and report.tables[0].diff.rows_removed == 1 and report.published[0].rows_sent == 1
    expected.remove(21)
    assert keys(near) == expected and held(project) == [] and verified(project) == [("equal", 5)]
    assert not any(b"value 21" in path.read_bytes() for path in project.root.rglob("*") if path.is_file())
    assert "value 10" in (project.root / "data/fail/t_4.csv").read_text()


@pytest.mark.parametrize("settings", [{}, {"mode": "upsert", "unique_key": "k"}])
@pytest.mark.parametrize("command", [eltkit.run, eltkit.reload])
def test_a_feed_that_keeps_its_rows_again_takes_them_back(project, near, settings, command):
    expected = loaded(project)
    project.feed(CONTROLFILE, **settings)
    assert command(project.root, target="out").ok
    project.load("t_4.csv", text(40), target="out")
    assert held(project) == keys(near) == [*expected, 40]


def test_a_feed_that_has_kept_its_rows_lets_them_go_except_those_that_the_archive_lacks(project, near):
    project.feed(CONTROLFILE)
    for number in (1, 2):
        project.load(f"t_{number}.csv", text(number), target="out")
    next((project.root / "data/archive").rglob("t_1.csv")).unlink()
    project.feed(CONTROLFILE, keep_rows="N")
    assert "t_1.csv stay in the engine" in str(run(project).warnings) and held(project) == [1]
    project.load("t_3.csv", text(3), target="out")
    assert keys(near) == [1, 2, 3] and verified(project) == [("equal", 3)]


def test_an_older_engine_file_and_a_new_name_lose_nothing(project, near):
    expected = loaded(project)
    shutil.copy(project.root / "warehouse.duckdb", older := project.root / "older")
    project.load("t_4.csv", text(40), target="out")
    assert eltkit.unload("t_1.csv", project.root, target="out").ok
    older.replace(project.root / "warehouse.duckdb")
    run(project)
    project.feed(CONTROLFILE, name="w", files="t_*", keep_rows="N", renamed_from="t")
    run(project)
    assert keys(near, "w") == [*expected[2:], 40] and verified(project) == [("equal", 5)]


def test_adopted_rows_that_have_the_same_file_ids_stay(project, pg):
    first = add(project, "first", "sqlite")
    expected = loaded(project, "first", resend="replace")
    pg("CREATE TABLE t (k bigint, v text, file_id bigint); INSERT INTO t VALUES (7, 'old', 1), (8, 'old', 2)")
    run(project, "pg", adopt=True)
    assert verified(project, "pg") == [("equal", 6)]
    assert verified(project, "first", repair=True) == [("repaired", 6)] and keys(first) == [7, 8, *expected]
    assert eltkit.unload("t_1.csv", project.root, target="pg").ok
    project.load("t_2.csv", text(22), target="pg")
    assert pg("SELECT k FROM t ORDER BY k") == [(7,), (8,), (22,), (30,), (31,)]


def test_a_hook_in_a_new_target_gets_each_file_once(project, pg, new_database):
    project.write("hooks/pg/t.post.sql", "INSERT INTO seen SELECT {{ file_id }}, count(*) FROM {{ staged }} s")
    add(project, "first", "sqlite")
    loaded(project, "first")
    pg("CREATE TABLE seen (id int, n int)")
    run(project, "pg")
    assert pg("SELECT * FROM seen ORDER BY 1") == [(1, 2), (2, 2), (3, 2)]


def test_an_archive_on_s3_serves_as_well(project, near, aws):
    expected = loaded(project, archive=f"s3://{places.BUCKET}/archive")
    other = add(project, "other", "lake")
    run(project, "other")
    assert keys(other) == expected and verified(project) == [("equal", 6)]


def test_retention_spares_the_files_until_their_rows_are_back(project, monkeypatch):
    add(project, "out", "sqlite")
    configure(project, keep_archive="1d")
    clock = itertools.count(4e9, 1e6)
    monkeypatch.setattr("eltkit.runner.finalize.time", type("Later", (), {"time": lambda: next(clock)}))
    loaded(project)
    project.write("rules.csv", "name,controlfile\nt,t.ctl\nu,t.ctl\n")
    run(project, select="u")
    assert len(project.files("archive")) == 3
    run(project)
    assert len(held(project)) == 6 and not project.files("archive")


def test_retention_spares_a_file_that_is_shared_with_a_feed_that_keeps_its_rows(project, monkeypatch):
    add(project, "out", "sqlite")
    configure(project, keep_archive="1d")
    monkeypatch.setattr("eltkit.runner.finalize.time", type("Later", (), {"time": lambda: 4e9}))
    project.feed(CONTROLFILE)
    project.write("rules.csv", "name,controlfile,files,when,keep_rows\nu,t.ctl,t_*,k < 2,Y\nt,t.ctl,t_*,k >= 2,N\n")
    project.drop("t_1.csv", text(1, 2))
    run(project)
    assert held(project) == [] and verified(project) == [("equal", 1), ("equal", 1)]


@pytest.mark.parametrize(
    "declared", ["models: [{name: t, %s}]", "sources: [{name: raw, schema: main, tables: [{name: t, %s}]}]"]
)
def test_rows_that_fail_a_test_stay_until_they_are_taken_out(project, declared, monkeypatch):
    monkeypatch.setattr("eltkit.load.loader._BATCH_FILES", 2)
    out = add(project, "out", "sqlite")
    project.write("models/t.yml", declared % "columns: [{name: v, data_tests: [not_null]}]")
    expected = loaded(project)
    for number, content in enumerate([text(40, 41), "k,v\n50,\n", text(60)], 4):
        project.drop(f"t_{number}.csv", content)
    for _ in range(2):
        assert [test.status for test in project.run(target="out").tests] == ["failed"] and 50 in held(project)
    assert "sources" in declared or keys(out) == expected
    assert eltkit.unload("t_5.csv", project.root, target="out").ok
    assert (keys(out), held(project)) == ([*expected, 40, 41, 60], [])


def test_the_age_of_a_source_is_not_judged_without_its_rows(project):
    add(project, "out", "sqlite")
    age = "loaded_at_field: to_timestamp(k), freshness: {warn_after: {count: 1, period: day}}"
    project.write("models/t.yml", f"sources: [{{name: raw, schema: main, {age}, tables: [{{name: t}}]}}]")
    loaded(project)
    assert "have left the engine" in eltkit.source_freshness(project.root).tests[0].message


def test_a_feed_that_once_replaced_its_rows_fills_a_new_target(project, near):
    add(project, "first", "sqlite")
    project.feed(CONTROLFILE, mode="replace")
    project.load("t_0.csv", text(1), target="first")
    project.feed(CONTROLFILE, keep_rows="N")
    for number in (1, 2, 3):
        project.load(f"t_{number}.csv", text(number * 10, number * 10 + 1), target="first")
    run(project)
    assert (keys(near), held(project)) == ([1, 10, 11, 20, 21, 30, 31], [])


def test_a_lake_that_was_filled_before_the_rows_left_is_laid_out_anew(project):
    lake, _ = add(project, "out", "lake"), add(project, "first", "sqlite")
    project.feed(CONTROLFILE)
    for number in range(20):
        project.drop(f"t_{number}.csv", text(number))
    run(project)
    project.feed(CONTROLFILE, keep_rows="N")
    run(project, "first")
    assert held(project) == [] and verified(project) == [("equal", 20)]
    project.load("t_20.csv", text(20), target="out")
    assert keys(lake) == list(range(21)) and verified(project) == [("equal", 21)]


def test_a_lake_s_adopted_files_stay(project):
    lake, _ = add(project, "out", "lake"), add(project, "first", "sqlite")
    expected = loaded(project, "first")
    (folder := project.root.with_name("out") / "t").mkdir(parents=True)
    duckdb.sql("SELECT 7::BIGINT AS k, 'old' AS v").write_parquet(str(folder / "file-2.parquet"))
    run(project, adopt=True)
    project.load("t_4.csv", text(40), target="out")
    assert eltkit.unload("t_2.csv", project.root, target="out").ok
    assert keys(lake) == [7, *expected[:2], *expected[4:], 40] and verified(project) == [("equal", 5)]


def test_a_backup_lacks_the_rows_and_needs_only_the_archive(project, near):
    expected = loaded(project)
    assert eltkit.backup(project.root / "backup", project.root).ok
    project.load("t_4.csv", text(40), target="out")
    shutil.copy(project.root / "backup/warehouse.duckdb", project.root)
    run(project)
    assert (keys(near), held(project), verified(project)) == ([*expected, 40], [], [("equal", 7)])


def test_a_dry_run_changes_nothing_and_counts_the_absent_rows(project):
    add(project, "out", "lake")
    loaded(project, resend="replace")
    project.drop("t_2.csv", text(22))
    assert [(own.inserted, own.deleted) for own in run(project, dry_run=True, against=True).files] == [(1, 2)]
    assert eltkit.reload(project.root, target="out", dry_run=True).tables[0].diff.rows_removed == 0
    assert verified(project) == [("equal", 6)]


@pytest.mark.slow
def test_a_kill_at_any_step_loses_and_repeats_nothing(project, tmp_path):
    """The lake is the target whose files change one at a time."""
    project.output("pg", {"type": "lake", "path": "lake"})
    project.output("other", {"type": "sqlite", "path": "copy.db"})
    expected = loaded(project, "pg", resend="replace")
    project.feed(CONTROLFILE, keep_rows="N", resend="replace", targets="other")
    project.drop("t_2.csv", text(22))
    expected[2:4] = [22]
    start = shutil.copytree(project.root, tmp_path / "start")
    lake, other = places.Lake("lake", {"path": project.root / "lake"}), places.sqlite(project.root / "copy.db")
    with crashing_runs() as crashing_run:
        for step in range(1, 200):
            shutil.rmtree(project.root)
            shutil.copytree(start, project.root)
            status = crashing_run(project.root, step)
            run(project, "pg")
            assert (keys(lake), keys(other), held(project)) == (expected, expected, []), step
            assert project.column("SELECT table_name FROM duckdb_tables() WHERE schema_name = 'main'") == ["t"]
            if status == 0:
                break
    assert 10 < step < 199


def test_a_lake_that_stops_between_its_files_needs_no_archive(project, monkeypatch):
    lake = add(project, "out", "lake")
    expected = loaded(project, resend="replace")
    project.drop("t_2.csv", text(22))
    with monkeypatch.context() as patch:
        patch.setattr("eltkit.targets.lake.target.LakeTarget.announce", lambda *_: project.root.read_bytes())
        assert not project.run(target="out").ok
    next((project.root / "data/archive").rglob("t_1.csv")).unlink()
    run(project)
    assert keys(lake) == [*expected[:2], 22, *expected[4:]]


def test_a_model_runs_in_the_target_and_nowhere_else(project, pg):
    project.model("staged", "select k from {{ ref('t') }}")
    project.model("m", "select sum(k)::int as k from {{ ref('staged') }}", materialized="table", runs_on="target")
    project.write("models/m.yml", "models: [{name: m, columns: [{name: k, data_tests: [unique]}]}]")
    assert sum(loaded(project, "pg")) == pg("TABLE m")[0][0]
    add(project, "out", "sqlite")
    for target in ("out", None):
        assert "a --target that runs models" in refusal(project.run(target=target))
    assert "did not run" in str(eltkit.test(project.root).warnings)
    assert eltkit.show(project.root, select="m").lacking == ["t"]
    assert eltkit.unload("t_1.csv", project.root, target="pg", dry_run=True).tables[0].diff.rows_removed == 2


def test_a_model_that_names_the_table_without_ref_fails(project, near):
    loaded(project)
    project.model("m", "select count(*) as n from t", materialized="table")
    assert "runs_on='target'" in refusal(project.run(target="out"))


@pytest.mark.parametrize(
    ("path", "content", "said"),
    [
        ("models/m.sql", "{{ config(materialized='table') }} from {{ ref('t') }}", "runs_on='target'"),
        ("models/m.sql", "from {{ ref('t') }}", "runs_on='target'"),
        ("tests/few.sql", "from {{ ref('t') }} where k < 0", "the test few needs the rows of t"),
        ("models/t.yml", "models: [{name: t, columns: [{name: k, data_tests: [unique]}]}]", "each row alone"),
        ("hooks/t.pre.sql", "DELETE FROM {{ this }} WHERE k < 0", "the hook needs the rows of t"),
        ("hooks/t.post.sql", 'UPDATE main."t" SET k = 1', "the hook needs the rows of t"),
        ("controlfiles/t.ctl", "k N integer\nv Y integer;references(t.k)\n", "needs the rows of t"),
        ("rules.csv", "name,keep_rows,mode,unique_key\nt,N,upsert,k\n", "only in append mode"),
        ("rules.csv", "name,keep_rows,keep_archive\nt,N,30d\n", "keep_archive can't go"),
        ("rules.csv", "name,keep_rows,publish\nt,N,N\n", "no target would have"),
        ("rules.csv", "name,keep_rows,table\nt,N,t\nu,Y,t\n", "the same keep_rows"),
    ],
)
def test_what_needs_the_rows_in_the_engine_is_refused(project, path, content, said):
    project.feed(CONTROLFILE, keep_rows="N")
    project.write(path, content)
    with pytest.raises(ProjectError, match=said):
        project.run()


def test_a_feed_whose_rows_have_left_is_not_called_empty(project, pg):
    project.feed(CONTROLFILE, keep_rows="N")
    project.drop("t_1.csv", text(1, 2))
    run(project, "pg")
    project.model("m", "select count(*) as n from {{ ref('t') }}", materialized="table", runs_on="target")
    assert run(project, "pg").found == ["No file is waiting in data/incoming."]
    assert pg("select n from m") == [(2,)]


def test_rows_leave_though_a_kill_kept_their_receipt_from_being_marked(project, monkeypatch):
    monkeypatch.setattr("eltkit.load.loader.mark_archived", lambda *_: None)
    project.feed("k N integer\n", keep_rows="N")
    project.output("out", {"type": "sqlite", "path": "out.db"})
    project.drop("t_1.csv", "k\n1\n")
    assert eltkit.run(project.root, target="out").published[0].rows_sent == 1
    assert project.rows("FROM t") == []
