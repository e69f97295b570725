"""Feeds that read a table or a query."""

import random
import sqlite3
from contextlib import closing

import pytest

import eltkit
from eltkit.errors import ProjectError
from tests.support.operations import killed_at
from tests.support.workspace import statuses


@pytest.fixture
def lite(project):
    with closing(sqlite3.connect(project.root / "shop.db", isolation_level=None)) as database:
        yield lambda sql: database.execute(sql).fetchall()


@pytest.fixture(params=["sqlite", pytest.param("postgres", marks=pytest.mark.external)])
def source(request):
    """Its URL, and a function that runs SQL in it."""
    if request.param == "sqlite":
        return "sqlite:///shop.db", request.getfixturevalue("lite")
    return "postgres://pg", request.getfixturevalue("pg")


def test_a_whole_table_takes_the_place_of_its_last_extract(project, source):
    url, sql = source
    sql("CREATE TABLE t (k integer, v text)")
    sql("INSERT INTO t VALUES (1, 'a'), (2, ' b ')")
    project.feed(inbox=url)
    assert statuses(project.run()) == {"t.parquet": "loaded"}
    assert project.run().files == []
    sql("DELETE FROM t WHERE k = 1")
    project.run()
    assert project.rows("SELECT k, v FROM t") == [(2, " b ")]


def test_increments_lose_and_repeat_no_row_where_values_tie(project, source):
    url, sql = source
    sql("CREATE TABLE orders (stamp integer, v text)")
    project.write("queries/t.sql", "select * from orders -- all of them\n;\n")
    project.feed(inbox=url, query="queries/t.sql", cursor="STAMP")
    chance, stamp = random.Random(7), 0
    for _ in range(12):
        for _ in range(chance.randrange(4)):
            stamp += chance.random() < 0.3
            sql(f"INSERT INTO orders VALUES ({chance.choice([stamp] * 4 + ['NULL'])}, '{chance.choice('ab')}')")
        assert project.run().ok
        assert sorted(project.rows("SELECT stamp, v FROM t"), key=str) == sorted(sql("SELECT * FROM orders"), key=str)
    assert project.run().files == []


def test_postgres_types_arrive_exactly(project, pg):
    pg(
        "CREATE TABLE t AS SELECT 12345678901234567890.123456789::numeric(38, 9) AS d, 1e40::numeric + 0.5 AS wide, "
        "9007199254740993 AS i, timestamptz '2026-03-01 10:00:00.000001+13' AS tz, date '0001-01-01' AS day, "
        "'\\x00ff'::bytea AS b, ''::text AS empty, 0.1::float8 AS f, true AS ok"
    )
    project.feed(inbox=f"postgresql://postgres@127.0.0.1:{pg.port}/{pg.name}", cursor="tz")
    assert project.run().ok
    assert project.run().files == []
    assert project.rows("SELECT d::VARCHAR, wide, i, tz::VARCHAR, day::VARCHAR, b, empty, f, ok FROM t") == [
        (
            *("12345678901234567890.123456789", f"1{'0' * 40}.5", 9007199254740993, "2026-02-28 21:00:00.000001+00"),
            *("0001-01-01", b"\x00\xff", "", 0.1, True),
        )
    ]


def test_sqlite_columns_of_mixed_types_are_not_bent(project, lite):
    lite("CREATE TABLE t (i INTEGER, n NUMERIC, m)")
    lite("INSERT INTO t VALUES (9007199254740993, 1, 9007199254740993), (NULL, 2.5, 0.1)")
    project.feed(inbox="sqlite:///shop.db")
    project.run()
    assert project.rows("SELECT i, n, m FROM t") == [(9007199254740993, 1.0, "9007199254740993"), (None, 2.5, "0.1")]


def test_changed_rows_are_upserted_and_a_new_column_repeats_nothing(project, lite):
    lite("CREATE TABLE t (k INTEGER, v TEXT, changed TEXT)")
    lite("INSERT INTO t VALUES (1, 'a', '2026-01-01'), (2, 'b', '2026-01-02')")
    project.feed(inbox="sqlite:///shop.db", cursor="changed", mode="upsert", unique_key="k")
    project.run()
    lite("ALTER TABLE t ADD COLUMN note TEXT")
    lite("UPDATE t SET v = 'A', changed = '2026-01-02' WHERE k = 1")
    (file,) = project.run().files
    assert (file.rows, file.updated) == (1, 1)


