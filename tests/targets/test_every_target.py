"""The behaviour that every target shares."""

import os
import signal
import subprocess
import sys
from datetime import UTC, date, datetime
from decimal import Decimal

import pytest

import eltkit
from tests.build.support import follow_at_any_size
from tests.support.workspace import REPOSITORY

FIELDS = "id N integer\nv Y text\n"
FIRST, SECOND = "id,v\n1,a\n2,b\n3,\n", "id,v\n2,B\n3,\n4,d\n"


def publish(project, **options):
    report = project.run(target="out", **options)
    assert report.ok, [*report.errors, *(result.message for result in [*report.models, *report.published])]
    return {table.table: table for table in report.published}


def send(project, name, content, **options):
    project.drop(name, content)
    return publish(project, **options)["t"]


def refusal(project, **options):
    report = project.run(target="out", **options)
    assert not report.ok
    return " ".join(table.message for table in report.published if table.message)


def verified(project, **options):
    (result,) = eltkit.verify(project.root, target="out", **options).verified
    assert result.status != "failed", result.message
    return result


def assert_equal(project, place, *columns, table="t"):
    texts = ", ".join(f'"{name}"::VARCHAR' for name in columns)
    assert place.texts(table, *columns) == sorted(project.rows(f'SELECT {texts} FROM "{table}"'), key=repr)


MODES = {
    "append": ({}, 6),
    "replace": ({"mode": "replace"}, 3),
    "keyed replace": ({"mode": "replace", "unique_key": "id"}, 3),
    "upsert": ({"mode": "upsert", "unique_key": "id"}, 4),
    "upsert with deletions": ({"mode": "upsert", "unique_key": "id", "hard_deletes": "Y"}, 3),
    "file of changes": ({"mode": "upsert", "unique_key": "id", "deleted_when": "v = 'B'"}, 3),
    "insert_new": ({"mode": "insert_new", "unique_key": "id"}, 4),
    "scd2": ({"mode": "scd2", "unique_key": "id", "hard_deletes": "Y"}, 5),
}


@pytest.mark.slow
@pytest.mark.parametrize("mode", MODES)
def test_each_mode_leaves_the_target_equal_to_the_engine(project, place, mode):
    settings, count = MODES[mode]
    project.feed(FIELDS, **settings)
    assert send(project, "t_1.csv", FIRST).rows_sent == 3
    send(project, "t_2.csv", SECOND)
    assert len(place.rows("t")) == count
    assert_equal(project, place, "id", "v", "file_id", *["scd_id"] * (mode == "scd2"))
    assert publish(project)["t"].status == "unchanged"
    assert verified(project).status == "equal"


@pytest.mark.slow
def test_an_unloaded_files_rows_go_even_when_none_are_left(project, every_place):
    project.feed(FIELDS)
    project.drop("t_1.csv", FIRST)
    send(project, "t_2.csv", SECOND)
    assert eltkit.unload(["t_1.csv"], project.root, target="out").ok
    assert every_place.texts("t", "id") == [("2",), ("3",), ("4",)]
    assert eltkit.unload(["t_2.csv"], project.root, target="out").ok
    assert every_place.rows("t") == []


def test_a_new_column_is_added_and_longer_text_finds_room(project, place):
    project.feed(mode="upsert", unique_key="id")
    send(project, "t_1.csv", FIRST)
    send(project, "t_2.csv", f"id,v,w\n2,{'é' * 700},new\n")
    assert place.texts("t", "id", "v", "w") == [("1", "a", None), ("2", "é" * 700, "new"), ("3", None, None)]


def test_a_widened_type_is_followed(project, place):
    project.feed("id N integer\nv Y decimal(4,1)\n")
    send(project, "t_1.csv", "id,v\n1,1.5\n")
    project.feed("id N integer\nv Y decimal(12,3)\n")
    send(project, "t_2.csv", "id,v\n2,123456.789\n")
    assert sorted(Decimal(v) for (v,) in place.texts("t", "v")) == [Decimal("1.5"), Decimal("123456.789")]


