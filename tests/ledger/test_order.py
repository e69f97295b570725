"""The order of a feed's files, by their names and by their turns."""

import random
from datetime import datetime, timedelta
from itertools import permutations

import pytest

import eltkit
from eltkit.engine.receipts import Receipt, Receipts
from eltkit.ledger.dates import dates_in
from eltkit.ledger.order import in_order, in_order_after, newest_among
from eltkit.project.project import read_project
from tests.support.workspace import statuses


@pytest.mark.parametrize(
    ("name", "moment"),
    [
        ("t_2021-03-14.csv", "2021-03-14"),
        ("t20210314.csv", "2021-03-14"),
        ("t_2021_3_14.csv", "2021-03-14"),
        ("t_14.03.2021.csv", "2021-03-14"),
        ("t_03-14-2021.csv", "2021-03-14"),
        ("t_14032021.csv", "2021-03-14"),
        ("T_14Mar2021.CSV", "2021-03-14"),
        ("t March 14, 2021.xlsx", "2021-03-14"),
        ("t_14-MAR-21.csv", "2021-03-14"),
        ("t_20210314_0930.csv", "2021-03-14 09:30"),
        ("t_20210314093015.csv", "2021-03-14 09:30:15"),
        ("t_2021-03-14T09-30-15.csv", "2021-03-14 09:30:15"),
        ("5_minute_prices_20210314_2.csv", "2021-03-14"),
        ("t_2021-03.csv", "2021-03-01"),
        ("t_march_2021.csv", "2021-03-01"),
    ],
)
def test_a_date_is_found_in_its_usual_spellings(name, moment):
    assert set(dates_in(name).values()) == {(datetime.fromisoformat(moment),)}


@pytest.mark.parametrize(
    "name",
    [
        "t_7.csv",
        "t_99999999.csv",
        "marketing_12.csv",
        "t_20210314-0000-4000-8000-0123456789ab.csv",
        "t_a1b20210314fe.csv",
    ],
)
def test_a_counter_or_a_hash_is_no_date(name):
    assert dates_in(name) == {}


@pytest.mark.parametrize("settings", [{"mode": "replace"}, {"mode": "upsert", "unique_key": "k"}])
@pytest.mark.parametrize("names", list(permutations(["t_12-30-2020", "t_12-31-2020", "t_01-01-2021"]))[1::2])
def test_the_newest_date_wins_whenever_it_comes(project, settings, names):
    project.feed(**settings)
    for name in names:
        assert project.load(f"{name}.csv", f"k,v\n1,{name}\n").status == "loaded"
    assert project.column("SELECT v FROM t") == ["t_01-01-2021"]


def test_dates_wait_only_while_their_readings_disagree(project):
    project.feed(mode="replace")
    project.load("t_01-02-2021.csv", "v\nfeb 1\n")
    project.drop("t_02-01-2021.csv", "v\njan 2\n")
    report = project.run()
    assert (statuses(report), "order_by" in report.errors[0]) == ({"t_02-01-2021.csv": "waiting"}, True)
    project.drop("t_13-01-2021.csv", "v\njan 13\n")
    assert project.run().ok
    assert project.column("SELECT v FROM t") == ["feb 1"]


@pytest.mark.parametrize(("order_by", "value"), [("arrival", "late"), ("edition", "ten")])
def test_order_by_overrules_the_dates(project, order_by, value):
    project.feed("v N text\nedition N integer;from(file_name, qr/_e(\\d+)/)\n", mode="replace", order_by=order_by)
    project.load("t_2021-01-01_e10.csv", "v\nten\n")
    project.load("t_2021-01-02_e8.csv", "v\neight\n")
    project.load("t_2020-01-01_e9.csv", "v\nlate\n")
    assert project.column("SELECT v FROM t") == [value]


def test_order_by_must_come_from_the_name(project):
    project.feed("day N date\n", mode="replace", order_by="day")
    with pytest.raises(eltkit.ProjectError, match=r"from\(file_name"):
        project.run()


def test_a_late_file_gets_a_version_between_its_neighbours_and_they_keep_theirs(project):
    project.feed(mode="scd2", unique_key="k")
    project.load("t_20260101.csv", "k,v\n1,a\n")
    project.load("t_20260103.csv", "k,v\n1,c\n")
    before = project.rows("SELECT scd_id, valid_from FROM t ORDER BY valid_from")
    result = project.load("t_20260102.csv", "k,v\n1,b\n2,b\n")
    assert (result.inserted, result.updated) == (1, 1)
    first, late, last = project.rows("SELECT scd_id, valid_from, valid_to, v FROM t WHERE k = '1' ORDER BY valid_from")
    assert ([first[:2], last[:2]], late[3], first[2], late[2]) == (before, "b", late[1], last[1])


