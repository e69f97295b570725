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


@pytest.mark.parametrize(
    "settings", [{"mode": "replace"}, {"mode": "upsert", "unique_key": "k"}, {"resend": "replace"}]
)
@pytest.mark.parametrize("names", [("t_1.csv", "t_2.csv"), ("t_1.csv", "t_1.csv")])
def test_the_older_of_two_failed_files_does_not_undo_the_newer(project, settings, names):
    project.feed(SHORT, files=NUMBERED, **settings)
    old, new = fail_two(project, names)
    assert eltkit.retry(str(new), project.root).ok
    assert "--force" in eltkit.retry(str(old), project.root).files[0].errors[0].message
    assert project.column("SELECT v FROM t") == ["new"]
    assert eltkit.retry(str(old), project.root, force=True).ok
    assert (project.column("SELECT v FROM t"), project.files("fail")) == (["old"], [])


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
    oldest = project.write(f"data/fail/{project.files('fail')[0]}", "k,v\n1,old\n")
    assert "--force" in eltkit.retry(str(oldest), project.root).files[0].errors[0].message
    assert project.column("SELECT v FROM t") == ["new"]