@pytest.mark.slow
def test_a_target_that_missed_runs_catches_up(project, place):
    project.feed(FIELDS, mode="upsert", unique_key="id", hard_deletes="Y")
    send(project, "t_1.csv", FIRST)
    project.load("t_2.csv", SECOND)
    project.load("t_3.csv", "id,v\n1,back\n4,d\n5,e\n")
    publish(project)
    assert place.texts("t", "id", "v") == [("1", "back"), ("4", "d"), ("5", "e")]


TEXTS = [
    "it's",
    'say "hi"',
    "back\\slash\\",
    "\\N",
    "a,b;c|d\te",
    "two\nlines\r\n",
    " pad ",
    "pad",
    "é漢😀",
    "100%s :x ?",
]
TEXTS += ["NULL", "no", "007", "<r>&amp;</r>", "'); DROP TABLE m; --", "\u2028\x85"]


@pytest.mark.slow
def test_awkward_text_and_names_arrive_as_they_are(project, every_place):
    rows = ", ".join(f"({n}, decode(unhex('{text.encode().hex()}')))" for n, text in enumerate(TEXTS))
    query = f'select n as "select", v as "Mixed Case", v as level, n as _n from (values {rows}) v(n, v)'
    project.model("m", query, materialized="table", alias="order", unique_key=["Mixed Case"])
    publish(project)
    expected = sorted(((str(n), text, text, str(n)) for n, text in enumerate(TEXTS)), key=repr)
    assert every_place.texts("order", "select", "mixed case", "level", "_n") == expected
    assert verified(project).status == "equal"


VALUES = {
    "big": ("9223372036854775807", 2**63 - 1),
    "huge": ("12345678901234567890123456789::hugeint", 12345678901234567890123456789),
    "fine": ("1234567890123456789012345678.0123456789", Decimal("1234567890123456789012345678.0123456789")),
    "double": ("0.1::double + 0.2::double", 0.1 + 0.2),
    "endless": ("'-inf'::double", float("-inf")),
    "yes": ("true", True),
    "moment": ("timestamp '9999-12-31 23:59:59.999999'", datetime.max),
    "bytes": ("'\\x00\\xFF'::blob", b"\x00\xff"),
    "nothing": ("null::integer", None),
}


def test_typed_values_arrive_exactly(project, place):
    # MySQL has no infinity, and refuses it.
    values = {name: pair for name, pair in VALUES.items() if name != "endless" or "mysql" not in place.kind}
    more = "date '1900-02-28' as day, timestamptz '2026-01-02 03:04:05+13' as zoned, time '01:02:03.5' as clock"
    more += ", [{'a': 1}] as nested, '00000000-0000-0000-0000-000000000001'::uuid as uuid, 0.1::float as single"
    project.model(
        "m", f"select {', '.join(f'{sql} as {n}' for n, (sql, _) in values.items())}, {more}", materialized="table"
    )
    publish(project)
    assert verified(project).status == "equal"
    if place.kind not in ("jsonl", "sqlite", "alchemy-sqlite"):
        (row,) = place.rows("m")
        assert {name: row[name] for name in values} == {name: value for name, (_, value) in values.items()}
        assert row["day"] in (date(1900, 2, 28), datetime(1900, 2, 28))
        assert row["zoned"].replace(tzinfo=row["zoned"].tzinfo or UTC) == datetime(2026, 1, 1, 14, 4, 5, tzinfo=UTC)


@pytest.mark.slow
def test_an_engine_that_is_made_from_the_archive_goes_on_with_no_adopting(project, place):
    project.feed(FIELDS)
    project.drop("t_1.csv", FIRST)
    send(project, "t_2.csv", SECOND)
    assert eltkit.unload("t_1.csv", project.root).ok
    (project.root / "warehouse.duckdb").unlink()
    publish(project)
    assert_equal(project, place, "id", "v", "file_id")
    assert len(place.rows("t")) < 6


