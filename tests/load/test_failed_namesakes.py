"""Several files under one canonical name, of which more than one may fail."""

import pytest

import eltkit

SHORT = "k N integer\nv N varchar(3)\n"
NUMBERED = r"qr/(t)_\d+\.csv/"


def fail_two(project, names):
    for name in names:
        assert project.load(name, f"k,v\n1,{name} {len(project.files('fail'))}\n").status == "failed"
    found = [name for name in project.files("fail") if name.endswith(".csv")]
    return [project.write(f"data/fail/{name}", f"k,v\n1,{v}\n") for name, v in zip(found, ("old", "new"), strict=True)]


@pytest.mark.slow
@pytest.mark.parametrize(
    "settings", [{"mode": "replace"}, {"mode": "upsert", "unique_key": "k"}, {"resend": "replace"}]
)
@pytest.mark.parametrize("names", [("t_1.csv", "t_2.csv"), ("t_1.csv", "t_1.csv")])
@pytest.mark.parametrize(("force", "value"), [(False, "new"), (True, "old")])
def test_only_by_force_does_the_older_of_two_failed_files_undo_the_newer(project, settings, names, force, value):
    project.feed(SHORT, files=NUMBERED, **settings)
    old, new = fail_two(project, names)
    assert eltkit.retry(str(new), project.root).ok
    # An appended file has no place to take but that of the newer one.
    assert eltkit.retry(str(old), project.root, force=force).ok == (force or "mode" in settings)
    assert project.column("SELECT v FROM t") == [value]


@pytest.mark.parametrize("names", [("t_1.csv", "t_2.csv"), ("t_1.csv", "t_1.csv")])
def test_in_their_own_order_both_load(project, names):
    project.feed(SHORT, files=NUMBERED, mode="replace")
    assert all(eltkit.retry(str(path), project.root).ok for path in fail_two(project, names))
    assert project.column("SELECT v FROM t") == ["new"]


def test_a_mended_file_does_not_replace_its_own_resend(project):
    project.feed(SHORT, resend="replace")
    project.load("t.csv", "k,v\n1,toolong\n")
    project.load("t.csv", "k,v\n1,new\n")
    project.write("data/fail/t.csv", "k,v\n1,old\n")
    assert not eltkit.retry("t.csv", project.root).ok
    assert project.column("SELECT v FROM t") == ["new"]


@pytest.mark.parametrize("days", [2, 3])
def test_rows_set_aside_on_an_earlier_day_do_not_undo_a_later_file_of_that_name(project, days):
    project.feed(SHORT, mode="upsert", unique_key="k", max_errors=1)
    project.load("t.csv", "k,v\n1,toolong\n")
    for day in range(2, days + 1):
        project.load("t.csv", f"k,v\n1,new\n{day},toolong\n")
    oldest = project.write("data/fail/t.rejects.csv", "k,v\n1,old\n")
    assert eltkit.retry(str(oldest), project.root).ok
    assert project.column("SELECT v FROM t") == ["new"]


def mended(project, path):
    return project.write(path, (project.root / path).read_text().replace("toolong", "ok"))


@pytest.mark.slow
@pytest.mark.parametrize("order", [(0, 1, 2), (2, 0, 1)])
@pytest.mark.parametrize("through_the_inbox", [False, True])
def test_rows_set_aside_join_their_own_load_among_many_of_one_name(project, order, through_the_inbox):
    project.feed(SHORT, resend="add", max_errors=1)
    paths = [project.load("t.csv", f"k,v\n{day},a\n{day},toolong\n").rejects for day in (1, 2, 3)]
    for path in (mended(project, paths[at]) for at in order):
        if through_the_inbox:
            assert project.load(path.name, path.read_text()).status == "loaded"
        else:
            assert eltkit.retry(path.name, project.root).ok
    assert project.rows("SELECT k, file_id FROM t WHERE v = 'ok' ORDER BY k") == [(1, 1), (2, 2), (3, 3)]


def test_rows_set_aside_twice_keep_to_their_load(project):
    project.feed(SHORT, resend="add", max_errors=2)
    for day in (1, 2):
        path = project.load("t.csv", f"k,v\n{day},wrong\n{day},toolong\n").rejects
        left = eltkit.retry(str(mended(project, path)), project.root).files[0].rejects
        project.write(left, f"k,v\n{day},end\n")
    project.load("t.csv", "k,v\n3,a\n")
    assert eltkit.retry(project_dir=project.root).ok
    assert project.rows("SELECT k, file_id FROM t WHERE v = 'end' ORDER BY k") == [(1, 1), (2, 2)]


def test_rows_set_aside_from_a_replaced_file_do_not_join_its_successor(project):
    project.feed(SHORT, resend="replace", max_errors=1)
    _, new = (project.load("t.csv", f"k,v\n{day},a\n{day},toolong\n").rejects for day in (1, 2))
    old = f"data/fail/{project.files('fail')[0]}"
    assert new == "data/fail/t.rejects.csv" != old
    assert "not needed" in eltkit.retry(str(mended(project, old)), project.root).files[0].errors[0].message
    assert eltkit.retry(str(mended(project, new)), project.root).ok
    assert project.rows("SELECT k, v FROM t ORDER BY v") == [(2, "a"), (2, "ok")]


def test_the_plain_name_for_rows_set_aside_is_used_again_once_they_are_in(project):
    project.feed(SHORT, resend="add", max_errors=1)
    for day in (1, 2):
        assert project.load("t.csv", f"k,v\n{day},a\n{day},toolong\n").rejects == "data/fail/t.rejects.csv"
        assert eltkit.retry(str(mended(project, "data/fail/t.rejects.csv")), project.root).ok
    assert project.rows("SELECT k, file_id FROM t WHERE v = 'ok' ORDER BY k") == [(1, 1), (2, 2)]
