"""What is particular to the lake."""

import pytest

import eltkit
from eltkit.targets.filed.stores import Folder
from tests.support.places import BUCKET

FIELDS = "id N integer\nday Y text\nv Y text\n"


@pytest.fixture
def lake(project):
    project.output("lake", {"type": "lake", "path": "lake"})
    return project.root / "lake"


def files(lake):
    return {str(path.relative_to(lake)): path.stat().st_ino for path in lake.rglob("*.parquet")}


def read(project, lake, columns):
    return sorted(project.rows(f"select {columns} from read_parquet('{lake}/t/**/*.parquet', hive_types_autocast = 0)"))


def test_a_change_rewrites_only_its_partitions_even_when_a_row_moves(project, lake, monkeypatch):
    monkeypatch.setattr("eltkit.targets.lake.layout._ROWS_A_PASS", 2)
    project.feed(FIELDS, mode="upsert", unique_key="id", partition_by="day")
    project.load("t_1.csv", "id,day,v\n1,a,x\n2,b,x\n3,c,x\n4,c,x\n5,../é=/,x\n", target="lake")
    before = files(lake)
    project.load("t_2.csv", "id,day,v\n2,d,x\n3,d,y\n", target="lake")
    assert {key for key, inode in files(lake).items() if before.get(key) != inode} == {
        "t/day=c/part-0.parquet",
        "t/day=d/part-0.parquet",
    }
    assert not (lake / "t/day=b").exists()
    assert read(project, lake, "id, day") == [(1, "a"), (2, "d"), (3, "d"), (4, "c"), (5, "../é=/")]


def test_a_new_partition_by_lays_the_table_out_again(project, lake):
    project.feed(FIELDS, partition_by="day")
    project.load("t_1.csv", "id,day,v\n1,a,x\n", target="lake")
    project.feed(FIELDS, partition_by="v;id")
    assert project.run(target="lake").ok
    assert list(files(lake)) == ["t/v=x/id=1/part-0.parquet"]


def test_a_partition_that_readers_would_take_for_null_is_refused(project, lake):
    project.feed(FIELDS, partition_by="day")
    project.drop("t_1.csv", "id,day,v\n1,NULL,x\n")
    assert "t_1.csv" in project.run(target="lake").published[0].message
    assert files(lake) == {}


def test_a_feed_can_go_to_the_lake_alone(project, lake, pg):
    project.feed(FIELDS, mode="upsert", unique_key="id", targets="lake", targets_only="Y")
    project.load("t_1.csv", "id,day,v\n1,a,x\n", target="pg")
    project.load("t_2.csv", "id,day,v\n1,a,y\n", target="pg")
    assert read(project, lake, "v") == [("y",)]
    assert pg("select to_regclass('t')") == [(None,)]


def test_files_that_eltkit_did_not_write_are_never_lost(project, lake):
    (lake / "t").mkdir(parents=True)
    project.rows(f"copy (select 9 as id) to '{lake}/t/theirs.parquet'")
    project.feed(FIELDS, mode="upsert", unique_key="id")
    project.drop("t_1.csv", "id,day,v\n1,a,x\n")
    assert "--adopt" in project.run(target="lake").published[0].message
    assert project.run(target="lake", adopt=True).ok
    assert read(project, lake, "id, v") == [(1, "x"), (9, None)]


def older_lake(project, lake, **files):
    """Each partition's file has the name that eltkit would give its own."""
    for day, query in files.items():
        (lake / f"t/day={day}").mkdir(parents=True, exist_ok=True)
        project.rows(f"copy ({query}) to '{lake}/t/day={day}/part-0.parquet'")


def old_rows(*ids):
    return f"select 'old' as v, unnest({list(ids)})::smallint as id"


