"""A load meets just the stored rows that it may concern, or a stretch at a time, with the outcome of a single join."""

import random

import pytest

from eltkit.engine import alignment, table
from eltkit.sql.plan import Load
from tests.support.workspace import Workspace

MODES = {
    "upsert": {"mode": "upsert"},
    "newest": {"mode": "upsert", "updated_at": "day"},
    "insert_new": {"mode": "insert_new"},
    "replace": {"mode": "replace"},
    "scd2": {"mode": "scd2"},
}


def sent_again(chance, keys, how):
    if how == "shuffled":
        return chance.sample(keys, len(keys))
    if how == "shifted":
        return [*range(5000, 5030), *keys[:150], *keys[170:], *range(6000, 6030)]
    moved = chance.sample(keys, 20)
    return [*moved, *(key for key in keys if key not in moved)]


def outcome(root, settings, how):
    project, chance, keys = Workspace(root), random.Random(1), list(range(400))
    # A column named rowid hides the engine's own, and the later files lack `kept`.
    project.feed("id N integer\nrowid Y integer\nday N integer\nkept Y text;optional\n", unique_key="id", **settings)
    project.load("t_1.csv", "id,rowid,day,kept\n" + "".join(f"{key},0,1,k{key}\n" for key in keys))
    counts = []
    for number in (2, 3):
        rows = (f"{key},{number},{chance.randrange(3)}" if key % 9 == number else f"{key},0,1" for key in keys)
        by_key = dict(zip(keys, rows, strict=True))
        lines = [by_key.get(key, f"{key},1,1") for key in sent_again(chance, keys, how)]
        own = project.load(f"t_{number}.csv", "\n".join(["id,rowid,day", *lines]))
        counts.append((own.status, own.inserted, own.updated, own.deleted, own.unchanged))
    return counts, project.rows("SELECT id, rowid, day, kept, file_id FROM t ORDER BY ALL")


@pytest.mark.parametrize("how", ["shifted", "some moved", "shuffled"])
@pytest.mark.parametrize("mode", MODES)
def test_the_outcome_is_that_of_one_join(tmp_path, monkeypatch, mode, how):
    expected, shares_met = outcome(tmp_path / "whole", MODES[mode], how), []
    assert {own[0] for own in expected[0]} == {"loaded"}

    def align(*given, original=alignment.align):
        shares_met.append((found := original(*given))[1])
        return found

    limits = {"_SMALL_TABLE": 1, "_SHARE_ROWS": 10, "_VALUES_TO_ALIGN": 1, "_WORTH_ALIGNING": 0}
    for name, value in limits.items():
        monkeypatch.setattr(table, name, value)
    monkeypatch.setattr(alignment, "align", align)
    monkeypatch.setattr(alignment, "_STRETCH_ROWS", 64)
    assert outcome(tmp_path / "in parts", MODES[mode], how) == expected
    assert shares_met[0] < 0.4 if how == "shuffled" else shares_met[0] > 0.7


@pytest.mark.parametrize("dated", [{}, {"updated_at": "day"}], ids=["clocked", "dated"])
@pytest.mark.parametrize("changes", [{}, {"deleted_when": "v = 0"}], ids=["rows", "changes"])
@pytest.mark.parametrize("mode", ["upsert", "scd2"])
def test_a_few_rows_meet_only_the_stored_rows_with_their_keys(tmp_path, monkeypatch, mode, changes, dated):
    def after_some_days(root):
        project, chance, counts = Workspace(root), random.Random(2), []
        project.feed(
            "id N integer\nv N integer\nday N date\n", mode=mode, unique_key="id", footer=0, **changes, **dated
        )
        project.load("t_0.csv", "id,v,day\n" + "".join(f"{key},1,2026-01-02\n" for key in range(300)))
        for numbers in ([1], [2, 3], [4]):
            for number in numbers:
                keys = chance.sample(range(290, 305), 8)
                lines = [f"{key},{chance.randrange(3)},2026-01-0{chance.randint(1, 4)}" for key in keys]
                project.drop(f"t_{number}.csv", "\n".join(["id,v,day", *lines]))
            counts += [(own.status, own.inserted, own.updated, own.deleted) for own in project.run().files]
        return counts, project.rows("SELECT COLUMNS('^(id|v|day|file_id|is_current)$') FROM t ORDER BY ALL")

    expected, searches, find_met = after_some_days(tmp_path / "whole"), [], Load.find_met
    assert [own[0] for own in expected[0]] == ["loaded"] * 4
    monkeypatch.setattr(table, "_SMALL_TABLE", 1)
    monkeypatch.setattr(Load, "find_met", lambda *given: searches.append(1) or find_met(*given))
    assert after_some_days(tmp_path / "narrowed") == expected
    assert len(searches) >= 3
