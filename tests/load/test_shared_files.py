import pytest

import eltkit
from tests.support.workspace import places

TRADES = "name,files,when\nbonds,trades*,kind = 'bond'\nswaps,trades*,kind like 'swap%'\n"


def test_each_feed_takes_its_records_under_its_own_rules(project):
    project.write("rules.csv", TRADES)
    project.write("controlfiles/bonds.ctl", "id N integer\ncoupon N float\n")
    project.write("controlfiles/swaps.ctl", "kind N text\nid N integer\nlegs N integer\n")
    project.drop("trades_1.csv", "kind,id,coupon,legs\nbond,1,2.5,n/a\nswaption,2,,2\n")
    report = project.run(select="swaps")
    assert report.ok
    assert report.warnings == []
    assert project.rows("SELECT b.id, coupon, s.id, legs FROM bonds b JOIN swaps s USING (file_id)") == [(1, 2.5, 2, 2)]
    assert project.files("archive") == ["trades_1.csv"]


@pytest.mark.slow
@pytest.mark.parametrize(("line", "place"), [("future,4", (4, None)), ("swap,x", (4, "id")), ("swap,1,2", (4, None))])
def test_one_bad_record_keeps_the_file_out_of_every_table(project, line, place):
    project.write("rules.csv", TRADES)
    for name in ("bonds", "swaps"):
        project.write(f"controlfiles/{name}.ctl", "id N integer\n")
    project.drop("trades_1.csv", f"kind,id\nbond,1\nswap,2\n{line}\n")
    project.drop("trades_2.csv", "kind,id\nbond,5\n")
    for report in (eltkit.validate(project_dir=project.root), project.run()):
        failed = [file for file in report.files if file.status == "failed"]
        assert [file.file for file in failed] == ["trades_1.csv"] * 2
        assert [found for file in failed for found in places(file)] == [place]
    assert project.column("SELECT id FROM bonds UNION ALL SELECT id FROM swaps") == [5]
    project.write("data/fail/trades_1.csv", "kind,id\nbond,1\nswap,2\n")
    assert eltkit.retry(project_dir=project.root).ok
    assert project.column("SELECT id FROM bonds UNION ALL SELECT id FROM swaps ORDER BY 1") == [1, 2, 5]
    assert project.files("fail") == []


def test_record_types_may_differ_in_width(project):
    project.write("rules.csv", "name,files,skip,when\nhead,f*,0,tag = 'H'\nitem,f*,0,tag = 'D' and amount > 0\n")
    project.write("controlfiles/head.ctl", "tag N text\nday N date\n")
    project.write("controlfiles/item.ctl", "tag N text\nid N integer\namount N float\n")
    project.drop("f.csv", "H,2026-01-02\nD,1,10\nD,2,9.5\n")
    assert project.run().ok
    assert project.rows("SELECT day::TEXT, sum(amount) FROM head JOIN item USING (file_id) GROUP BY 1") == [
        ("2026-01-02", 19.5)
    ]


def test_a_feed_without_when_takes_the_rest(project):
    project.write("rules.csv", "name,files,when\nother,f*,\nbonds,f*,kind = 'bond'\n")
    project.drop("f.csv", "kind,id\nbond,1\n,2\nswap,3\n")
    assert project.run().ok
    assert (project.column("SELECT id FROM bonds"), project.column("SELECT id FROM other")) == (["1"], ["2", "3"])


def test_a_lone_when_drops_nothing_silently(project):
    project.feed(when="kind <> 'x'")
    result = project.load("t.csv", "kind,id\n" + "a,1\nx,2\n" * 1500)
    assert (result.status, result.error_count, places(result)[:2]) == ("failed", 1500, [(3, None), (5, None)])


def test_rows_set_aside_go_to_the_feed_that_takes_them_once_mended(project):
    project.write("rules.csv", "name,files,max_errors,when\na,f*,1,kind = 'a'\nb,f*,1,kind = 'b'\n")
    project.drop("f.csv", "kind,id\na,1\nbee,2\n")
    assert project.run().ok
    assert (project.root / "data/fail/f.rejects.csv").read_text() == "kind,id\nbee,2\n"
    project.write("data/fail/f.rejects.csv", "kind,id\nb,2\n")
    assert eltkit.retry(project_dir=project.root).ok
    assert project.rows("SELECT id, file_id FROM a UNION ALL SELECT id, file_id FROM b") == [("1", 1), ("2", 1)]