def test_a_partitioned_table_is_adopted_and_upserted(project, lake):
    older_lake(project, lake, **{"a": old_rows(1, 2), "b c": old_rows(3, 4), "d": old_rows(5)})
    project.feed(FIELDS, mode="upsert", unique_key="id", partition_by="day")
    project.load("t_1.csv", "id,day,v\n1,b c,x\n", target="lake", adopt=True)
    assert "t/day=b c/part2-0.parquet" in files(lake)
    # A file that holds none of a change's keys is not even read.
    untouched = (lake / "t/day=a/part-0.parquet").read_bytes()
    project.write("lake/t/day=a/part-0.parquet", "unreadable")
    project.load("t_2.csv", "id,day,v\n4,e,x\n5,d,x\n", target="lake")
    project.write("lake/t/day=a/part-0.parquet", untouched)
    expected = [(1, "b c", "x"), (2, "a", "old"), (3, "b c", "old"), (4, "e", "x"), (5, "d", "x")]
    assert read(project, lake, "id, day, v") == expected
    assert len(read(project, lake, "columns(*)::varchar")) == 5
    (result,) = eltkit.verify(project.root, target="lake").verified
    assert (result.status, result.foreign, result.message) == ("equal", 2, None)
    project.feed(FIELDS, mode="replace", partition_by="day")
    project.load("t_3.csv", "id,day,v\n7,a,x\n", target="lake")
    assert read(project, lake, "id") == [(7,)]


def test_adopted_files_follow_a_new_column_and_a_lost_index(project, lake):
    older_lake(project, lake, a=old_rows(1, 2, 3))
    project.feed(FIELDS, mode="upsert", unique_key="id", partition_by="day")
    project.load("t_1.csv", "id,day,v\n1,a,x\n", target="lake", adopt=True)
    (lake / ".eltkit/t.keys").unlink()
    project.load("t_2.csv", "id,day,v\n2,a,x\n", target="lake")
    project.feed(f"{FIELDS}w Y text\n", mode="upsert", unique_key="id", partition_by="day")
    project.load("t_3.csv", "id,day,v,w\n4,a,x,y\n", target="lake")
    assert read(project, lake, "id, v, w") == [(1, "x", None), (2, "x", None), (3, "old", None), (4, "x", "y")]


def test_with_no_key_a_file_goes_only_if_the_engine_has_all_its_rows(project, lake):
    older_lake(project, lake, a=old_rows(1, 2), b=old_rows(3, 3), c=old_rows(4, 5))
    project.feed(FIELDS, partition_by="day")
    project.drop("t_1.csv", "id,day,v\n1,a,old\n2,a,old\n3,b,old\n4,c,old\n")
    report = project.run(target="lake", adopt=True)
    assert [id for (id,) in read(project, lake, "id")] == [1, 2, 3, 3, 3, 4, 4, 5]
    assert "equal rows of the engine's" in report.warnings[0]


@pytest.mark.parametrize(
    ("query", "partition_by", "words"),
    [
        (old_rows(9), "", "Make partition_by"),
        ("select 9 as id, 'kept' as note", "day", "the column note"),
        ("select 9.5 as id", "day", "can't hold"),
    ],
)
def test_files_that_adoption_would_bend_are_left_as_they_are(project, lake, query, partition_by, words):
    older_lake(project, lake, a=query)
    before = files(lake)
    project.feed(FIELDS, mode="upsert", unique_key="id", partition_by=partition_by)
    project.drop("t_1.csv", "id,day,v\n1,a,x\n")
    assert words in project.run(target="lake", adopt=True).published[0].message
    assert files(lake) == before


@pytest.mark.slow
@pytest.mark.parametrize("settings", [{"mode": "upsert", "unique_key": "id"}, {}], ids=["upsert", "append"])
@pytest.mark.parametrize("writes", range(1, 11))
def test_a_disk_that_fails_at_any_write_loses_no_adopted_row(project, lake, monkeypatch, writes, settings):
    def failing(store, key, file, put=Folder.put):
        nonlocal writes
        if (writes := writes - 1) == 0:
            raise OSError(28, "No space left on device")
        return put(store, key, file)

    monkeypatch.setattr(Folder, "put", failing)
    older_lake(project, lake, a=old_rows(1, 2, 3), b=old_rows(4))
    project.feed(FIELDS, partition_by="day", **settings)
    for name, rows in (("t_1.csv", "1,a,x\n4,b,old"), ("t_2.csv", "2,c,x")):
        project.drop(name, f"id,day,v\n{rows}\n")
        assert project.run(target="lake", adopt=True).ok or project.run(target="lake", adopt=True).ok
    kept = [] if settings else [(1, "old"), (2, "old")]
    assert read(project, lake, "id, v") == sorted([(1, "x"), (2, "x"), (3, "old"), (4, "old"), *kept])


