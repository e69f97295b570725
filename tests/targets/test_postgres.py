"""Publishing to Postgres: exact values, a DBA's tables, adoption, groups and `verify`."""

import re

import pytest

import eltkit
from tests.support.postgres import free_port


def published(report):
    return {(table.target, table.table): table.status for table in report.published}


def verify(project, **options):
    (result,) = eltkit.verify(project.root, target="pg", **options).verified
    return result


EXACT = {
    "170141183460469231731687303715884105727::hugeint": "170141183460469231731687303715884105727",
    "340282366920938463463374607431768211455::uhugeint": "340282366920938463463374607431768211455",
    "'123456789012345678901234567890123456789012'::bignum": "123456789012345678901234567890123456789012",
    "18446744073709551615::ubigint": "18446744073709551615",
    "4294967295::uinteger": "4294967295",
    "(-128)::tinyint": "-128",
    "0.1::float": "0.1",
    "'nan'::double": "NaN",
    "0.1::double + 0.2::double": "0.30000000000000004",
    "-0.5::decimal(2,1)": "-0.5",
    "'infinity'::timestamp": "infinity",
    "'-infinity'::date": "-infinity",
    "'2026-01-02 03:04:05.123456'::timestamp_ns": "2026-01-02 03:04:05.123456",
    "'2026-01-02 03:04:05'::timestamp_s": "2026-01-02 03:04:05",
    "'03:04:05+05:30'::timetz": "03:04:05+05:30",
    "'23:59:59.5'::time": "23:59:59.5",
    "interval 3000000 hour": "3000000:00:00",
    "interval 14 month - interval 2 day + interval 3 second": "1 year 2 mons -2 days +00:00:03",
    "'\\x00\\xFF'::blob": "\\x00ff",
    "'0101'::bit": "0101",
    "'b'::enum('a', 'b')": "b",
    "'{\"a\":  1}'::json": '{"a":  1}',
    "[1, null, 3]": "{1,NULL,3}",
    "['a,b', '']": '{"a,b",""}',
    "[[1], [2, 3]]": "[[1], [2, 3]]",
    "{'d': 12345678901234567.891}": '{"d": 12345678901234567.891}',
    "map {'k': date '2026-01-02'}": '{"k": "2026-01-02"}',
    "''": "",
    "null": None,
}


def test_every_type_arrives_exactly(project, pg):
    columns = ", ".join(f"{value} as c{at}" for at, value in enumerate(EXACT))
    project.model("m", f"select {columns}", materialized="table")
    assert project.run(target="pg").published[0].message is None
    (row,) = pg(f"SELECT {', '.join(f'c{at}::text' for at in range(len(EXACT)))} FROM m")
    assert dict(zip(EXACT, row, strict=True)) == EXACT
    assert verify(project).status == "equal"


@pytest.mark.parametrize(
    "column",
    [
        "'2026-01-02 03:04:05.123456789'::timestamp_ns as c",
        "'a' || chr(0) as c",
        f"1 as {'c' * 64}",
        f"1 as {'é' * 32}",
    ],
)
def test_what_postgres_cannot_hold_is_refused(project, pg, column):
    project.model("m", f"select {column}", materialized="table")
    assert published(project.run(target="pg")) == {("pg", "m"): "failed"}
    assert pg("SELECT to_regclass('m')") == [(None,)]


@pytest.mark.parametrize(
    ("rule", "type", "fits", "arrives", "misfit"),
    [
        ("float", "integer", "5", "5", "2.5"),
        ("float", "numeric(5,2)", "0.1", "0.10", "1.239"),
        ("float", "numeric", "0.30000000000000004", "0.30000000000000004", None),
        ("float", "real", "0.1", "0.1", "16777217"),
        ("integer", "smallint", "5", "5", "40000"),
        ("integer", "double precision", "5", "5", str(2**53 + 1)),
        ("integer", "money", "150", "$150.00", None),
        ("integer", "timestamp", None, None, "5"),
        ("decimal(9,3)", "numeric(9,2)", "1.230", "1.23", "1.235"),
        ("text", "varchar(2)", "éé", "éé", "abc"),
        ("text", "integer", "1234", "1234", "1.5"),
        ("text", "date", "2026-01-02", "2026-01-02", "01/02/2026"),
        ("text", "timestamp", "2026-01-02 10:00", "2026-01-02 10:00:00", "2026-01-02 10:00:00+05"),
        ("text", "jsonb", "[1]", "[1]", "[1"),
        ("text", "uuid", "0" * 32, "00000000-0000-0000-0000-000000000000", "0123456789abcdef"),
        ("boolean", "text", "Y", "true", None),
        ("date", "timestamp", "2026-01-02", "2026-01-02 00:00:00", None),
        ("timestamp", "date", "2026-01-02", "2026-01-02", "2026-01-02 10:00"),
        ("timestamp", "timestamp(0)", "2026-01-02 10:00", "2026-01-02 10:00:00", "2026-01-02 10:00:00.6"),
    ],
)
def test_a_dbas_column_takes_a_value_exactly_or_refuses_it(project, pg, rule, type, fits, arrives, misfit):
    pg(f"CREATE TABLE t (V {type})")
    project.feed(f"V N {rule}\n")
    if fits:
        project.load("t_1.csv", f"v\n{fits}\n", target="pg")
        assert verify(project).status == "equal"
    if misfit:
        project.drop("t_2.csv", f"v\n{misfit}\n")
        assert "eltkit unload t_2.csv" in project.run(target="pg").published[0].message
    assert pg("SELECT v::text FROM t") == ([(arrives,)] if fits else [])


