"""Feeds whose rules or mode are edited between their loads and a correction."""

import random
import shutil
from contextlib import suppress

import pytest

import eltkit
from eltkit.errors import UsageError

FIELDS = "k N integer\nv Y text\n"
KEYED = {"mode": "upsert", "unique_key": "k"}
DAY_FIRST, MONTH_FIRST = (f"k N integer\nv N date({format}/%Y)\n" for format in ("%d/%m", "%m/%d"))


def load(project, *files, first=1):
    for number, rows in enumerate(files, first):
        assert project.load(f"t_{number}.csv", "k,v\n" + rows.replace(" ", "\n") + "\n").status == "loaded"


def rows(project, table="t"):
    return " ".join(project.column(f"SELECT concat(k, ',', v) FROM {table} ORDER BY ALL"))


def refused(report, says):
    assert [says in error for error in report.errors] == [True]


@pytest.mark.parametrize("settings", [{}, KEYED])
def test_forget_waits_for_a_reload_if_its_condition_would_pick_other_records(project, rules_not_kept, settings):
    project.feed(DAY_FIRST, **settings)
    load(project, "1,03/04/1990 2,04/03/1990")
    project.feed(MONTH_FIRST, **settings)
    forget = ("forget", "--select", "t", "--where", "v = '1990-04-03'", "--yes")
    assert "eltkit reload" in project.cli(*forget).stderr
    assert eltkit.reload(project.root).ok
    assert project.cli(*forget).returncode == 0
    assert eltkit.reload(project.root).ok
    assert rows(project) == "1,1990-03-04"


@pytest.mark.parametrize(
    ("before", "after", "files"),
    [
        ((DAY_FIRST, KEYED), (MONTH_FIRST, KEYED), ["1,03/04/2026 2,03/04/2026", "1,05/05/2026"]),
        ((FIELDS, KEYED), ("k N text\nv Y text\n", KEYED), ["007,a", "8,b"]),
        ((FIELDS, KEYED | {"mode": "insert_new"}), (FIELDS, KEYED), ["1,a", "1,b", "2,c"]),
        ((FIELDS, KEYED), (FIELDS, KEYED | {"hard_deletes": "invalidate"}), ["1,a", "2,b", "3,c"]),
        ((FIELDS, {}), (FIELDS, {"mode": "replace"}), ["1,a", "2,b"]),
    ],
)
def test_an_unload_does_not_apply_an_edit_to_some_old_rows(project, rules_not_kept, before, after, files):
    project.feed(before[0], **before[1])
    load(project, *files)
    stored = rows(project)
    project.feed(after[0], **after[1])
    refused(eltkit.unload(f"t_{len(files) if after[1].get('unique_key') else 1}.csv", project.root), "reload")
    assert rows(project) == stored


def test_rules_that_read_the_files_alike_are_tried_once(project):
    project.feed(FIELDS, **KEYED)
    project.write("hooks/t.pre.sh", "true")
    load(project, "1,a", "2,b", "2,c", "2,d")
    project.write("hooks/t.pre.sh", 'echo "$ELTKIT_FILE_ID" >> read')
    for name, read in (("t_4.csv", "1234"), ("t_3.csv", "2")):
        log = project.write("read", "")
        assert eltkit.unload(name, project.root).ok
        assert set(log.read_text().split()) == set(read)
    assert rows(project) == "1,a 2,b"


def test_a_file_that_breaks_the_new_rules_is_unloaded_with_those_applied_to_all_rows(project, rules_not_kept):
    project.feed(DAY_FIRST, **KEYED)
    load(project, "1,03/04/2026 2,03/04/2026", "1,25/04/2026")
    project.feed(MONTH_FIRST, **KEYED)
    refused(eltkit.unload("t_2.csv", project.root), "--force")
    assert eltkit.unload("t_2.csv", project.root, force=True).ok
    assert rows(project) == "1,2026-03-04 2,2026-03-04"


@pytest.mark.parametrize("whole", [KEYED | {"hard_deletes": "invalidate"}, {"mode": "replace"}])
def test_an_unload_does_not_take_a_file_of_changes_for_the_whole_table(project, whole):
    project.feed(FIELDS, **KEYED)
    load(project, "1,a", "2,b")
    project.feed(FIELDS, **whole)
    load(project, "2,bad", first=3)
    refused(eltkit.unload("t_3.csv", project.root), "whole table")
    project.feed(FIELDS, **KEYED)
    assert eltkit.reload(project.root).ok
    assert eltkit.unload("t_3.csv", project.root).ok
    assert rows(project) == "1,a 2,b"


@pytest.mark.parametrize(
    "whole", [KEYED | {"hard_deletes": "invalidate"}, KEYED | {"mode": "replace"}, {"mode": "replace"}]
)
def test_mended_rows_stay_with_their_file_when_that_becomes_the_whole_table(project, whole):
    project.feed(FIELDS, max_errors=5, **KEYED)
    load(project, "1,a x,b 3,c")
    project.write("data/fail/t_1.rejects.csv", "k,v\n2,b\n")
    assert project.cli("retry").returncode == 0
    project.feed(FIELDS, **whole)
    assert eltkit.reload(project.root).ok
    assert rows(project) == "1,a 2,b 3,c"


def test_old_files_are_grouped_by_a_new_delivery_pattern(project):
    project.feed(FIELDS, **KEYED)
    for k, name in enumerate(("1_a", "2_a", "2_b"), 1):
        project.load(f"t_{name}.csv", f"k,v\n{k},x\n")
    project.feed(FIELDS, mode="replace", delivery=r"qr/t_(\d+)_/")
    assert eltkit.reload(project.root).ok
    assert rows(project) == "2,x 3,x"


