import pytest

import eltkit
from eltkit.inboxes import folders
from tests.support.workspace import statuses

RULES = "id N integer\nv Y text\n"
BY_DAY = r"qr/t_(\d+)_/"


def drop(project, **files):
    for name, ids in files.items():
        project.drop(f"{name}.csv", "id,v\n" + "".join(f"{id},{name}\n" for id in ids))


def ids(project):
    return project.column("SELECT id FROM t ORDER BY id")


@pytest.mark.parametrize("delivery", ["Y", BY_DAY])
def test_one_bad_file_fails_all_and_mending_it_loads_all(project, delivery):
    project.feed(RULES, delivery=delivery)
    drop(project, t_1_a="1", t_1_b="x", t_1_c="3")
    assert set(statuses(eltkit.validate(project_dir=project.root)).values()) == {"failed"}
    assert set(statuses(project.run()).values()) == {"failed"}
    assert ids(project) == []
    assert "t_1_b.csv" in (project.root / "data/fail/t_1_a.csv.errors.txt").read_text()
    assert not eltkit.retry("t_1_a.csv", project.root).ok
    drop(project, t_1_b="2")
    assert list(statuses(project.run()).values()) == ["loaded"] * 3
    assert ids(project) == [1, 2, 3]


def test_other_deliveries_go_on(project):
    project.feed(RULES, delivery=BY_DAY)
    drop(project, t_1_a="1", t_1_b="x", t_2_a="3", t_2_b="4")
    project.run()
    assert ids(project) == [3, 4]


@pytest.mark.parametrize(
    "settings",
    [
        {"mode": "replace"},
        {"mode": "replace", "unique_key": "id"},
        {"mode": "upsert", "unique_key": "id", "hard_deletes": "Y"},
    ],
)
def test_the_files_are_the_whole_truth_between_them(project, settings):
    project.feed(RULES, delivery="Y", **settings)
    drop(project, t_a="12", t_b="3", t_c="")
    assert project.run().ok
    assert ids(project) == [1, 2, 3]
    drop(project, t_a="12", t_b="4")
    assert sum(file.deleted for file in project.run().files) == (1 if "unique_key" in settings else 3)
    assert ids(project) == [1, 2, 4]


def test_history_closes_only_the_keys_that_no_file_has(project):
    project.feed(RULES, delivery="Y", mode="scd2", unique_key="id", hard_deletes="Y")
    for second in "34":
        drop(project, t_a="12", t_b=second)
        assert project.run().ok
    assert project.rows("SELECT id, is_current FROM t ORDER BY id") == [(1, True), (2, True), (3, False), (4, True)]


def test_a_key_in_two_files_of_a_whole_truth_fails_them(project):
    project.feed(RULES, delivery="Y", mode="replace", unique_key="id")
    drop(project, t_a="12", t_b="2")
    assert set(statuses(project.run()).values()) == {"failed"}


def test_columns_may_come_in_another_order_but_not_differ(project):
    project.feed(delivery="Y", mode="replace")
    project.drop("t_a.csv", "id,v\n1,a\n")
    project.drop("t_b.csv", "v,id\nb,2\n")
    assert project.run().ok
    project.drop("t_a.csv", "id,v\n3,a\n")
    project.drop("t_b.csv", "id,w\n4,b\n")
    assert not project.run().ok
    assert ids(project) == ["1", "2"]


def test_a_delivery_waits_for_all_its_parts(project):
    project.feed(RULES, delivery=BY_DAY, parts=2)
    drop(project, t_1_a="1")
    report = project.run()
    assert (report.ok, statuses(report)) == (True, {"t_1_a.csv": "waiting"})
    assert "1 of its 2 parts" in report.warnings[0]
    drop(project, t_1_b="2")
    project.run()
    assert ids(project) == [1, 2]


def test_a_late_part_cannot_replace_the_rest_of_its_delivery(project):
    project.feed(RULES, delivery=BY_DAY, mode="replace")
    drop(project, t_1_a="1")
    project.run()
    drop(project, t_1_b="2")
    assert statuses(project.run()) == {"t_1_b.csv": "failed"}
    drop(project, t_1_a="1")
    assert project.run().ok
    assert ids(project) == [1, 2]


def test_feeds_that_name_one_delivery_pass_or_fail_together(project):
    project.write("rules.csv", "name,delivery\nt,nightly\nparents,nightly\n")
    project.write("controlfiles/t.ctl", "id N integer;references(parents.id)\nv Y text\n")
    project.write("controlfiles/parents.ctl", RULES)
    drop(project, t="12", parents="1")
    assert set(statuses(project.run()).values()) == {"failed"}
    assert project.rows("FROM parents") == []
    drop(project, parents="12")
    assert project.run().ok
    assert ids(project) == [1, 2]


@pytest.mark.parametrize(("first", "loaded"), [("1", [1, 2]), ("x", [])])
def test_a_stop_between_two_moves_does_not_split_a_delivery(project, monkeypatch, first, loaded):
    project.feed(RULES, delivery="Y", mode="replace")
    drop(project, t_a=first, t_b="2")
    move = folders._move

    def all_but_the_second(source, path):
        if source.name == "t_b.csv":
            raise OSError(28, "No space left on device")
        return move(source, path)

    with monkeypatch.context() as patch:
        patch.setattr(folders, "_move", all_but_the_second)
        assert project.run().errors
    project.run()
    assert (ids(project), project.files("incoming")) == (loaded, [])