@pytest.mark.parametrize("column", ["v varchar(3)", "v text CHECK (v <> 'wrong')", "v text UNIQUE"])
def test_a_refusal_names_the_file_and_both_ways_out_work(project, pg, column):
    pg(f"CREATE TABLE t (k text, {column})")
    project.feed()
    for number in range(7):
        project.drop(f"t_{number}.csv", f"k,v\n{number},{number}\n" + "a,wrong\nb,wrong\n" * (number in (2, 5)))
    assert "eltkit unload t_2.csv" in project.run(target="pg").published[0].message
    message = eltkit.unload("t_2.csv", project.root, target="pg").published[0].message
    assert "t_5.csv" in message
    assert pg("TABLE t") == []
    pg(re.search("ALTER TABLE.*;", message)[0])
    assert project.run(target="pg").published[0].rows_sent == 8


def test_a_refused_table_holds_back_only_the_tables_linked_to_it(project, pg):
    project.write("rules.csv", "name\na\nb\n")
    project.model("between", "from {{ ref('a') }}")
    project.model("m", "select k from {{ ref('between') }}", materialized="table")
    pg("CREATE TABLE m (k integer)")
    project.drop("a.csv", "k\nx\n")
    project.drop("b.csv", "k\nx\n")
    report = project.run(target="pg")
    assert published(report) == {("pg", "a"): "failed", ("pg", "m"): "failed", ("pg", "b"): "published"}
    assert pg("SELECT to_regclass('a'), (SELECT k FROM b)") == [(None, "x")]
    assert "between" in " ".join(report.notes)


def test_one_outage_does_not_hold_the_other_targets_or_show_a_password(project, pg):
    project.output("down", pg.output(port=free_port(), password="s3cret-word", retries=1))
    project.feed(targets="down;pg")
    project.drop("t_1.csv", "k\n1\n")
    report = project.run()
    assert published(report) == {("pg", "t"): "published", ("down", "t"): "failed"}
    assert "s3cret" not in str(report.to_dict())


def test_an_upsert_keeps_the_tables_own_columns_and_touches_only_what_changed(project, pg):
    project.feed(mode="upsert", unique_key="k")
    project.load("t_1.csv", "k,v\n1,a\n2,b\n", target="pg")
    assert "UNIQUE" in pg("SELECT indexdef FROM pg_indexes WHERE tablename = 't'")[0][0]
    pg("ALTER TABLE t ADD note text; UPDATE t SET note = 'mine'; INSERT INTO t VALUES ('3', 'typed in', NULL, 'mine')")
    untouched = pg("SELECT xmin::text FROM t WHERE k = '1'")
    project.load("t_2.csv", "k,v\n3,c\n", target="pg")
    project.load("t_3.csv", "k,v\n1,a\n2,x\n", target="pg")
    assert pg("SELECT k, v, note FROM t ORDER BY k") == [("1", "a", "mine"), ("2", "x", "mine"), ("3", "c", "mine")]
    assert pg("SELECT xmin::text FROM t WHERE k = '1'") == untouched


def test_a_reader_with_an_older_snapshot_still_sees_the_old_rows(project, pg):
    project.feed(mode="replace")
    project.load("t_1.csv", "k\nold\n", target="pg")
    with pg.connect() as reader:
        reader.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
        project.load("t_2.csv", "k\nnew\n", target="pg")
        assert reader.execute("SELECT k FROM t").fetchall() == [("old",)]
    assert pg("SELECT k FROM t") == [("new",)]