def test_a_name_that_is_resent_daily_beside_others_starts_its_versions_when_it_loads(project):
    project.feed(mode="scd2", unique_key="k")
    for name, row in (("t_1.csv", "1,a"), ("t_2.csv", "2,a"), ("t_1.csv", "1,b")):
        project.load(name, f"k,v\n{row}\n")
    assert project.rows("SELECT k, v FROM t ORDER BY valid_from") == [("1", "a"), ("2", "a"), ("1", "b")]


def test_a_late_file_needs_only_the_files_that_share_its_keys(project):
    project.feed(mode="upsert", unique_key="k")
    for day, key in ((1, 1), (3, 2), (4, 3)):
        project.load(f"t_2026010{day}.csv", f"k,v\n{key},{day}\n")
    (project.root / "data/archive/t_20260104.csv").unlink()
    assert project.load("t_20260102.csv", "k,v\n1,2\n2,2\n").status == "loaded"
    refused = project.load("t_20251231.csv", "k,v\n3,0\n")
    assert "t_20260104.csv" in refused.errors[0].message and refused.next_step.endswith("--force")
    assert project.column("SELECT v FROM t ORDER BY k") == ["2", "3", "4"]
    assert eltkit.retry(project_dir=project.root, force=True).ok
    assert project.column("SELECT v FROM t ORDER BY k") == ["2", "3", "0"]


SPELLINGS = ["t_%Y%m%d", "t_%d-%m-%Y", "t_%m.%d.%Y", "t_%y-%m-%d", "t_%Y-%m-%d_%H%M", "t_%b_%Y", "t_%j"]


@pytest.mark.parametrize("seed", range(4))
def test_the_newest_date_alone_gives_the_order_that_all_the_names_give(project, seed):
    project.feed(mode="upsert", unique_key="v")
    feed, rng, taken = read_project(project.root).feeds["t"], random.Random(seed), 0
    for _ in range(500):
        spellings, day, loads = rng.sample(SPELLINGS, rng.choice([1, 1, 2])), datetime(2021, 1, 1), []
        for serial in range(1, rng.randint(3, 8)):
            day += timedelta(rng.choice([-9, 0, 1, 1, 6, 31]))
            name, forced = day.strftime(rng.choice(spellings)), rng.random() < 0.1
            loads.append(Receipt("t", name, name, "", serial, serial, 1, 0, serial=serial, turn=serial, forced=forced))
        cut = rng.randint(1, len(loads) - 1)
        old, new = loads[:cut], loads[cut:]
        if (first := newest_among(old[:1])) and (newest := newest_among(old[1:], first)):
            assert newest == newest_among(old)
        if (newest := newest_among(old)) and (order := in_order_after(newest, feed, new)):
            assert in_order(None, feed, loads)[cut:] == order
            taken += 1
    assert taken > 50


def test_a_new_day_is_loaded_without_a_look_at_the_earlier_receipts(project, monkeypatch):
    project.feed("k N integer\nv N text\n", mode="upsert", unique_key="k")
    project.load("t_20-01-2021.csv", "k,v\n1,a\n")
    with monkeypatch.context() as patch:
        patch.delattr(Receipts, "live")
        assert project.load("t_01-02-2021.csv", "k,v\n1,c\n").status == "loaded"
    project.load("t_25-01-2021.csv", "k,v\n1,b\n")
    project.load("t_26-01-2021.csv", "k,v\n1,b\n")
    assert project.rows("SELECT v FROM t") == [("c",)]


def test_dates_are_ambiguous_again_once_the_name_that_told_is_unloaded(project):
    project.feed("k N integer\n", mode="upsert", unique_key="k")
    project.load("t_20-01-2021.csv", "k\n1\n")
    project.load("t_01-02-2021.csv", "k\n2\n")
    assert eltkit.unload("t_20-01-2021.csv", project.root).ok
    project.drop("t_02-02-2021.csv", "k\n3\n")
    project.drop("t_01-03-2021.csv", "k\n4\n")
    assert "two ways" in project.run().errors[0]