def test_a_shared_file_loads_once(project):
    project.write("rules.csv", TRADES)
    for _ in range(2):
        project.drop("trades.csv", "kind,id\nbond,1\nswap,2\n")
        report = project.run()
    assert [file.status for file in report.files] == ["duplicate"] * 2
    assert project.column("SELECT id FROM bonds") == ["1"]


@pytest.mark.parametrize("when", ["kind = ", "nope(kind)", "kind in (select 1)", "occurs(kind) = 1"])
def test_a_when_that_cannot_run_is_a_mistake_in_the_project(project, when):
    project.feed("kind N text\n", when=when)
    with pytest.raises(eltkit.ProjectError, match=r"rules\.csv:2: when"):
        project.run()


@pytest.mark.parametrize("other", ["amount <= 5", ""])
def test_a_value_that_when_cannot_read_is_reported_in_its_field(project, other):
    project.write("rules.csv", f"name,files,when\nlarge,t*,amount > 5\nsmall,t*,{other}\n")
    project.write("controlfiles/large.ctl", "id N integer\namount Y float\n")
    project.write("controlfiles/small.ctl", f"id N integer\namount Y {'float' if other else 'text'}\n")
    project.drop("t.csv", "id,amount\n1,9\n2,12;5\n3,1\n")
    (error,) = [error for file in project.run().files for error in file.errors]
    assert (error.line, error.field, error.message) == (3, "amount", "not a number")


def test_a_long_list_in_when_sends_each_of_many_short_records_to_its_own_feed(project):
    project.write("rules.csv", "name,files,when\nt,t*,\"k in ('a','b','c','d','e','f','g','h')\"\nu,t*,\n")
    project.drop("t.csv", "k,v\n" + "".join(f"{k},1\n" for k in "az" for _ in range(260_000)))
    assert project.run().ok
    assert project.rows("SELECT k, count(*) FROM t GROUP BY k") == [("a", 260_000)]
    assert project.rows("SELECT k, count(*) FROM u GROUP BY k") == [("z", 260_000)]


@pytest.mark.parametrize("key", ["", "id"])
def test_a_record_that_one_feed_sets_aside_reaches_the_other_once(project, key):
    mode = "upsert" if key else "append"
    project.write(
        "rules.csv", f"name,files,when,max_errors,mode,unique_key\na,t*,id < 3,5,,\nb,t*,true,,{mode},{key}\n"
    )
    project.write("controlfiles/a.ctl", "id N integer\nv N integer\n@trailer qr/^END/")
    project.write("controlfiles/b.ctl", "id N integer\nv N text\n@trailer qr/^END(?P<n>\\d)/ check(n = count(*))")
    project.drop("t.csv", "id,v\n1,1\n2,oops\n3,fine\nEND3\n")
    report = project.run()
    assert (report.ok, project.column("SELECT id FROM b ORDER BY id")) == (True, [1, 3])
    assert "set aside 1 record that another feed has found bad" in report.warnings[0]
    rejects = project.root / "data/fail/t.rejects.csv"
    rejects.write_text(rejects.read_text().replace("oops", "7"))
    assert eltkit.retry(project_dir=project.root).ok
    assert [change.diff for change in eltkit.reload(project.root).tables] == [eltkit.results.Difference()] * 2
    assert project.column("SELECT v FROM b ORDER BY id") == ["1", "7", "fine"]


@pytest.mark.parametrize("key", ["", "id"])
def test_mended_rejects_do_not_replace_the_table_of_a_feed_that_shares_their_file(project, key):
    feeds = f"a,t*,id < 3,5,,\nb,t*,true,,replace,{key}\n"
    project.write("rules.csv", f"name,files,when,max_errors,mode,unique_key\n{feeds}")
    project.write("controlfiles/a.ctl", "id N integer\nv N integer")
    project.drop("t.csv", "id,v\n1,1\n2,oops\n3,3\n")
    assert project.run().ok
    project.write("controlfiles/a.ctl", "id N integer\nv N text")
    errors = [error.message for own in eltkit.retry(project_dir=project.root, force=True).files for error in own.errors]
    assert "b would take them for all the rows" in errors[0]
    assert project.column("SELECT v FROM b ORDER BY id") == ["1", "oops", "3"]
    assert eltkit.unload("t.csv", project.root).ok
    project.drop("t.csv", "id,v\n1,1\n2,2\n3,3\n")
    assert project.run().ok
    assert [project.column(f"SELECT v FROM {name} ORDER BY id") for name in "ab"] == [["1", "2"], ["1", "2", "3"]]