def test_adopted_rows_stay_and_are_counted_apart_until_a_replace(project, pg):
    pg("CREATE TABLE t (k text, v text); INSERT INTO t VALUES ('1', 'old'), ('7', 'theirs')")
    project.feed(mode="upsert", unique_key="k", hard_deletes="invalidate")
    project.load("t_1.csv", "k,v\n1,a\n2,b\n", target="pg", adopt=True)
    project.load("t_2.csv", "k,v\n2,b\n", target="pg")
    result = verify(project, repair=True)
    assert (result.status, result.foreign) == ("equal", 1)
    assert sorted(pg("SELECT k FROM t")) == [("2",), ("7",)]
    project.feed(mode="replace", unique_key="k")
    project.load("t_3.csv", "k,v\n2,b\n", target="pg")
    assert pg("SELECT k FROM t") == [("2",)]


def test_adopting_never_overwrites_another_keys_history(project, pg):
    pg("CREATE TABLE t AS SELECT 'theirs' AS k, 1::bigint AS scd_id")
    project.feed(mode="scd2", unique_key="k")
    project.drop("t_1.csv", "k\nours\n")
    assert "another key's history" in project.run(target="pg", adopt=True).published[0].message
    assert pg("SELECT k FROM t") == [("theirs",)]


def test_the_error_for_a_missing_key_suggests_the_targets(project, pg):
    pg("CREATE TABLE t (shop text, day date, v text, PRIMARY KEY (shop, day))")
    project.feed(mode="upsert")
    with pytest.raises(eltkit.ProjectError, match="shop;day"):
        project.run(target="pg")


def test_grants_follow_the_model_and_leave_the_dbas_alone(project, pg):
    readers = "SELECT grantee FROM information_schema.table_privileges WHERE table_name = 'm' AND grantee <> 'postgres'"
    project.model("m", "select 1 as k", materialized="table", grants={"select": ["pg_monitor"]})
    project.run(target="pg")
    pg("GRANT SELECT ON m TO pg_signal_backend")
    assert sorted(pg(readers)) == [("pg_monitor",), ("pg_signal_backend",)]
    project.model("m", "select 1 as k", materialized="table", grants={"select": ["public"]})
    assert project.run(target="pg").published[0].rows_sent == 0
    assert sorted(pg(readers)) == [("PUBLIC",), ("pg_signal_backend",)]


@pytest.mark.parametrize(
    ("settings", "found"),
    [({}, (2, 3, 0)), ({"mode": "upsert", "unique_key": "k"}, (1, 2, 1))],
    ids=["append", "keyed"],
)
def test_verify_shows_what_differs_and_repair_mends_just_that(project, pg, settings, found):
    pg("CREATE TABLE t (k text, a text, b text, note text DEFAULT 'new')")
    project.feed(**settings)
    project.load("t_1.csv", "k,a,b\n1,x,y\n2,x,\n3,x,y\n", target="pg")
    pg("UPDATE t SET note = 'mine'; UPDATE t SET a = NULL, b = 'x' WHERE k = '2'; DELETE FROM t WHERE k = '3'")
    pg("INSERT INTO t SELECT * FROM t WHERE k = '1'; INSERT INTO t (k) VALUES ('9')")
    result = verify(project)
    assert (result.status, result.target_rows, (result.missing, result.extra, result.changed)) == (
        "different",
        4,
        found,
    )
    assert any(example.startswith("missing: k=3") for example in result.examples)
    assert verify(project, repair=True).status == "repaired"
    assert pg("SELECT k, a, b, file_id FROM t ORDER BY k") == project.rows("FROM t ORDER BY k")
    assert pg("SELECT note FROM t WHERE k = '1'") == [("mine",)]


def test_awkward_names_stay_names(project, pg):
    project.feed("a\"b Y text\nOrder N text\nx'; N text\n", table='x"; drop', schema="My Schema")
    project.load("t.csv", '"a""b",order,"x\';"\n1,2,3\n', target="pg")
    assert pg('SELECT "a""b", "Order", "x\';" FROM "My Schema"."x""; drop"') == [("1", "2", "3")]


def test_a_model_whose_column_changes_type_is_followed(project, pg):
    for value in ("1", "'x'", "date '2026-01-02'"):
        project.model("m", f"select {value} as v", materialized="table")
        assert project.run(target="pg").ok
        assert pg("TABLE m") == project.rows("FROM m")


def test_a_float_that_becomes_text_is_spelt_as_in_the_engine(project, pg):
    for row in ("2.0::double as id, 'a' as v", "'x' as id, 'b' as v", "'2.0' as id, 'c' as v"):
        project.model("m", f"select {row}", materialized="incremental", unique_key="id")
        assert project.run(target="pg").ok
    assert pg("SELECT id, v FROM m ORDER BY id") == [("2.0", "c"), ("x", "b")]