@pytest.mark.slow
@pytest.mark.parametrize("place", ["eltkit.engine.watermarks:Watermark.advance", "eltkit.load.batch:Batch.load"])
def test_a_crash_neither_loses_nor_repeats_a_row(project, lite, place):
    lite("CREATE TABLE t (k INTEGER)")
    lite("INSERT INTO t VALUES (1)")
    project.feed(inbox="sqlite:///shop.db", cursor="k")
    killed_at(project, place, "run")
    lite("INSERT INTO t VALUES (2)")
    assert project.run().ok
    assert project.column("SELECT k FROM t ORDER BY k") == [1, 2]


def test_a_dropped_table_is_pulled_again_from_the_start(project, lite):
    lite("CREATE TABLE t AS SELECT 1 AS k UNION SELECT 2")
    project.feed(inbox="sqlite:///shop.db", cursor="k")
    project.run()
    project.rows("DROP TABLE t")
    project.run()
    assert project.column("SELECT k FROM t ORDER BY k") == [1, 2]


def test_a_new_cursor_does_not_append_the_same_rows_again(project, lite):
    lite("CREATE TABLE t AS SELECT 1 AS k")
    project.feed(inbox="sqlite:///shop.db")
    project.run()
    project.feed(inbox="sqlite:///shop.db", cursor="k")
    assert "would add them again" in project.run().errors[0]


def test_the_last_extract_is_read_again_without_connecting(project, lite):
    lite("CREATE TABLE t AS SELECT 1 AS k")
    project.feed(inbox="sqlite:///shop.db")
    assert "no extract" in project.run(read_locally=True).errors[0]
    project.run()
    for name in ("shop.db", "warehouse.duckdb"):
        (project.root / name).unlink()
    assert statuses(project.run(dry_run=True)) == {"t.parquet": "loaded"}
    assert project.cli("run", "--read-locally").returncode == 0
    assert project.column("SELECT k FROM t") == [1]
    assert "can't read shop.db" in project.run().errors[0]


def test_a_bad_query_or_cursor_is_named(project, source):
    url, sql = source
    project.feed(inbox=url, query="missing")
    assert "missing" in project.run().errors[0]
    sql("CREATE TABLE t (stamp integer)")
    project.feed(inbox=url, cursor="stmp")
    assert "Did you mean stamp?" in project.run().errors[0]
    project.feed(inbox=url, cursor="stamp", mode="replace")
    with pytest.raises(ProjectError, match="would count as deleted"):
        project.run()


def test_times_beyond_the_calendar_keep_their_types_through_to_postgres(project, pg):
    pg("CREATE TABLE src (k int, d date, t timestamp, z timestamptz, f float8)")
    for k, value in enumerate(["infinity", "-infinity", "0044-03-15 BC", "12345-01-01", "2026-01-02"]):
        pg(f"INSERT INTO src VALUES ({k}, '{value}', '{value}', '{value}', 'NaN')")
    project.feed(inbox="postgres://pg", query="src", cursor="z")
    assert project.run(target="pg").ok
    assert project.run(target="pg").files == []
    assert project.rows("SELECT DISTINCT typeof(d), typeof(t) FROM t") == [("DATE", "TIMESTAMP")]
    assert pg("SELECT count(*) FROM src JOIN t USING (k, d, t, z, f)") == [(5,)]


@pytest.mark.parametrize("settings", [{}, {"cursor": "k"}, {"cursor": "n"}], ids=["whole", "beside", "as_cursor"])
def test_a_nan_among_decimals_makes_the_column_text_and_repeats_no_row(project, pg, settings):
    pg("CREATE TABLE t (k int, n numeric(6,2), free numeric); INSERT INTO t VALUES (1, 0.5, 'Infinity')")
    pg("INSERT INTO t SELECT n, n, 1e-50 FROM generate_series(2, 1200) n")
    project.feed(inbox="postgres://pg", publish="N", **settings)
    project.run()
    assert project.column("SELECT DISTINCT typeof(n) FROM t") == ["DECIMAL(6,2)"]
    pg("INSERT INTO t VALUES (2000, 'NaN', 'NaN')")
    assert "the column n holds 'NaN'" in project.run().warnings[0]
    pg("INSERT INTO t VALUES (2001, 3000, 1)")
    assert project.run().warnings == []
    assert project.rows("SELECT k, n, free FROM t ORDER BY k") == pg("SELECT k, n::text, free::text FROM t ORDER BY k")


KEPT = {
    "uuid": "gen_random_uuid()",
    "json": """'{"a":  [1e400, 0.10]}'""",
    "integer[]": "'{1,NULL}'",
    "boolean[]": "'{}'",
    "double precision[]": "'{NaN,-Infinity,0.1}'",
    "text[]": r"""ARRAY['a,b', 'NULL', NULL, '', '"\', E'{\n}', ' é']""",
    "uuid[]": "ARRAY[gen_random_uuid(), NULL]",
    "json[]": r"""ARRAY['{"a": "\\"}', 'null']""",
    "numeric(5,2)[]": "'{1.50}'",
    "date[]": """'{infinity,"0044-03-15 BC"}'""",
    "timestamp with time zone[]": """'{"2026-01-02 03:04:05.678+13"}'""",
}


