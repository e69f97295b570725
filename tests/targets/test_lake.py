"""What is particular to the lake."""

import pytest

import eltkit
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
    assert "1 rows that the engine lacks" in project.run(target="lake", adopt=True).published[0].message
    project.load("t_2.csv", "id,day,v\n9,a,x\n", target="lake", adopt=True)
    assert read(project, lake, "id") == [(1,), (9,)]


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
    aws("glue").update_table(DatabaseName="dw", TableInput=entry | {"Description": "theirs"})
    project.drop("t_2.csv", "id,day,v\n2,c d,x\n")
    assert project.run(target="lake").ok
    glue = aws("glue")
    table = glue.get_table(DatabaseName="dw", Name="t")["Table"]
    assert [column["Name"] for column in table["StorageDescriptor"]["Columns"]] == ["id", "v", "file_id"]
    assert table["Description"] == "theirs"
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