def test_rows_that_another_engine_file_wrote_are_kept_as_the_refusal_advises(project, lake):
    project.feed(FIELDS, partition_by="day")
    project.load("t_1.csv", "id,day,v\n1,a,x\n", target="lake")
    (project.root / "warehouse.duckdb").unlink()
    (project.root / "data/archive/.ledger/warehouse.jsonl").unlink()
    project.drop("t_2.csv", "id,day,v\n2,a,x\n")
    assert "t.cursor and adopt again" in project.run(target="lake", adopt=True).published[0].message
    (lake / ".eltkit/t.cursor").unlink()
    assert project.run(target="lake", adopt=True).ok
    assert read(project, lake, "id, file_id") == [(1, 1), (2, 2)]


def test_athena_is_given_partitions_in_utc_and_microseconds_are_named(project, aws):
    project.output("lake", {"type": "lake", "path": f"s3://{BUCKET}/lake", "glue_database": "dw"})
    times = "timestamp '2020-01-01 10:00:00.123' as fine, timestamp '2020-01-01 10:00:00.1234' as finer"
    query = f"select timestamptz '2020-01-01 10:00:00+05' as hour, {times}"
    project.model("m", query, materialized="table", partition_by="hour")
    (warning,) = project.run(target="lake").warnings
    assert "m.finer has microseconds" in warning
    (partition,) = aws("glue").get_partitions(DatabaseName="dw", TableName="m")["Partitions"]
    assert partition["Values"] == ["2020-01-01 05:00:00"]