def test_a_resent_file_waits_for_a_reload_if_its_first_version_overwrote_rows(project):
    project.feed(FIELDS, **KEYED)
    load(project, "1,a", "1,b")
    project.feed(FIELDS, resend="replace")
    assert project.load("t_2.csv", "k,v\n2,c\n").status == "failed"
    assert eltkit.reload(project.root).ok
    assert project.cli("retry", "t_2.csv").returncode == 0
    assert rows(project) == "1,a 2,c"


def test_a_row_does_not_come_back_without_a_column_that_has_left(project, rules_not_kept):
    project.feed(FIELDS + "old Y text\n", deleted_when="v = 'gone'", **KEYED)
    project.load("t_1.csv", "k,v,old\n1,a,kept\n")
    project.feed(FIELDS, deleted_when="v = 'gone'", **KEYED)
    load(project, "1,gone", first=2)
    refused(eltkit.unload("t_2.csv", project.root), "old has left the controlfile")


def test_records_that_move_to_another_feed_reach_it(project):
    rules = "name,files,when\nt,t_*,v = 'a'\nrest,t_*,\n"
    project.write("rules.csv", rules)
    project.drop("t_1.csv", text := "k,v\n1,a\n2,b\n3,c\n")
    project.run()
    project.write("rules.csv", rules + "w,t_*,v = 'b'\n")
    refused(eltkit.reload(project.root), "to w, which has not loaded")
    project.drop("t_1.csv", text)
    assert project.run().ok
    assert eltkit.reload(project.root).ok
    assert [rows(project, name) for name in ("t", "w", "rest")] == ["1,a", "2,b", "3,c"]
    project.write("rules.csv", rules + "w,t_*,v > 'a'\n")
    refused(eltkit.reload(project.root, select=["rest"]), "eltkit reload --select")
    assert eltkit.reload(project.root).ok
    assert [rows(project, name) for name in ("t", "w", "rest")] == ["1,a", "2,b 3,c", ""]


MODES = [
    {},
    KEYED,
    {"mode": "replace"},
    KEYED | {"mode": "replace"},
    KEYED | {"mode": "insert_new"},
    KEYED | {"hard_deletes": "invalidate"},
    KEYED | {"unique_key": "k;v"},
]
HISTORIES = [KEYED | {"mode": "scd2"}, KEYED | {"mode": "scd2", "hard_deletes": "invalidate"}]


def lose_engine(project, backup=None):
    for path in project.root.glob("warehouse.duckdb*"):
        path.unlink()
    if backup:
        shutil.copy(backup / "warehouse.duckdb", project.root)


@pytest.mark.parametrize("seed", [*range(8), 41, 66, 97, 159, 199, 295, 331])
def test_a_recovery_gives_the_table_that_was_lost_whatever_modes_made_it(project, seed):
    chance, backup = random.Random(seed), None
    modes, days = HISTORIES if seed % 4 == 3 else MODES, [10]
    project.feed(FIELDS, **chance.choice(modes))
    load(project, "1,a 2,a", first=20260110)
    for event in chance.choices(["edit", "file", "late", "unload", "backup", "lose"], [5, 6, 1, 1, 1, 1], k=12):
        if event == "edit":
            project.feed(FIELDS, **chance.choice(modes))
        elif event in ("file", "late"):
            days.append(max(days) + 1 if event == "file" else min(days) - 1)
            lines = "".join(
                f"{k},{chance.choice('ab')}{days[-1] * (k == 9) or ''}\n" for k in chance.sample(range(9), 2)
            )
            project.drop(f"t_202601{days[-1]:02}.csv", f"k,v\n{lines}{days[-1] + 10},a\n")
            project.run()
        elif event == "unload":
            with suppress(UsageError):
                eltkit.unload(f"t_202601{chance.choice(days):02}.csv", project.root)
        elif event == "backup" and not backup:
            backup = project.root / "backup"
            assert eltkit.backup(backup, project.root).ok
        elif event == "lose":
            recovers_the_same(project, backup)
    recovers_the_same(project, backup)
    recovers_the_same(project, None)


def recovers_the_same(project, backup):
    project.run()
    query = "SELECT * EXCLUDE file_id FROM t ORDER BY ALL"
    before = project.rows(query)
    lose_engine(project, backup)
    project.run()
    assert project.rows(query) == before


def test_a_recovery_after_a_change_of_mode_takes_no_row_from_the_target(project, pg):
    project.feed(FIELDS, **KEYED)
    load(project, "1,a 2,b", "3,c")
    assert project.run(target="pg").ok
    project.feed(FIELDS, mode="replace")
    lose_engine(project)
    assert project.run(target="pg").ok
    assert pg("SELECT k FROM t ORDER BY k") == [(1,), (2,), (3,)]


def test_a_recovery_keeps_a_history_that_the_feed_is_no_longer_set_to_keep(project):
    project.feed(FIELDS, **HISTORIES[0])
    load(project, "1,a", "1,b")
    project.feed(FIELDS, **KEYED)
    lose_engine(project)
    refused(project.run(), "eltkit reload")
    assert rows(project) == "1,a 1,b"
    assert eltkit.reload(project.root).ok
    assert rows(project) == "1,b"


def test_a_recovery_is_refused_if_the_old_key_has_left_the_controlfile(project, rules_not_kept):
    project.feed(FIELDS, **KEYED)
    load(project, "1,a", "1,b")
    project.feed("v Y text\n", unknown_columns="ignore")
    lose_engine(project)
    refused(project.run(), 'unique_key names "k"')
    assert eltkit.reload(project.root, force=True).ok
    assert project.column("SELECT v FROM t ORDER BY v") == ["a", "b"]