@pytest.mark.slow
def test_another_engine_file_is_refused_until_it_has_the_same_files_and_adopts(project, place):
    project.feed(FIELDS)
    project.drop("t_1.csv", FIRST)
    send(project, "t_2.csv", SECOND)
    (project.root / "warehouse.duckdb").unlink()
    (project.root / "data/archive/.ledger/warehouse.jsonl").unlink()
    project.load("t_2.csv", SECOND)
    project.drop("t_1.csv", FIRST)
    assert "another engine file" in refusal(project)
    assert len(place.rows("t")) == 6
    publish(project, adopt=True)
    assert_equal(project, place, "id", "v", "file_id")


# Dies at its nth call that changes a target, of whatever kind.
CRASH = """
import os, sys, eltkit
from eltkit.targets.filed.stores import Bucket, Folder
from eltkit.targets.relational.connection import Connection
from eltkit.targets.relational.cursors import Cursors
left = int(sys.argv[2])
def fatal(owner, name):
    def call(*arguments, original=getattr(owner, name), **options):
        global left
        result = original(*arguments, **options)
        if (left := left - 1) == 0:
            os.kill(os.getpid(), 9)
        return result
    setattr(owner, name, call)
for owner, name in ((Bucket, "put"), (Bucket, "rewrite"), (Folder, "put"), (Cursors, "claim"), (Cursors, "move")):
    fatal(owner, name)
from eltkit.targets.relational.target import SqlTarget
fatal(SqlTarget, "publish")
sys.exit(not eltkit.run(sys.argv[1], target="out").ok)
"""


@pytest.mark.slow
def test_runs_that_are_killed_at_each_step_end_as_an_undisturbed_one(project, place):
    project.feed(FIELDS, mode="upsert", unique_key="id", hard_deletes="Y", partition_by="v")
    send(project, "t_1.csv", FIRST)
    for step in range(1, 9):
        before = place.texts("t", "id", "v")
        project.drop(f"t_{step + 1}.csv", f"id,v\n2,v{step}\n3,\n{step + 3},d\n")
        command = [sys.executable, "-c", CRASH, project.root, str(step)]
        if (status := subprocess.run(command, cwd=REPOSITORY, env=os.environ).returncode) == 0:
            break
        assert status == -signal.SIGKILL
        after = sorted([("2", f"v{step}"), ("3", None), (str(step + 3), "d")], key=repr)
        if not place.kind.startswith("lake"):
            assert place.texts("t", "id", "v") in (before, after)
        publish(project)
        assert place.texts("t", "id", "v") == after
    assert step > 3
    assert verified(project).status == "equal"


@pytest.mark.parametrize("settings", [{}, {"mode": "upsert", "unique_key": "id"}], ids=["append", "upsert"])
def test_repair_mends_a_table_and_keeps_its_own_column(project, database, settings):
    project.feed(FIELDS, **settings)
    send(project, "t_1.csv", FIRST)
    send(project, "t_2.csv", "id,v\n4,d\n")
    t, id, v, note = map(database.name, ("t", "id", "v", "note"))
    database.sql(
        f"ALTER TABLE {t} ADD {note} INTEGER"
        if "oracle" not in database.kind
        else f"ALTER TABLE {t} ADD ({note} NUMBER(1))"
    )
    database.sql(f"UPDATE {t} SET {note} = 7")
    database.sql(f"UPDATE {t} SET {v} = 'bent' WHERE {id} = 1")
    database.sql(f"DELETE FROM {t} WHERE {id} = 2")
    database.sql(f"INSERT INTO {t} ({id}) VALUES (9)")
    result = verified(project)
    assert (result.changed, result.missing, result.extra) == ((1, 1, 1) if settings else (0, 2, 2))
    assert verified(project, repair=True).status == "repaired"
    assert_equal(project, database, "id", "v")
    assert ("4", "7") in database.texts("t", "id", "note")


def dbas_table(database, *rows):
    text, whole = ("VARCHAR2(3 CHAR)", "NUMBER(19)") if "oracle" in database.kind else ("VARCHAR(3)", "BIGINT")
    t, id, v, file_id = map(database.name, ("t", "id", "v", "file_id"))
    database.sql(f"CREATE TABLE {t} ({id} {whole}, {v} {text}, {file_id} {whole})")
    for row in rows:
        database.sql(f"INSERT INTO {t} VALUES {row}")