@pytest.mark.parametrize("settings", [{"cursor": "k"}, {"mode": "upsert", "unique_key": "k"}], ids=["cursor", "whole"])
def test_uuids_json_and_arrays_keep_their_types_through_to_postgres(project, pg, settings):
    values = ", ".join(f"{value}::{type} AS c{n}" for n, (type, value) in enumerate(KEPT.items()))
    pg(f"CREATE TABLE src AS SELECT 1 AS k, {values}")
    project.feed(inbox="postgres://pg", query="src", **settings)
    assert project.run(target="pg").ok
    pg("INSERT INTO src VALUES (2)")
    assert project.run(target="pg").published[0].rows_sent == 1
    query = (
        "SELECT " + ", ".join(f"c{n}::text, pg_typeof(c{n})::text" for n in range(len(KEPT))) + " FROM {} ORDER BY k"
    )
    assert pg(query.format("t")) == pg(query.format("src"))
    assert eltkit.verify(project.root, target="pg").verified[0].status == "equal"


def test_an_array_that_is_no_list_is_never_flattened(project, pg):
    pg("CREATE TABLE t AS SELECT 1 AS k, '{{1},{2}}'::int[] AS grid, '[0:0]={1}'::int[] AS low, '{1}'::int[] AS a")
    project.feed(inbox="postgres://pg", cursor="k", publish="N")
    project.run()
    pg("INSERT INTO t VALUES (2, '{3}', '{4}', '{{5}}')")
    assert "the column a holds '{{5}}'" in project.run().errors[0]
    pg("UPDATE t SET a = '{5}' WHERE k = 2")
    project.run()
    assert project.rows("SELECT grid, low, a FROM t") == [("{{1},{2}}", "[0:0]={1}", [1]), ("{3}", "{4}", [5])]


def test_a_controlfile_takes_such_values_as_text(project, pg):
    pg("CREATE TABLE t AS SELECT 1 AS k, '{1,2}'::int[] AS a, '[ 1]'::json AS j")
    project.feed("k N integer\na N text\nj N text\n", inbox="postgres://pg", cursor="k", publish="N")
    project.run()
    pg("INSERT INTO t SELECT 2, a, j FROM t")
    project.run()
    assert project.rows("SELECT a, j FROM t") == [("{1,2}", "[ 1]")] * 2


def test_a_sqlite_file_may_be_named_from_the_root(project, lite):
    lite("CREATE TABLE t AS SELECT 1 AS k")
    project.feed(inbox=f"sqlite:///{project.root}/shop.db")
    assert project.run().files[0].rows == 1


@pytest.mark.parametrize("type", ["timestamp", "timestamptz"])
def test_a_row_that_is_committed_after_a_later_one_is_still_pulled(project, pg, type):
    def pulled():
        report = project.run()
        assert report.ok, report.errors
        return sum(file.rows for file in report.files)

    pg(f"CREATE TABLE t (k int, changed {type}); INSERT INTO t VALUES (0, now() - interval '1 day')")
    project.feed(inbox="postgres://pg", cursor="changed", mode="upsert", unique_key="k")
    with pg.connect(autocommit=False) as slow:
        slow.execute("INSERT INTO t VALUES (1, now())")
        pg("INSERT INTO t VALUES (2, now())")
        assert pulled() == 2
    assert (pulled(), pulled()) == (1, 0)
    pg("DELETE FROM t WHERE k = 2; INSERT INTO t VALUES (3, NULL)")
    assert pulled() == 1
    pg("INSERT INTO t VALUES (4, now() + interval '1 hour')")
    assert (pulled(), pulled()) == (1, 0)
    assert project.column("SELECT k FROM t ORDER BY k") == [0, 1, 2, 3, 4]


def many(start, stop):
    return f"WITH RECURSIVE s(n) AS (SELECT {start} UNION ALL SELECT n + 1 FROM s WHERE n < {stop})"


