"""`forget` leaves no byte of the rows anywhere, and loses no other."""

import gzip
import zipfile

import pytest

import eltkit
from tests.support import files

FIELDS = "k N integer\nmail N varchar(20)\n"
GONE, KEPT = "gone@example.com", "kept@example.com"


def holders(project, text=GONE):
    def content(path):
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as packed:
                return b"".join(map(packed.read, packed.namelist()))
        return gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()

    paths = (path for path in project.root.rglob("*") if path.is_file())
    return [str(path.relative_to(project.root)) for path in paths if text.encode() in content(path)]


def forget(project, where=f"mail = '{GONE}'", **options):
    report = eltkit.forget(where, project.root, select="t", **options)
    assert report.ok, report.errors
    return report


@pytest.mark.parametrize(
    "settings", [{}, {"mode": "replace"}, {"mode": "upsert", "unique_key": "k"}, {"mode": "scd2", "unique_key": "k"}]
)
def test_nothing_keeps_the_row(project, settings):
    project.feed(FIELDS, compress="Y", **settings)
    project.model("m", "select mail from {{ ref('t') }}", materialized="table")
    project.model("h", "select distinct k, mail from {{ ref('t') }}", materialized="scd2", unique_key="k")
    project.write("data_tests/odd.sql", "{{ config(severity='warn') }} select mail from {{ ref('m') }}")
    for name in ("t_1.csv", "t_1.csv"):
        project.load(name, f"k,mail\n1,{GONE}\n2,{KEPT}\n")
    project.load("t_2.csv", f"k,mail\nx,{GONE}\n3,{GONE},ragged\n4,other\n")
    project.load("t_3.csv", f"wrong,header\n1,{GONE}\n5,other\n")
    assert len(holders(project)) > 4
    forget(project)
    assert holders(project) == []
    assert (project.root / "data/fail/t_2.csv").read_text() == "k,mail\n4,other\n"
    assert project.load("t_1.csv", f"k,mail\n1,{GONE}\n2,{KEPT}\n").status == "duplicate"
    assert (holders(project), eltkit.reload(project.root).ok) == ([], True)
    assert [project.column(f"SELECT mail FROM {name}") for name in "tmh"] == [[KEPT]] * 3


def test_a_keys_earlier_values_go_with_its_row(project, pg):
    project.feed(FIELDS, mode="upsert", unique_key="k")
    project.load("t_1.csv", f"k,mail\n1,former@example.com\n2,{GONE}\n", target="pg")
    project.load("t_2.csv", f"k,mail\n1,{GONE}\n2,{KEPT}\n", target="pg")
    forget(project, target="pg")
    assert holders(project) == holders(project, "former@") == []
    assert pg("SELECT k, mail FROM t") == [(2, KEPT)]


def test_an_old_version_goes_alone(project):
    project.feed(FIELDS, mode="scd2", unique_key="k")
    for number, mail in enumerate([KEPT, GONE, KEPT]):
        project.load(f"t_{number}.csv", f"k,mail\n1,{mail}\n")
    forget(project)
    assert (holders(project), project.rows("SELECT scd_id, mail, is_current FROM t")) == ([], [(1, KEPT, True)])


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "json", "xml", "yaml", "xlsx", "xls", "parquet", "zip"])
def test_each_format_is_written_again_without_the_record(project, suffix):
    project.feed(FIELDS)
    rows = [["1", KEPT], ["2", GONE], ["3", "other"]]
    if suffix == "zip":
        content = files.as_zip(**{"a.csv": files.as_csv(["k", "mail"], rows)})
    else:
        content = getattr(files, f"as_{suffix}")(["k", "mail"], rows)
    project.load(f"t_1.{suffix}", content)
    forget(project, "k = 2")
    assert holders(project) == []
    (project.root / "warehouse.duckdb").unlink()
    assert project.run().ok
    assert project.column("SELECT k FROM t ORDER BY k") == [1, 3]


def test_rows_that_were_set_aside_stay_aside_when_the_lines_move_up(project):
    project.feed(FIELDS, max_errors=1)
    project.load("t_1.csv", f"k,mail\n1,{GONE}\nx,{KEPT}\n3,other\n")
    forget(project)
    assert eltkit.reload(project.root).ok
    assert project.column("SELECT k FROM t") == [3]


