"""A DBA's trigger may drop a row without an error."""

import pytest

DROPPING = """
CREATE FUNCTION drop_bad() RETURNS trigger LANGUAGE plpgsql
AS $$ BEGIN IF NEW.v = 'bad' THEN RETURN NULL; END IF; RETURN NEW; END $$;
CREATE TRIGGER drop_bad BEFORE INSERT OR UPDATE ON t FOR EACH ROW EXECUTE FUNCTION drop_bad()
"""
UPSERT = {"mode": "upsert", "unique_key": "id"}


@pytest.mark.parametrize(("settings", "id"), [({}, 3), (UPSERT, 3), (UPSERT, 1)], ids=["append", "new key", "update"])
def test_a_row_that_a_trigger_drops_refuses_the_table(project, pg, settings, id):
    project.feed("id N integer\nv Y text\n", **settings)
    project.load("t_1.csv", "id,v\n1,a\n", target="pg")
    pg(DROPPING)
    project.load("t_2.csv", "id,v\n1,b\n2,b\n", target="pg")
    before = sorted(pg("select id, v from t"))
    assert (2, "b") in before
    project.drop("t_3.csv", f"id,v\n{id},bad\n4,c\n")
    assert "dropped 1 row" in project.run(target="pg").published[0].message
    assert sorted(pg("select id, v from t")) == before
