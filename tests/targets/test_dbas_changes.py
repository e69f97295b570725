"""What a DBA may do to a table that would leave it unequal to the engine's, with no error from the server."""

import re

import pytest

import eltkit

FIELDS = "id N integer\nv Y text\n"
UPSERT = {"mode": "upsert", "unique_key": "id"}
SNAPSHOT = UPSERT | {"hard_deletes": "Y"}


def trigger(events, body):
    return f"""
        CREATE FUNCTION meddle() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN {body}; RETURN coalesce(NEW, OLD); END $$;
        CREATE TRIGGER meddle BEFORE {events} ON t FOR EACH ROW EXECUTE FUNCTION meddle()"""


DROPS_BAD = trigger("INSERT OR UPDATE", "IF NEW.v = 'bad' THEN RETURN NULL; END IF")
MEDDLINGS = {
    "a dropped append": ({}, DROPS_BAD, "3,bad"),
    "a dropped insert": (UPSERT, DROPS_BAD, "3,bad"),
    "a dropped update": (UPSERT, DROPS_BAD, "1,bad"),
    "a changed value": (UPSERT, trigger("INSERT OR UPDATE", "NEW.v = upper(NEW.v)"), "1,x"),
    "a changed append": ({}, trigger("INSERT", "NEW.v = upper(NEW.v)"), "1,x"),
    "a dropped delete": (SNAPSHOT, trigger("DELETE", "RETURN NULL"), "2,b"),
    "a dropped replace": ({"mode": "replace"}, trigger("DELETE", "RETURN NULL"), "2,b"),
    "a rule on deletes": (SNAPSHOT, "CREATE RULE keep AS ON DELETE TO t DO INSTEAD NOTHING", "2,b"),
    "a rule on updates": (UPSERT, "CREATE RULE keep AS ON UPDATE TO t DO INSTEAD NOTHING", "1,x"),
}


def problem(project, target="pg", **options):
    report = project.run(target=target, **options)
    assert not report.ok
    return " ".join(table.message or "" for table in report.published)


def equal(project, target="pg"):
    return {result.status for result in eltkit.verify(project.root, target=target).verified} == {"equal"}


@pytest.mark.parametrize("case", MEDDLINGS)
def test_a_change_that_a_trigger_or_rule_undoes_refuses_the_table(project, pg, case):
    settings, meddling, row = MEDDLINGS[case]
    project.feed(FIELDS, **settings)
    project.load("t_1.csv", "id,v\n1,a\n2,b\n", target="pg")
    pg(meddling)
    project.drop("t_2.csv", f"id,v\n{row}\n")
    assert "trigger" in problem(project)
    assert sorted(pg("select id, v from t")) == [(1, "a"), (2, "b")]


@pytest.mark.parametrize("settings", [{}, SNAPSHOT, {"mode": "replace"}], ids=["append", "upsert", "replace"])
def test_a_trigger_may_fill_the_tables_own_column_beside_adopted_rows(project, pg, settings):
    pg("CREATE TABLE t (id int, v jsonb, touched text); INSERT INTO t VALUES (9, '{}')")
    pg(trigger("INSERT OR UPDATE", "NEW.touched = 'yes'"))
    project.feed(FIELDS, **settings)
    project.drop("t_1.csv", 'id,v\n1,"[1,  2]"\n2,2\n')
    assert project.run(target="pg", adopt=True).ok
    project.drop("t_2.csv", "id,v\n2,3\n3,\n")
    assert project.run(target="pg").ok
    assert pg("SELECT DISTINCT touched FROM t WHERE id < 9") == [("yes",)]
    assert equal(project)


def test_keys_that_a_collation_makes_one_are_refused(project, pg):
    pg("CREATE COLLATION blind (provider = icu, locale = 'und-u-ks-level2', deterministic = false)")
    pg("CREATE TABLE t (id text COLLATE blind, v text)")
    project.feed(**UPSERT)
    project.load("t_1.csv", "id,v\na,1\n", target="pg")
    project.drop("t_2.csv", "id,v\nA,2\n")
    assert "collation" in problem(project)
    assert pg("SELECT id, v FROM t") == [("a", "1")]


@pytest.mark.parametrize("stray", ["d = 'infinity'", "n = 'NaN'", "d = '2026-01-02 BC'"])
def test_verify_reads_values_that_only_postgres_has(project, pg, stray):
    project.model(
        "m", "select date '2026-01-02' d, 1.5 n, timestamp '0044-03-15 (BC) 01:02:03' t", materialized="table"
    )
    assert project.run(target="pg").ok
    assert equal(project)
    pg(f"UPDATE m SET {stray}")
    assert eltkit.verify(project.root, target="pg").verified[0].status == "different"


@pytest.mark.parametrize("settings", [{}, UPSERT], ids=["append", "upsert"])
def test_a_table_that_was_made_anew_needs_adopting_and_no_row_is_doubled(project, pg, settings):
    project.feed(FIELDS, **settings)
    project.load("t_1.csv", "id,v\n1,a\n2,b\n", target="pg")
    pg("CREATE TABLE n AS SELECT * FROM t WHERE id = 1; INSERT INTO n VALUES (9)")
    pg("DROP TABLE t; ALTER TABLE n RENAME TO t")
    project.drop("t_2.csv", "id,v\n3,c\n")
    assert "--adopt" in problem(project)
    assert project.run(target="pg", adopt=True).ok
    assert pg("SELECT id FROM t ORDER BY id") == [(1,), (2,), (3,), (9,)]
    assert project.run(target="pg").published[0].status == "unchanged"