@pytest.mark.slow
def test_the_condition_is_about_the_rows_as_hooks_have_shaped_them(project):
    project.feed(FIELDS)
    project.write("hooks/t.pre.sh", 'sed -i 1d "$ELTKIT_FILE"')
    project.write("hooks/t.intermediate.sql", "UPDATE {{ staged }} SET k = k + 10")
    project.load("t_1.csv", f"9,z\nk,mail\n1,{GONE}\n2,{KEPT}\n")
    forget(project, "k = 11")
    assert (holders(project), eltkit.reload(project.root).ok) == ([], True)
    assert project.column("SELECT k FROM t") == [12]


def test_the_other_feeds_of_a_shared_file_keep_their_records(project):
    project.write("rules.csv", "name,files,when\nt,s_*,k = '1'\nu,s_*,k = '2'\n")
    project.drop("s_1.csv", f"k,mail\n1,{GONE}\n1,other\n2,{KEPT}\n")
    project.run()
    forget(project)
    assert (holders(project), eltkit.reload(project.root).ok) == ([], True)
    assert project.column("SELECT mail FROM t UNION ALL SELECT mail FROM u") == ["other", KEPT]


def test_a_model_whose_kept_rows_cannot_be_told_stops_it(project):
    project.feed(FIELDS)
    project.model("h", "select k, mail as address from {{ ref('t') }}", materialized="scd2", unique_key="k")
    project.load("t_1.csv", f"k,mail\n1,{GONE}\n")
    with pytest.raises(eltkit.ProjectError, match="--exclude h"):
        forget(project)
    assert project.column("SELECT mail FROM t") == [GONE]


@pytest.mark.parametrize("where", ["male = 'x'", "k in (select 1)", "is_current", "true); drop table t; --"])
def test_a_condition_that_records_cannot_meet_is_refused(project, where):
    project.feed(FIELDS, mode="scd2", unique_key="k")
    project.load("t_1.csv", f"k,mail\n1,{GONE}\n")
    with pytest.raises(eltkit.ProjectError, match="--where"):
        forget(project, where)


def test_a_target_that_the_run_does_not_serve_is_named_and_follows_later(project, pg):
    project.feed(FIELDS, mode="upsert", unique_key="mail")
    project.load("t_1.csv", f"k,mail\n1,{GONE}\n2,{KEPT}\n", target="pg")
    assert "--target pg" in forget(project).warnings[0]
    assert (holders(project), project.run(target="pg").ok, pg("SELECT mail FROM t")) == ([], True, [(KEPT,)])


@pytest.mark.slow
@pytest.mark.parametrize(("answer", "status", "left"), [("", 2, 1), ("n\n", 2, 1), ("y\n", 0, 0)])
def test_the_command_asks_first(project, answer, status, left):
    project.feed(FIELDS)
    project.load("t_1.csv", f"k,mail\n1,{GONE}\n")
    done = project.cli("forget", "--select", "t", "--where", "k = 1", input=answer)
    assert "1 row removed; 1 file rewritten" in done.stderr
    assert (done.returncode, len(project.rows("FROM t"))) == (status, left)


@pytest.mark.parametrize("key", ["k", "k as id"])
def test_a_keys_earlier_values_leave_a_snapshot_too(project, key):
    project.feed(FIELDS, mode="upsert", unique_key="k")
    config = f"{{{{ config(unique_key='{key.split()[-1]}', strategy='check', check_cols='all') }}}}"
    query = f"select {key}, mail from {{{{ ref('t') }}}}"
    project.write("snapshots/s.sql", f"{{% snapshot s %}}{config} {query} {{% endsnapshot %}}")
    project.model("added", "select k, mail from {{ ref('t') }}", materialized="incremental")
    for number, mail in enumerate(["former@example.com", GONE]):
        project.load(f"t_{number}.csv", f"k,mail\n1,{mail}\n2,{KEPT}\n")
    forget(project)
    assert (holders(project), holders(project, "former@"), project.column("SELECT mail FROM s")) == ([], [], [KEPT])


def test_a_line_that_cannot_be_read_goes_only_for_the_whole_text(project):
    project.feed(FIELDS)
    project.load("t_1.csv", f"wrong,header\n1,{GONE.upper()}\n2,not{GONE}\n")
    forget(project)
    assert (project.root / "data/fail/t_1.csv").read_text() == f"wrong,header\n2,not{GONE}\n"


def test_the_texts_of_thousands_of_rows_all_leave_the_lines_that_cannot_be_read(project):
    project.feed(FIELDS)
    lines = [f"{k},u{k}@example.com\n" for k in range(3000)]
    stay = f"3000,{KEPT}\n3001,au7@example.com\n3002,U8@example.com\n"
    project.load("t_1.csv", f"k,mail\n{''.join(lines)}{stay}")
    project.load("t_2.csv", f"wrong,header\n{''.join(lines)}{stay}")
    forget(project, "k < 3000")
    assert (project.root / "data/fail/t_2.csv").read_text() == f"wrong,header\n{lines[8]}{stay}"