def test_adopted_rows_stay_until_a_key_matches(project, database):
    dbas_table(database, "(1, 'old', NULL)", "(9, 'old', NULL)")
    project.feed(FIELDS, mode="upsert", unique_key="id")
    project.drop("t_1.csv", FIRST)
    assert "--adopt" in refusal(project)
    publish(project, adopt=True)
    assert database.texts("t", "id", "v") == [("1", "a"), ("2", "b"), ("3", None), ("9", "old")]
    assert (verified(project).status, verified(project).foreign) == ("equal", 1)


def test_an_unload_spares_adopted_rows_with_the_same_file_id(project, database):
    dbas_table(database, "(9, 'old', 1)")
    project.feed(FIELDS)
    project.load("t_1.csv", FIRST)
    publish(project, adopt=True)
    assert eltkit.unload(["t_1.csv"], project.root, target="out").ok
    assert database.texts("t", "id", "v") == [("9", "old")]


def test_a_table_that_lost_its_cursor_or_a_column_is_mended_without_doubling_a_row(project, database):
    project.feed(FIELDS)
    send(project, "t_1.csv", FIRST)
    database.sql(f"ALTER TABLE {database.name('t')} DROP COLUMN {database.name('v')}")
    send(project, "t_2.csv", SECOND)
    assert_equal(project, database, "id", "v")
    database.sql(f"DROP TABLE {database.name('eltkit_cursors' if 'oracle' in database.kind else '_eltkit_cursors')}")
    publish(project, adopt=True)
    assert_equal(project, database, "id", "v")


def test_keys_that_a_dbas_column_would_make_one_are_refused(project, database):
    dbas_table(database)
    project.feed(mode="upsert", unique_key="id")
    send(project, "t_1.csv", "id,v\n7,a\n")
    project.drop("t_2.csv", "id,v\n007,b\n")
    assert "one key of '007' and '7'" in refusal(project)
    assert database.texts("t", "id", "v") == [("7", "a")]


def test_a_dbas_limit_refuses_the_file_and_the_offered_sql_clears_it(project, database):
    dbas_table(database)
    project.feed(FIELDS)
    project.drop("t_1.csv", "id,v\n1,longer\n")
    message = refusal(project)
    assert "t_1.csv" in message
    assert database.rows("t") == []
    for statement in message.partition("run in the target: ")[2].split(";")[:-1]:
        database.sql(statement)
    publish(project)
    assert database.texts("t", "v") == [("longer",)]


def test_a_failing_hook_takes_the_rows_and_the_cursor_back(project, database):
    project.feed(FIELDS, mode="upsert", unique_key="id")
    send(project, "t_1.csv", FIRST)
    project.write("hooks/out/t.post.sql", "DELETE FROM no_such_table")
    project.drop("t_2.csv", SECOND)
    assert "no_such_table" in refusal(project).lower()
    assert database.texts("t", "id", "v") == [("1", "a"), ("2", "b"), ("3", None)]
    (project.root / "hooks/out/t.post.sql").unlink()
    assert publish(project)["t"].rows_sent == 2


def test_among_many_tables_each_gets_just_what_it_lacks(project, database, monkeypatch):
    monkeypatch.setattr("eltkit.targets.relational.target._SURVEYED_TOGETHER", 3)
    for name in "tmns":
        project.model(name, "select 1 as id", materialized="table")
    publish(project)
    project.model("m", "select 2 as id", materialized="table")
    database.sql(f"DELETE FROM {database.name('n')}")
    database.sql(f"DROP TABLE {database.name('t')}")
    assert {name: table.rows_sent for name, table in publish(project).items()} == {"t": 1, "m": 1, "n": 1, "s": 0}
    assert {table.status for table in publish(project).values()} == {"unchanged"}
    assert [database.texts(name, "id") for name in "tmns"] == [[("1",)], [("2",)], [("1",)], [("1",)]]