def test_each_service_may_have_an_endpoint_of_its_own(project, aws, aws_server, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", "http://127.0.0.1:9")
    output = {"type": "lake", "path": f"s3://{BUCKET}/lake", "glue_database": "dw", "retries": 0}
    project.output("lake", output | {"s3_endpoint_url": aws_server})
    project.model("m", "select 1 as v", materialized="table")
    assert "127.0.0.1:9" in project.run(target="lake").published[0].message
    project.output("lake", output | {"s3_endpoint_url": aws_server, "glue_endpoint_url": aws_server})
    assert project.run(target="lake").ok


def test_verify_finds_a_changed_file_and_repair_writes_it_again(project, lake):
    project.feed(FIELDS, mode="upsert", unique_key="id")
    project.load("t_1.csv", "id,day,v\n1,a,x\n", target="lake")
    project.rows(f"copy (select * replace ('bent' as v) from t) to '{lake}/t/part-0.parquet'")
    assert eltkit.verify(project.root, target="lake").verified[0].examples == ["changed: id=1"]
    assert eltkit.verify(project.root, target="lake", repair=True).ok
    assert read(project, lake, "v") == [("x",)]


def test_glue_follows_the_columns_and_partitions(project, aws):
    project.output("lake", {"type": "lake", "path": f"s3://{BUCKET}/lake", "glue_database": "dw"})
    project.feed(mode="upsert", unique_key="id", partition_by="day")
    project.load("t_1.csv", "id,day\n1,a\n2,b\n", target="lake")
    entry = aws("glue").get_table(DatabaseName="dw", Name="t")["Table"]
    entry = {part: entry[part] for part in ("Name", "StorageDescriptor", "PartitionKeys")}
    entry["StorageDescriptor"]["Columns"][0]["Comment"] = "Their words"
    their_partition = aws("glue").get_partition(DatabaseName="dw", TableName="t", PartitionValues=["a"])["Partition"]
    marked = {part: their_partition[part] for part in ("Values", "StorageDescriptor")} | {"Parameters": {"by": "them"}}
    aws("glue").update_partition(DatabaseName="dw", TableName="t", PartitionValueList=["a"], PartitionInput=marked)
    aws("glue").update_table(DatabaseName="dw", TableInput=entry | {"Description": "theirs"})
    project.drop("t_2.csv", "id,day,v\n2,c d,x\n")
    assert project.run(target="lake").ok
    glue = aws("glue")
    table = glue.get_table(DatabaseName="dw", Name="t")["Table"]
    assert [column["Name"] for column in table["StorageDescriptor"]["Columns"]] == ["id", "v", "file_id"]
    assert (table["Description"], table["StorageDescriptor"]["Columns"][0]["Comment"]) == ("theirs", "Their words")
    kept = glue.get_partition(DatabaseName="dw", TableName="t", PartitionValues=["a"])["Partition"]
    assert (kept["Parameters"], len(kept["StorageDescriptor"]["Columns"])) == ({"by": "them"}, 3)
    assert table["PartitionKeys"] == [{"Name": "day", "Type": "string"}]
    partitions = glue.get_partitions(DatabaseName="dw", TableName="t")["Partitions"]
    assert {part["Values"][0]: part["StorageDescriptor"]["Location"] for part in partitions} == {
        "a": f"s3://{BUCKET}/lake/t/day=a/",
        "c d": f"s3://{BUCKET}/lake/t/day=c%20d/",
    }


def test_verify_names_a_stray_file_and_repair_leaves_it(project):
    project.output("lake", {"type": "lake", "path": "lake"})
    project.feed()
    project.load("t_1.csv", "id\n1\n", target="lake")
    stray = project.write("lake/t/copy.parquet", (project.root / "lake/t/part-0.parquet").read_bytes())
    (result,) = eltkit.verify(project.root, target="lake", repair=True).verified
    assert (result.status, result.extra, "copy.parquet" in result.message, stray.exists()) == (
        "different",
        1,
        True,
        True,
    )


@pytest.mark.parametrize(
    ("type", "values"), [("varchar collate nocase", ("uk", "UK")), ("interval", ("30 days", "1 month"))]
)
def test_values_that_are_equal_only_in_sql_get_a_partition_each(project, lake, type, values):
    query = f"select id, g::{type} as g from (values (1, '{values[0]}'), (2, '{values[1]}')) v(id, g)"
    project.model("t", query, materialized="table", partition_by="g")
    assert project.run(target="lake").ok
    assert read(project, lake, "id, g") == [(1, values[0]), (2, values[1])]
    assert eltkit.verify(project.root, target="lake").ok


def test_verify_sees_a_change_of_case_in_a_column_that_ignores_case(project, lake):
    project.model("t", "select 1 as id, 'UK' collate nocase as g", materialized="table", partition_by="g")
    assert project.run(target="lake").ok
    (lake / "t/g=UK").rename(lake / "t/g=uk")
    assert eltkit.verify(project.root, target="lake").verified[0].status == "different"


@pytest.mark.parametrize(
    ("name", "value", "problem"), [("_g", "'a'", "readers skip"), ("g", "repeat('日', 30)", "over 255 bytes")]
)
def test_a_folder_that_could_not_be_made_or_would_not_be_read_is_refused(project, lake, name, value, problem):
    project.model("t", f"select 1 as id, {value} as {name}", materialized="table", partition_by=name)
    assert problem in project.run(target="lake").published[0].message
    assert files(lake) == {}


def test_repair_writes_again_a_file_of_eltkits_that_was_cut_short_and_no_other(project, lake):
    project.feed(FIELDS, partition_by="day")
    project.load("t_1.csv", "id,day,v\n1,a,x\n2,b,y\n", target="lake")
    (lake / "t/day=a/part-0.parquet").write_bytes(b"PAR1")
    assert eltkit.verify(project.root, target="lake", repair=True).verified[0].status == "repaired"
    assert read(project, lake, "id, v") == [(1, "x"), (2, "y")]
    (lake / "t/day=a/theirs.parquet").write_bytes(b"PAR1")
    assert "not Parquet" in eltkit.verify(project.root, target="lake", repair=True).verified[0].message