def test_a_schema_that_is_restored_with_its_cursors_just_catches_up(project, pg):
    project.feed(FIELDS)
    project.load("t_1.csv", "id,v\n1,a\n", target="pg")
    pg("CREATE SCHEMA s; CREATE TABLE s.t AS TABLE t; CREATE TABLE s._eltkit_cursors AS TABLE _eltkit_cursors")
    project.load("t_2.csv", "id,v\n2,b\n", target="pg")
    pg("DROP SCHEMA public CASCADE; ALTER SCHEMA s RENAME TO public")
    assert project.run(target="pg").published[0].rows_sent == 1


def test_a_column_that_was_narrowed_is_noticed_and_mended(project, pg):
    project.feed("id N integer\nv Y decimal(9,3)\n", **UPSERT)
    project.load("t_1.csv", "id,v\n1,1.234\n", target="pg")
    pg("ALTER TABLE t ALTER v TYPE numeric(12,3)")
    assert project.run(target="pg").published[0].status == "unchanged"
    pg("ALTER TABLE t ALTER v TYPE numeric(9,1)")
    pg(re.search("ALTER TABLE.*;", problem(project))[0].replace("(9,3)", "(9,4)"))
    assert project.run(target="pg").ok
    assert pg("SELECT v::text FROM t") == [("1.2340",)]


def test_a_new_column_never_takes_over_the_tables_own(project, database):
    project.feed(**UPSERT)
    project.load("t_1.csv", "id,v\n1,a\n", target="out")
    t, note = database.name("t"), database.name("note")
    database.sql(f"ALTER TABLE {t} ADD " + (f"({note} NUMBER(1))" if "oracle" in database.kind else f"{note} INTEGER"))
    database.sql(f"UPDATE {t} SET {note} = 7")
    project.drop("t_2.csv", "id,v,note\n2,b,new\n")
    database.sql(re.search("(ALTER TABLE.*);", problem(project, "out"))[1])
    assert project.run(target="out").ok
    assert database.texts("t", "id", "note", "note_own") == [("1", None, "7"), ("2", "new", None)]


LINKED = """
CREATE TABLE t (id bigint PRIMARY KEY, v text);
CREATE TABLE child (id bigint REFERENCES t ON DELETE CASCADE)
"""


def test_a_replace_spares_the_rows_that_point_at_keys_which_stay(project, pg):
    pg(LINKED)
    project.feed(FIELDS, mode="replace")
    project.load("t_1.csv", "id,v\n1,a\n2,b\n", target="pg")
    pg("INSERT INTO child VALUES (1), (2)")
    project.load("t_2.csv", "id,v\n1,x\n3,c\n", target="pg")
    assert (pg("TABLE child"), pg("SELECT id, v FROM t ORDER BY id")) == ([(1,)], [(1, "x"), (3, "c")])
    project.drop("t_3.csv", "id,v\n1,x\n1,y\n")
    assert "duplicate key" in problem(project)


def test_rows_that_a_cascade_takes_from_another_feed_are_missed(project, pg):
    pg(LINKED)
    project.write("rules.csv", "name,mode,unique_key,hard_deletes\nt,upsert,id,Y\nchild,,,\n")
    project.load("t_1.csv", "id,v\n1,a\n2,b\n", target="pg")
    project.load("child_1.csv", "id\n1\n2\n", target="pg")
    project.load("t_2.csv", "id,v\n1,a\n", target="pg")
    assert "child_1.csv" in problem(project)


def test_an_identity_column_takes_the_engines_values(project, pg):
    pg("CREATE TABLE t (id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY, v text)")
    project.feed(FIELDS, **UPSERT)
    project.load("t_1.csv", "id,v\n5,a\n", target="pg")
    project.load("t_2.csv", "id,v\n5,b\n7,c\n", target="pg")
    assert pg("SELECT id, v FROM t ORDER BY id") == [(5, "b"), (7, "c")]


def test_a_login_that_lacks_a_right_is_told_what_to_ask_the_owner_for(project, pg):
    pg("DO $$ BEGIN CREATE ROLE guest LOGIN; EXCEPTION WHEN duplicate_object THEN END $$")
    pg("CREATE TABLE t (id bigint, v text); GRANT CREATE ON SCHEMA public TO guest")
    project.output("guest", pg.output(user="guest"))
    project.feed(FIELDS)
    project.drop("t_1.csv", "id,v\n1,a\n")
    for verb in ("GRANT", "ALTER"):
        pg(re.search(f"owner run: ({verb}.*;)", problem(project, "guest"))[1].replace("<the login>", "guest"))
    assert project.run(target="guest").ok
    assert pg("TABLE t") == [(1, "a", 1)]


def test_new_keys_are_sent_in_the_order_of_the_index(project, pg):
    project.feed(FIELDS, **UPSERT)
    project.load("t_1.csv", "id,v\n5,a\n", target="pg")
    project.load("t_2.csv", "id,v\n9,b\n2,c\n7,d\n", target="pg")
    assert pg("SELECT id, v FROM t ORDER BY ctid") == [(5, "a"), (2, "c"), (7, "d"), (9, "b")]
