"""The feed editor: what it saves, and what it refuses."""

from dataclasses import replace

import pytest

from eltkit.errors import ProjectError
from eltkit.project.masking import Mask
from eltkit.web.feed_editing import FeedEditor
from eltkit.web.file_editor import ChangedError
from tests.support.site import words


@pytest.fixture
def editor(orders):
    return FeedEditor(orders.root, None, {}, Mask())


def changed(draft, fields=None, **cells):
    return replace(draft, cells={**draft.cells, **cells}, controlfile=draft.controlfile if fields is None else fields)


def contents(project):
    return {path: path.read_bytes() for path in project.root.parent.rglob("*") if path.is_file()}


def test_other_rows_and_lines_stay_as_their_author_saved_them(orders, editor):
    top = '\ufeffOur feeds\r\nName;Owner;Description\r\n"a";Bo;"two\nlines"\r\n\r\n'
    rules = orders.write("rules.csv", f"{top}orders;Ana;\r\nz;;last")
    controlfile = orders.write("controlfiles/orders.ctl", b"# caf\xe9\r\nid N integer\r\nshop N text\r\n")
    rules.chmod(0o640)
    draft = editor.draft("orders")
    editor.save(changed(draft, draft.controlfile + "price Y float", owner="Zoë; Al"))
    assert rules.read_bytes().decode() == f'{top}orders;"Zoë; Al";\r\nz;;last\r\n'
    assert controlfile.read_bytes() == b"# caf\xe9\r\nid N integer\r\nshop N text\r\nprice Y float\r\n"
    assert rules.stat().st_mode & 0o777 == 0o640

    editor.save(changed(editor.draft(None), name="new", mode="replace"))
    assert rules.read_bytes().decode().split("\r\n")[1:] == [
        "Name;Owner;Description;mode",
        '"a";Bo;"two\nlines";',
        "",
        'orders;"Zoë; Al";;',
        "z;;last;",
        "new;;;replace",
        "",
    ]


def test_first_feed_of_a_project_makes_its_rules_file(project):
    project.model("m", "SELECT 1 AS one")
    editor = FeedEditor(project.root, None, {}, Mask())
    editor.save(changed(editor.draft(None), "a N integer", name="t"))
    assert project.load("t.csv", "a\nx\n").status == "failed"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fields", "cells", "problem"),
    [
        ("", {"name": " "}, "needs a name"),
        ("", {"name": "Orders"}, "already"),
        ("", {"name": "totals"}, "is taken by"),
        ("", {"mode": "upsret"}, "Did you mean upsert"),
        ("", {"next": "nothing+"}, "nothing"),
        ("a N integer", {"mode": "upsert", "unique_key": "b"}, "b"),
        ("a N integer;check(b > 1)", {}, "can't run"),
        ("a N integer;references(orders.nope)", {}, "no column"),
        ("a N integer", {"controlfile": "orders.ctl"}, "exists already"),
        ("a N integer", {"name": "../../x"}, "inside the project"),
        ("a N integer", {"controlfile": "../models/new.sql"}, "must lie in controlfiles"),
        ("", {"controlfile": "../profiles.yml"}, "must lie in controlfiles"),
        ("", {"inbox": ".."}, "inside the project"),
        ("", {"inbox": "."}, "inside the project"),
        ("", {"fail": "link/x"}, "inside the project"),
        ("", {"archive": "~/x"}, "inside the project"),
        ("", {"inbox": "file:///tmp"}, "inside the project"),
        ("", {"inbox": "sqlite:///../x.db"}, "inside the project"),
        ("", {"inbox": "http://127.0.0.1/{{ env_var('HOME') }}"}, "Jinja"),
        ("a N text;check(a IN (FROM 'secret.csv'))", {}, "subquery"),
        ("a N text", {"when": "true) UNION (SELECT 1"}, "subquery"),
    ],
)
def test_nothing_invalid_or_outside_the_project_is_saved(orders, editor, fields, cells, problem):
    (orders.root / "link").symlink_to(orders.root.parent / "elsewhere")
    before = contents(orders)
    with pytest.raises(ProjectError, match=problem):
        editor.save(changed(editor.draft(None), fields, **{"name": "new"} | cells))
    assert contents(orders) == before


@pytest.mark.parametrize("file", ["rules.csv", "controlfiles/orders.ctl"])
def test_nothing_is_saved_over_a_file_that_has_changed(orders, editor, file):
    draft = changed(editor.draft("orders"), "id N text", owner="Bo")
    orders.write(file, (orders.root / file).read_text() + "\n")
    before = contents(orders)
    with pytest.raises(ChangedError):
        editor.save(draft)
    assert contents(orders) == before


def test_what_was_set_by_hand_survives_an_edit(orders, editor, tmp_path):
    rules = "id N integer;check(id IN (SELECT 1))\n"
    orders.feed(rules, "orders", inbox=tmp_path, delimiter="\t")
    draft = editor.draft("orders")
    editor.save(changed(draft, draft.controlfile + "shop N text", owner="Bo"))
    assert (orders.root / "rules.csv").read_text() == f"name,inbox,delimiter,owner\norders,{tmp_path},\t,Bo\n"


def test_stale_form_keeps_what_was_typed(orders, serve):
    site = serve()
    page = site.get("/feeds/edit", name="orders")
    orders.feed(None, "orders", owner="Cy")
    answer = site.submit(page, {"action": "save", "cell-owner": "Bo"})
    assert (answer.status_code, 'value="Bo"' in answer.text) == (409, True)
    assert "Cy" in (orders.root / "rules.csv").read_text()


def test_file_that_no_feed_takes_is_offered_and_gets_a_pattern_that_takes_it(orders, serve):
    orders.drop("Stock Levels 2026-01.csv", "Item,Count\na,1\n")
    site = serve()
    page = site.get("/feeds/edit")
    assert "data/incoming/Stock Levels 2026-01.csv" in words(page)
    page = site.submit(page, {"action": "sample", "sample": "data/incoming/Stock Levels 2026-01.csv"})
    assert "no feed would take" in words(site.submit(page, {"cell-files": "x*"}, to="/feeds/preview"))
    site.submit(page, {"action": "save"})
    assert orders.run().ok
    assert orders.rows("SELECT item, count FROM stock_levels") == [("a", 1)]


def test_preview_of_a_feed_tries_unsaved_rules_on_its_failed_file(orders, serve):
    site = serve()
    page, before = site.get("/feeds/edit", name="orders"), contents(orders)
    assert "4 errors in 5 rows" in words(site.submit(page, {}, to="/feeds/preview?name=orders"))
    loose = {"fields": "id N integer\nshop N text\nprice N text"}
    assert "No errors in 5 rows" in words(site.submit(page, loose, to="/feeds/preview?name=orders"))
    assert contents(orders) == before
