"""Random files, orders, batchings and publish moments, against plain Python."""

import random
from datetime import date
from itertools import pairwise

import pytest

import eltkit
from tests.support.plain_modes import Plain
from tests.support.workspace import statuses

pytestmark = pytest.mark.slow

CONTROLFILE = "k N integer\na Y text\nb Y integer\nday N date\n"
KEY = {"unique_key": "k"}
SETTINGS = [
    {"mode": "append"},
    {"mode": "replace"},
    {"mode": "replace", **KEY},
    {"mode": "replace", **KEY, "updated_at": "day"},
    {"mode": "upsert", **KEY},
    {"mode": "upsert", **KEY, "updated_at": "day"},
    {"mode": "upsert", **KEY, "hard_deletes": "invalidate"},
    {"mode": "insert_new", **KEY},
    {"mode": "insert_new", **KEY, "updated_at": "day"},
    {"mode": "scd2", **KEY},
    {"mode": "scd2", **KEY, "check_cols": "a"},
    {"mode": "scd2", **KEY, "check_cols": "a", "hard_deletes": "invalidate"},
    {"mode": "scd2", **KEY, "updated_at": "day"},
    {"mode": "scd2", **KEY, "updated_at": "day", "check_cols": "a"},
]


def random_rows(rng, dated, keys=6):
    slots = {(rng.randrange(keys), rng.randint(1, 6) if dated else 1) for _ in range(rng.randint(1, 6))}
    rows = [(k, rng.choice(["x", "y", None]), rng.choice([1, None]), date(2026, 1, day)) for k, day in sorted(slots)]
    rows += rng.sample(rows, rng.randrange(2))
    rng.shuffle(rows)
    return rows


def as_csv(rows):
    return "k,a,b,day\n" + "".join(",".join("" if v is None else str(v) for v in row) + "\n" for row in rows)


def unordered(rows):
    return sorted(rows, key=repr)


def assert_as_planned(project, plain):
    if plain.mode != "scd2":
        assert unordered(project.rows("FROM t")) == unordered(plain.table())
    elif plain.dated:
        query = "SELECT k, a, b, valid_from::DATE, valid_to::DATE FROM t ORDER BY k, valid_from"
        assert project.rows(query) == plain.dated_history()
    else:
        assert project.rows("SELECT k, a, b, day, file_id, is_current FROM t ORDER BY k, valid_from") == plain.history()


def assert_sound_history(project):
    versions = project.rows("SELECT k, valid_from, valid_to, is_current, scd_id FROM t ORDER BY k, valid_from")
    assert len({version[4] for version in versions}) == len(versions)
    assert all((end is None) == current and (current or start < end) for _, start, end, current, _ in versions)
    assert all(a[2] is not None and a[2] <= b[1] for a, b in pairwise(versions) if a[0] == b[0])


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("settings", SETTINGS, ids=lambda settings: "-".join(settings.values()))
def test_any_batching_gives_what_the_files_give_one_at_a_time(project, new_database, settings, seed):
    rng, plain = random.Random(f"{settings}{seed}"), Plain(**settings)
    targets = {"one": new_database(), "two": new_database()}
    for name, database in targets.items():
        project.output(name, database.output())
    project.feed(CONTROLFILE, **settings, **({"resend": "add"} if settings["mode"] == "append" else {}))
    expected = {}
    for number in range(14):
        rows, name = random_rows(rng, plain.dated, keys=rng.choice([6, 6, 60])), f"t_{number}.csv"
        bad = rng.random() < 0.2
        project.drop(name, as_csv(rows) + "oops,,,\n" * bad)
        expected[name] = ("failed", (0, 0, 0, 0)) if bad else ("loaded", plain.load(rows))
        if number == 13 or rng.random() < 0.4:
            target = rng.choice(["local", *targets])
            report = project.run(target=target)
            assert statuses(report) == {name: status for name, (status, _) in expected.items()}
            for file in report.files:
                assert expected[file.file][1] in (None, (file.inserted, file.updated, file.deleted, file.unchanged))
            assert_as_planned(project, plain)
            if target != "local":
                assert unordered(targets[target]("TABLE t")) == unordered(project.rows("FROM t"))
            expected = {}
    for name, database in targets.items():
        assert project.run(target=name).ok
        assert unordered(database("TABLE t")) == unordered(project.rows("FROM t"))
    if plain.mode == "scd2":
        assert_sound_history(project)


@pytest.mark.parametrize("seed", range(4))
def test_dated_history_with_deletions_stays_sound_and_shows_the_last_file(project, pg, seed):
    rng, latest = random.Random(seed), {}
    project.feed(CONTROLFILE, mode="scd2", unique_key="k", updated_at="day", hard_deletes="invalidate")
    for number in range(10):
        rows = random_rows(rng, dated=True, keys=4)
        latest |= {(row[0], row[3]): row for row in rows}
        project.drop(f"t_{number}.csv", as_csv(rows))
        if number == 9 or rng.random() < 0.5:
            assert project.run(target="pg").ok
            newest = {key: row[:3] for (key, _), row in sorted(latest.items()) if key in {row[0] for row in rows}}
            assert project.rows("SELECT k, a, b FROM t WHERE is_current ORDER BY k") == list(newest.values())
            assert_sound_history(project)
            assert unordered(pg("TABLE t")) == unordered(project.rows("FROM t"))


@pytest.mark.parametrize("seed", range(4))
def test_resends_unloads_and_mended_rows_reach_an_adopted_target(project, pg, seed):
    """The adopted rows look just like eltkit's, `file_id` and all."""
    rng, files, mendable = random.Random(seed), {}, {}
    theirs = [(k, "x", 1, date(2026, 1, 1), file_id) for k in range(3) for file_id in range(1, 6)]
    pg("CREATE TABLE t (k bigint, a text, b bigint, day date, file_id integer)")
    pg("INSERT INTO t SELECT k, 'x', 1, '2026-01-01', id FROM generate_series(0, 2) k, generate_series(1, 5) id")
    project.feed(CONTROLFILE, resend="replace", max_errors=1)
    assert project.run(target="pg", adopt=True).ok
    for number in range(14):
        name, target = f"t_{rng.randrange(3)}.csv", rng.choice(["local", "pg"])
        if name in mendable and rng.random() < 0.6:
            rejects = name.replace(".csv", ".rejects.csv")
            project.write(f"data/fail/{rejects}", as_csv([mendable[name]]))
            files[name].append(mendable.pop(name))
            report = eltkit.retry(rejects, project.root, target=target)
        elif name in files and rng.random() < 0.4:
            del files[name]
            mendable.pop(name, None)
            report = eltkit.unload(name, project.root, target=target)
        else:
            files[name] = [*random_rows(rng, dated=False, keys=3), (100 + number, None, None, date(2026, 1, 1))]
            mendable[name] = (rng.randrange(3), "x", 1, date(2026, 1, 1))
            project.drop(name, as_csv(files[name]) + "oops,,,\n")
            report = project.run(target=target)
        assert report.ok
        assert unordered(project.rows("SELECT k, a, b, day FROM t")) == unordered(r for f in files.values() for r in f)
        if target == "pg":
            assert unordered(pg("TABLE t")) == unordered(theirs + project.rows("FROM t"))