@pytest.mark.parametrize(
    ("suffix", "settings", "template"),
    [
        ("json", {"records": "r"}, '{{"r": [{{"k": {0}, "mail": "{1}"}}], "everyone": [{{"mail": "{2}"}}]}}'),
        ("xml", {"records": "d/r"}, "<d><r><k>{0}</k><mail>{1}</mail></r><contact>{2}</contact></d>"),
        ("csv", {}, "k,mail,referrer\n{0},{1},{2}"),
    ],
)
def test_files_with_an_erased_value_that_the_feed_does_not_read_are_named(project, suffix, settings, template):
    project.feed(FIELDS, unknown_columns="ignore", compress="Y", **settings)
    for k, (mail, unread) in enumerate([(GONE, KEPT), (KEPT, GONE), (KEPT, f"not{GONE}")]):
        project.load(f"t_{k}.{suffix}", template.format(k, mail, unread))
    (warning,) = forget(project).warnings
    assert f"is still in t_1.{suffix}.gz, outside" in warning and GONE not in warning


LONE_RECORDS = [
    *(
        (suffix, {}, lambda k, mail, suffix=suffix: getattr(files, f"as_{suffix}")(["k", "mail"], [[k, mail]]))
        for suffix in ("csv", "jsonl", "json", "xml", "yaml", "xlsx", "parquet")
    ),
    ("zip", {}, lambda k, mail: files.as_zip(a_xml=files.as_xml(["k", "mail"], [[k, mail]]))),
    ("xml", {"records": "."}, "<order><k>{}</k><mail>{}</mail></order>".format),
    ("xml", {"records": "."}, '<o:order xmlns:o="urn:o"><o:k>{}</o:k><o:mail>{}</o:mail></o:order>'.format),
    ("xml", {"records": "d/w/r"}, "<d><w><r><k>{}</k><mail>{}</mail></r></w></d>".format),
    ("json", {}, '{{"k": {}, "mail": "{}"}}'.format),
    ("json", {"records": "w/r"}, '{{"w": {{"r": [{{"k": {}, "mail": "{}"}}]}}}}'.format),
    ("yaml", {"records": "r"}, "r:\n- k: {}\n  mail: {}\n".format),
]


@pytest.mark.slow
@pytest.mark.parametrize(("suffix", "settings", "content"), LONE_RECORDS)
def test_a_file_whose_only_record_is_erased_still_replays(project, suffix, settings, content):
    project.feed(FIELDS, **settings)
    for k, mail in (("1", GONE), ("2", KEPT)):
        assert project.load(f"t_{k}.{suffix}", content(k, mail)).status == "loaded"
    forget(project)
    assert holders(project) == []
    forget(project, "k = 3")
    (project.root / "warehouse.duckdb").unlink()
    report = project.run()
    assert report.ok, report.errors
    assert project.column("SELECT mail FROM t") == [KEPT]


@pytest.mark.parametrize("controlfile", [None, FIELDS + "source N text;from(file_name)\n"])
@pytest.mark.parametrize(
    ("settings", "left"),
    [
        ({"compress": "Y"}, [KEPT]),
        ({"mode": "replace"}, []),
        ({"mode": "scd2", "unique_key": "k"}, [KEPT]),
        ({"mode": "upsert", "unique_key": "k", "hard_deletes": "invalidate"}, []),
    ],
)
def test_an_emptied_file_keeps_its_effect_on_the_other_rows(project, controlfile, settings, left):
    project.feed(controlfile, **settings)
    for k, mail in (("1", KEPT), ("2", GONE)):
        project.load(f"t_{k}.json", files.as_json(["k", "mail"], [[k, mail]]))
    forget(project)
    assert project.column("SELECT mail FROM t") == left
    report = eltkit.reload(project.root)
    assert report.ok, report.errors
    assert project.column("SELECT mail FROM t") == left


def test_a_shared_file_can_be_emptied(project):
    project.write("rules.csv", "name,files,controlfile,when\nt,all_*,t.ctl,k < 5\nu,all_*,t.ctl,k >= 5\n")
    project.write("controlfiles/t.ctl", FIELDS)
    project.drop("all_1.json", files.as_json(["k", "mail"], [["1", GONE]]))
    project.drop("all_2.json", files.as_json(["k", "mail"], [["2", KEPT], ["7", "other"]]))
    assert project.run().ok
    forget(project)
    assert (holders(project), eltkit.reload(project.root).ok) == ([], True)
    assert [project.column(f"SELECT mail FROM {name}") for name in "tu"] == [[KEPT], ["other"]]