def corrected_model(project, monkeypatch, columns):
    """A table model with no key, over a feed whose second file corrects two rows and adds one."""
    follow_at_any_size(monkeypatch)
    project.feed("id N integer\nday Y date\nshop Y integer\nv Y text\n", mode="upsert", unique_key="id")
    project.model("m", f"select {columns} from {{{{ ref('t') }}}}", materialized="table")
    rows = ["1,2026-01-01,1,a", "2,2026-01-01,1,a", "3,2026-01-01,1,A", "4,,2,b", "5,2026-01-02,3,c", "6,2026-01-02,,d"]
    for number, lines in enumerate([rows, ["1,2026-01-01,1,e", "4,,2,f", "7,2026-01-03,,g"]]):
        project.drop(f"t_{number}.csv", "id,day,shop,v\n" + "\n".join(lines))
        sent = publish(project)["m"]
    assert all(table.status == "equal" for table in eltkit.verify(project.root, target="out").verified)
    return sent.rows_deleted, sent.rows_sent


def test_a_model_with_no_key_sends_just_the_rows_that_share_values_with_lost_ones(project, database, monkeypatch):
    assert corrected_model(project, monkeypatch, "id, day, v") == (2, 3)
    assert_equal(project, database, "id", "v", table="m")


def test_copies_of_a_lost_row_come_back_and_text_names_no_row(project, database, monkeypatch):
    assert corrected_model(project, monkeypatch, "id // 4 as part, v, day") == (6, 7)
    project.drop("t_2.csv", "id,day,shop,v\n2,2026-01-01,1,h\n")
    sent = publish(project)["m"]
    assert (sent.rows_deleted, sent.rows_sent) == (3, 3)
    assert_equal(project, database, "part", "v", table="m")


def test_a_model_with_only_text_is_replaced_when_it_loses_rows(project, database, monkeypatch):
    assert corrected_model(project, monkeypatch, "id::text as id, v") == (6, 7)


def test_groups_whose_keys_have_nulls_or_empty_text_are_replaced(project, database):
    project.feed("a Y integer\nb Y text\nv N integer\n")
    new = "{% if is_incremental() %} where file_id > (select max(file_id) from {{ this }}) {% endif %}"
    query = f"select a, if(b = '-', '', b) as b, v, file_id from {{{{ ref('t') }}}} {new}"
    project.model("m", query, materialized="incremental", incremental_strategy="delete+insert", unique_key=["a", "b"])
    keys = ["1,x", "1,", "2,-", ",x", ",", "3,y", ",y"]
    for number, own in enumerate([keys, keys[:5]]):
        project.drop(f"t_{number}.csv", "a,b,v\n" + "".join(f"{key},{number}\n" for key in own))
        publish(project)
    assert_equal(project, database, "a", "v", table="m")


def test_columns_that_differ_only_in_case_are_refused(project, place):
    project.model("m", 'select 1 as "É", 2 as "é"', materialized="table")
    assert "Rename one" in refusal(project)


def test_a_widened_key_in_a_dbas_text_column_doubles_no_row(project, database):
    table, id, v = map(database.name, ("t", "id", "v"))
    database.sql(f"CREATE TABLE {table} ({id} VARCHAR(30), {v} VARCHAR(30))")
    project.feed(FIELDS, mode="upsert", unique_key="id")
    send(project, "t_1.csv", "id,v\n1,a\n2,b\n")
    project.feed("id N decimal(25,2)\nv Y text\n", mode="upsert", unique_key="id")
    send(project, "t_2.csv", "id,v\n2,B\n")
    assert database.texts("t", "id", "v") == [("1.00", "a"), ("2.00", "B")]
    assert send(project, "t_3.csv", "id,v\n3,c\n").rows_sent == 1


def test_a_respelt_column_never_costs_a_keyless_table_its_own_columns(project, database):
    table, id, v, note = map(database.name, ("t", "id", "v", "note"))
    database.sql(f"CREATE TABLE {table} ({id} VARCHAR(30), {v} VARCHAR(30), {note} VARCHAR(30))")
    project.feed(FIELDS)
    send(project, "t_1.csv", "id,v\n1,a\n")
    database.sql(f"UPDATE {table} SET {note} = 'mine'")
    project.feed("id N decimal(25,2)\nv Y text\n")
    assert "spelt differently" in refusal(project)
    assert database.texts("t", "id", "note") == [("1", "mine")]