@pytest.mark.parametrize("settings", [{}, {"mode": "upsert", "unique_key": "k"}])
@pytest.mark.parametrize("type", ["integer", "timestamp"])
def test_a_stray_high_value_does_not_stop_a_cursor(project, source, settings, type):
    url, sql = source
    sql(f"CREATE TABLE t (k integer, at {type})")
    project.feed(inbox=url, cursor="at", **settings)
    values = (
        [900_000, 1, 2, 3] if type == "integer" else [f"'{year}-01-01 00:00:00'" for year in (2972, 2001, 2002, 2003)]
    )
    sql(f"INSERT INTO t VALUES (0, {values[0]})")
    for number, value in enumerate(values[1:]):
        sql(f"{many(1, 1500)} INSERT INTO t SELECT {number * 1500} + n, {value} FROM s")
        assert project.run().ok
    assert project.rows("SELECT count(*), count(DISTINCT k) FROM t") == [(4501, 4501)]


@pytest.mark.parametrize("earlier_pull", [False, True])
def test_a_row_is_pulled_however_late_it_is_committed(project, pg, earlier_pull):
    pg("CREATE TABLE t (k serial, v text); INSERT INTO t (v) SELECT 'old' FROM generate_series(1, 3000)")
    project.feed(inbox="postgres://pg", cursor="k", publish="N")
    if earlier_pull:
        project.run()
    with pg.connect(autocommit=False) as slow:
        slow.execute("INSERT INTO t (v) VALUES ('slow')")
        for _ in range(2):
            pg("INSERT INTO t (v) SELECT 'fast' FROM generate_series(1, 3000)")
            project.run()
    assert project.run().files[0].rows == 1
    assert project.run().files == []
    assert project.rows("SELECT count(*), count(DISTINCT k) FROM t") == [(9001, 9001)]
    assert project.column('SELECT count(*) FROM _eltkit."edge:main.t.t"') == [1001]


def test_an_older_row_that_changes_is_not_appended_again(project, source):
    url, sql = source
    sql("CREATE TABLE t (k integer, v text)")
    sql("INSERT INTO t VALUES (1, 'a'), (3, 'c')")
    project.feed(inbox=url, cursor="k")
    project.run()
    sql("UPDATE t SET v = 'z' WHERE k = 1")
    sql("INSERT INTO t VALUES (2, 'b')")
    project.run()
    assert project.column("SELECT v FROM t ORDER BY k") == ["a", "b", "c"]


def test_row_security_does_not_shrink_an_extract(project, pg):
    role = f"reader_{pg.name}"
    pg(f"CREATE ROLE {role} LOGIN; CREATE TABLE t AS SELECT generate_series(1, 4) AS k; GRANT SELECT ON t TO {role}")
    pg("ALTER TABLE t ENABLE ROW LEVEL SECURITY; CREATE POLICY few ON t USING (k < 3)")
    project.feed(inbox="postgres://pg", publish="N")
    project.output("pg", pg.output(user=role))
    assert "row_security: true" in project.run().errors[0]
    project.output("pg", pg.output(user=role, row_security=True))
    assert project.run().files[0].rows == 2


def test_no_row_comes_twice_when_a_column_of_numbers_becomes_text(project, lite):
    lite("CREATE TABLE t (k integer, v numeric)")
    project.feed(inbox="sqlite:///shop.db", cursor="k")
    for values in ("(1, 10), (1, 12.5)", "(2, '')"):
        lite(f"INSERT INTO t VALUES {values}")
        assert project.run().ok
    assert project.column("SELECT k FROM t ORDER BY k") == [1, 1, 2]


def test_after_a_recovery_a_row_may_go_back_to_an_earlier_state(project, lite):
    lite("CREATE TABLE t AS SELECT 1 AS k, 1 AS stamp, '' AS v")
    project.feed(inbox="sqlite:///shop.db", cursor="stamp", mode="upsert", unique_key="k")
    for value in ("open", "held"):
        lite(f"UPDATE t SET v = '{value}'")
        project.run()
    (project.root / "warehouse.duckdb").unlink()
    lite("UPDATE t SET v = 'open'")
    assert (project.run().ok, project.column("SELECT v FROM t")) == (True, ["open"])


def test_a_recovery_does_not_pull_the_rows_of_a_failed_extract_again(project, lite):
    lite("CREATE TABLE t (k integer)")
    project.feed("k N integer;in(1,3)", inbox="sqlite:///shop.db", cursor="k")
    for k in (1, 2, 3, 4):
        lite(f"INSERT INTO t VALUES ({k})")
        project.run()
    (project.root / "warehouse.duckdb").unlink()
    project.write("controlfiles/t.ctl", "k N integer")
    lite("INSERT INTO t VALUES (5)")
    assert statuses(project.run()) == {"t_5.parquet": "loaded"}
    assert eltkit.retry(project_dir=project.root).ok
    assert project.column("SELECT k FROM t ORDER BY k") == [1, 2, 3, 4, 5]
