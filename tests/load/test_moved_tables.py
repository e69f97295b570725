"""A feed whose `table` or `schema` changes."""

import pytest

import eltkit

KEYED = {"mode": "upsert", "unique_key": "k"}


@pytest.mark.parametrize("settings", [{}, KEYED, {"mode": "scd2", "unique_key": "k"}, {"keep_rows": "N"}])
@pytest.mark.parametrize(("place", "table"), [({"table": "w"}, "w"), ({"schema": "raw"}, "raw.t")])
def test_the_rows_go_along_and_come_back(project, pg, settings, place, table):
    def load(number, **where):
        project.feed("k N integer", targets="pg", **settings, **where)
        assert project.load(f"t_{number}.csv", f"k\n{number}\n").status == "loaded"

    load(1)
    load(2, **place)
    assert pg(f"SELECT k FROM {table} ORDER BY k") == [(1,), (2,)]
    (project.root / "warehouse.duckdb").unlink()
    assert eltkit.unload("t_1.csv", project.root).ok
    load(3)
    assert pg("SELECT k FROM t ORDER BY k") == [(2,), (3,)]
    assert eltkit.verify(project.root).ok


@pytest.mark.parametrize(
    ("before", "after", "says"),
    [(("a", "b"), ("b", "b"), "rows of its own"), (("a", "a"), ("c", "a"), "another feed has that table")],
)
def test_rows_that_cannot_go_along_stop_the_run(project, before, after, says):
    project.write("rules.csv", "name,table\nx,{}\ny,{}\n".format(*before))
    for name in "xy":
        project.load(f"{name}_1.csv", f"k\n{name}\n")
    project.write("rules.csv", "name,table\nx,{}\ny,{}\n".format(*after))
    with pytest.raises(eltkit.ProjectError, match=says):
        project.run()


def test_feeds_that_share_a_table_move_together(project):
    for number, table in enumerate("ab"):
        project.write("rules.csv", f"name,table\nx,{table}\ny,{table}\n")
        for name in "xy":
            project.load(f"{name}_{number}.csv", f"k\n{name}{number}\n")
    assert project.column("SELECT k FROM b ORDER BY k") == ["x0", "x1", "y0", "y1"]


@pytest.mark.parametrize(
    ("before", "after"), [(KEYED, KEYED | {"mode": "scd2"}), ({}, KEYED), ({"mode": "replace"}, {"mode": "replace"})]
)
def test_a_new_table_starts_afresh_where_the_old_rows_could_not_last(project, before, after):
    project.feed(**before)
    project.load("t_1.csv", "k\n1\n")
    project.feed(**after, table="w")
    assert ["stay in main.t" in warning for warning in project.run().warnings] == [True]
    project.drop("t_2.csv", "k\n2\n")
    assert project.run().warnings == []
    assert (project.column("SELECT k FROM t"), project.column("SELECT k FROM w")) == (["1"], ["2"])


def test_a_new_feed_starts_a_new_table_beside_an_inactive_one(project):
    project.feed()
    project.load("t_1.csv", "k\n1\n")
    project.write("rules.csv", "name,files,active\nt,none,N\nw,t_*,\n")
    project.load("t_2.csv", "k\n2\n")
    assert (project.column("SELECT k FROM t"), project.column("SELECT k FROM w")) == (["1"], ["2"])


def test_a_table_with_a_hooks_index_moves(project):
    project.write("hooks/t.post.sql", "CREATE INDEX IF NOT EXISTS by_k ON {{ this }} (k)")
    for number, table in enumerate("tw"):
        project.feed(table=table)
        project.load(f"t_{number}.csv", f"k\n{number}\n")
    assert project.column("SELECT k FROM w ORDER BY k") == ["0", "1"]
    assert project.column("SELECT table_name FROM duckdb_indexes() WHERE index_name = 'by_k'") == ["w"]


def test_an_output_with_another_schema_takes_no_rows_from_the_first(project):
    project.feed()
    project.load("t_1.csv", "k\n1\n")
    project.output("local", project.outputs["local"] | {"schema": "dev"})
    project.run()
    assert project.column("SELECT k FROM main.t") == ["1"]


def test_forget_names_the_copies_that_nothing_keeps_up(project):
    project.output("csv", {"type": "file", "format": "csv", "path": "out"})
    project.feed(**KEYED, targets="csv")
    project.model("gone", "SELECT upper(k) AS other FROM {{ ref('t') }}", materialized="table")
    project.model("unrelated", "SELECT 'b' AS k", materialized="table")
    project.model("v", "FROM {{ ref('t') }}", materialized="table", targets=["csv"])
    project.load("t_1.csv", "k\na\n")
    for name in ("gone", "unrelated"):
        (project.root / f"models/{name}.sql").unlink()
    project.feed(name="w", files="t_*", renamed_from="t", targets="csv", **KEYED)
    project.model("v", "FROM {{ ref('w') }}", materialized="view")
    project.run()
    said = project.cli("forget", "--select", "w", "--where", "k = 'a'", "--yes").stderr
    assert [text in said for text in ("main.gone", "files of t,", "rows of v,", "unrelated")] == [
        True,
        True,
        True,
        False,
    ]