def share_records(project, first, second):
    project.write("rules.csv", f"name,files,when,mode,unique_key\nt,all_*,true,{first}\nu,all_*,true,{second}\n")
    for name in "tu":
        project.write(f"controlfiles/{name}.ctl", FIELDS + "at N integer;from(line)\n")
    project.drop("all_1.csv", f"k,mail\n1,{GONE}\n2,{KEPT}\n")
    project.drop("all_2.csv", f"k,mail\n3,{GONE}\n4,other\n")
    assert project.run().ok


@pytest.mark.slow
@pytest.mark.parametrize("selections", [[["t", "u"]], ["t", "u"]])
@pytest.mark.parametrize(
    "modes", [("upsert,k", "scd2,k"), ("scd2,k", "append,"), ("append,", "upsert,k"), ("append,", "replace,")]
)
def test_a_record_that_went_to_two_feeds_leaves_both(project, modes, selections):
    share_records(project, *modes)
    for select in selections:
        report = eltkit.forget(f"mail = '{GONE}'", project.root, select=select)
        assert report.ok, report.errors
    assert holders(project) == []
    queries = [f'SELECT * EXCLUDE ("at") FROM {name} ORDER BY k' for name in "tu"]
    rows = [project.rows(query) for query in queries]
    assert [row[1] for row in rows[0]] == [KEPT, "other"] and rows[1][-1][1] == "other"
    (project.root / "warehouse.duckdb").unlink()
    assert project.run().ok
    assert [project.rows(query) for query in queries] == rows


@pytest.mark.parametrize("mode", ["append,", "upsert,mail"])
def test_a_rewritten_shared_file_still_may_not_keep_a_record_whose_row_goes(project, mode):
    project.write("hooks/u.pre.sql", "SELECT 1")
    share_records(project, "append,", mode)
    forget(project)
    # The table has been edited, so a replay can't show that the new rule reads the files otherwise.
    assert project.cli("run-operation", "--sql", "UPDATE u SET k = k + 10").returncode == 0
    project.write("controlfiles/u.ctl", "k N integer\nmail N varchar(20);convert(upper(value))\n")
    # With an edited hook, the files are read by today's rules.
    project.write("hooks/u.pre.sql", "SELECT 2")
    report = eltkit.forget(f"mail = '{KEPT}'", project.root, select="u")
    assert "so they would stay" in report.errors[0]


@pytest.mark.parametrize("modes", [("upsert,k", "append,"), ("append,", "upsert,k"), ("upsert,mail", "scd2,k")])
def test_an_earlier_record_that_goes_for_one_feeds_key_leaves_the_other_feed_too(project, modes):
    share_records(project, *modes)
    project.drop("all_3.csv", "k,mail\n1,new@example.com\n3,third\n")
    assert project.run().ok
    assert eltkit.forget("mail in ('new@example.com', 'third')", project.root, select=["t", "u"]).ok
    assert holders(project) == []
    assert [project.column(f"SELECT mail FROM {name} ORDER BY k") for name in "tu"] == [[KEPT, "other"]] * 2


def test_a_feed_with_another_key_that_cannot_be_replayed_fails_it(project):
    share_records(project, "upsert,k", "append,")
    assert project.cli("run-operation", "--sql", 'UPDATE u SET "at" = 0').returncode == 0
    report = eltkit.forget(f"mail = '{GONE}'", project.root, select=["t", "u"])
    assert [error for error in report.errors if "eltkit reload --select u" in error] == report.errors != []
    assert eltkit.reload(project.root, select="u", force=True).ok and holders(project) == []


def test_a_condition_on_a_line_number_is_refused(project):
    share_records(project, "append,", "append,")
    with pytest.raises(eltkit.ProjectError, match=r"from\(line\)"):
        eltkit.forget('"at" = 2', project.root, select=["t", "u"])
    assert project.column("SELECT count(*) FROM t") == [4]


def test_a_key_whose_line_has_moved_does_not_take_another_record(project):
    project.feed(FIELDS + "at N integer;from(line)\n", mode="upsert", unique_key="at")
    project.load("t_1.csv", f"k,mail\n1,first\n2,{GONE}\n3,{KEPT}\n")
    for mail in ("first", GONE):
        assert eltkit.forget(f"mail = '{mail}'", project.root, select="t").ok
    assert eltkit.reload(project.root).ok
    assert project.column("SELECT mail FROM t") == [KEPT]
