"""A hook may change the rows of a table that a target or a model follows."""

import random

import pytest

import eltkit

FIELDS = "id N integer\nv Y text\n"
UPSERT = {"mode": "upsert", "unique_key": "id"}


@pytest.mark.parametrize(
    ("settings", "hook", "sent"),
    [
        (UPSERT, "update {{ this }} set v = 'hook' where id = 1; -- a remark", 2),
        (UPSERT, "delete from {{ this }} where id = 1", 1),
        (UPSERT, "insert into {{ this }} values (9, 'hook', 1)", 2),
        ({}, "update {{ this }} set v = 'hook' where file_id = {{ file_id }}", 1),
        ({}, "insert into {{ this }} values (9, 'hook', 1)", 2),
    ],
)
def test_only_the_rows_that_a_hook_changes_are_sent(project, pg, settings, hook, sent):
    project.feed(FIELDS, **settings)
    project.load("t_1.csv", "id,v\n1,a\n2,b\n", target="pg")
    # A publish of the whole table would mend this.
    pg("UPDATE t SET v = 'by hand' WHERE id = 2")
    project.write("hooks/t.post.sql", hook)
    project.drop("t_2.csv", "id,v\n3,c\n")
    assert project.run(target="pg").published[0].rows_sent == sent
    assert pg("SELECT * FROM t WHERE id <> 2 ORDER BY id") == project.rows("FROM t WHERE id <> 2 ORDER BY id")
    assert pg("SELECT v FROM t WHERE id = 2") == [("by hand",)]


@pytest.mark.parametrize("hook", ["insert into t values (1, 'again', 1)", "update t set id = null where id = 1"])
def test_a_hook_that_breaks_the_key_fails_its_file(project, pg, hook):
    project.feed(FIELDS, **UPSERT)
    project.load("t_1.csv", "id,v\n1,a\n", target="pg")
    project.write("hooks/t.post.sql", hook)
    project.drop("t_2.csv", "id,v\n3,c\n")
    assert "repeated or NULL key" in str(project.run(target="pg").to_dict())
    assert project.rows("SELECT id, v FROM t") == pg("SELECT id, v FROM t") == [(1, "a")]


STATEMENTS = [
    "update t set v = v || '{n}' where id % 3 = {n} % 3",
    "update t set v = 'new' where file_id = {{{{ file_id }}}}",
    "update t set id = id + 100 * {step} + 1000 where id = {n}",
    "delete from t where id = {n}",
    "delete from t where file_id = {{{{ file_id }}}} and id % 2 = 0",
    "insert into t select {n}, 'i', 1 where {n} not in (select id from t)",
    "insert into t select id, 'twice', file_id from t where id = {n}; delete from t where id = {n} and v <> 'twice'; "
    "update t set v = 'once' where v = 'twice'",
]


@pytest.mark.parametrize("partitioned", [False, True])
@pytest.mark.parametrize("settings", [{}, UPSERT], ids=["append", "upsert"])
def test_followers_equal_the_table_after_any_hooks(project, pg, settings, partitioned):
    chance, query = random.Random(partitioned), "select v, count(*) as n from {} group by v"
    project.feed(FIELDS, **settings)
    if partitioned:
        project.model("m", query.format("{{ ref('t') }}"), materialized="incremental", partition_by="v")
    for step in range(14):
        script = (sql.format(n=chance.randrange(8), step=step) for sql in chance.sample(STATEMENTS, 2))
        project.write("hooks/t.post.sql", ";\n".join(script))
        rows = "".join(f"{id},{chance.choice('abc')}\n" for id in chance.sample(range(8), 3))
        project.drop(f"t_{step}.csv", f"id,v\n{rows}")
        sends = step % 3 != 1
        assert project.run(target="pg" if sends else None).ok
        assert not sends or eltkit.verify(project.root, target="pg").ok
        assert not partitioned or sorted(project.rows("FROM m")) == sorted(project.rows(query.format("t")))
