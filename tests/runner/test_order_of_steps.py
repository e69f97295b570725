"""`post` scripts, `next` jobs and replies come after the targets have the rows, and stay owed until then."""

import json

import duckdb
import pytest

import eltkit
from tests.support.operations import Service, killed_at
from tests.support.postgres import binaries, free_port


@pytest.fixture
def script(project, pg):
    """Write a hook that notes what a query finds in the target."""

    def write(name, query):
        psql = f"{binaries()}/psql -At -h 127.0.0.1 -p {pg.port} -U postgres {pg.name}"
        project.write(f"hooks/{name}.sh", f'echo "{name}: $({psql} -c "{query}")" >> seen.txt')

    return write


def seen(project):
    path = project.root / "seen.txt"
    return path.read_text().splitlines() if path.exists() else []


def reply(project, name):
    return json.loads((project.root / f"out/{name}.reply.json").read_text())


def test_scripts_and_jobs_find_the_rows_and_their_models_in_the_target(project, script):
    project.write("rules.csv", "name,files,next\nt,,mart\nmart,none,report\nreport,none,\n")
    project.model("m", "SELECT count(*) AS n FROM {{ ref('t') }}", materialized="table")
    for name in ("t.post", "m.post", "mart.pre", "report.post"):
        script(name, "select n from m")
    project.load("t_1.csv", "k\n1\n2\n", target="pg")
    assert seen(project) == ["t.post: 2", "m.post: 2", "mart.pre: 2", "report.post: 2"]
    project.run(target="pg")
    assert len(seen(project)) == 4


@pytest.mark.parametrize("cause", ["outage", "kill", "model"])
def test_they_stay_owed_until_the_target_has_the_rows(project, pg, script, cause):
    project.write("rules.csv", "name,files,next\nt,,mart\nmart,none,\n")
    good = "SELECT count(*) AS n FROM {{ ref('t') }}"
    project.model("m", good + " WHERE nothing" * (cause == "model"), materialized="table")
    script("t.post", "select n from m")
    script("mart.post", "select n from m")
    project.output("pg", pg.output(port=free_port(), retries=0) if cause == "outage" else pg.output())
    project.drop("t_1.csv", "k\n1\n")
    if cause == "kill":
        killed_at(project, "eltkit.targets.postgres.target:PostgresTarget.finish", "run", "--target", "pg")
    else:
        assert not project.run(target="pg").ok
    project.run()
    assert seen(project) == []
    project.output("pg", pg.output())
    project.model("m", good, materialized="table")
    for _ in range(2):
        assert project.run(target="pg").ok
        assert seen(project) == ["t.post: 1", "mart.post: 1"]


def test_watch_runs_what_is_owed_when_the_target_returns(project, pg, script):
    project.write("rules.csv", "name,files,next\nt,,mart\nmart,none,\n")
    script("mart.post", "select count(*) from t")
    pg("CREATE TABLE t (k text CHECK (k = 'no'), file_id bigint)")
    project.drop("t_1.csv", "k\n1\n")
    service = Service(project, "--target", "pg")
    try:
        service.wait_to_say("violates")
        pg("DROP TABLE t")
        service.wait_for(lambda: seen(project))
    finally:
        service.stop()
    assert seen(project) == ["mart.post: 1"]


def test_a_script_sees_each_file_of_a_feed_that_replaces_its_table(project, script):
    project.feed(mode="replace")
    script("t.post", "select k from t")
    for number in (1, 2, 3):
        project.drop(f"t_{number}.csv", f"k\n{number}\n")
    assert project.run(target="pg").ok
    assert seen(project) == ["t.post: 1", "t.post: 2", "t.post: 3"]


def test_a_script_that_is_owed_finds_its_own_file(project, pg):
    project.feed(resend="add")
    project.write("hooks/t.post.sh", 'tail -n 1 "$ELTKIT_FILE" >> seen.txt')
    project.output("pg", pg.output(port=free_port(), retries=0))
    for number in (1, 2):
        project.load("t.csv", f"k\n{number}\n", target="pg")
    project.output("pg", pg.output())
    project.run(target="pg")
    assert seen(project) == ["1", "2"]


def test_a_feed_whose_file_a_script_brings_loads_in_the_same_run(project, pg):
    project.write("rules.csv", "name,next,settle\nt,u+,0\nu,,0\n")
    project.model("m", "SELECT count(*) AS n FROM {{ ref('t') }}, {{ ref('u') }}", materialized="table")
    project.write("hooks/t.post.sh", "printf 'v\\n1\\n2\\n' > data/incoming/u_1.csv")
    project.drop("t_1.csv", "k\n1\n")
    assert [(model.name, model.status) for model in project.run(target="pg").models] == [("m", "built")]
    assert pg("SELECT n FROM m") == [(2,)]


def test_a_sender_hears_fail_while_a_model_fails_and_then_pass(project):
    project.feed(reply="out")
    project.model("m", "SELECT k::INTEGER AS k FROM {{ ref('t') }} -- the operator's SQL", materialized="table")
    project.load("t_1.csv", "k\nx\n")
    assert reply(project, "t_1.csv")["errors"][0]["message"].startswith("it was loaded, but m then failed")
    project.model("m", "SELECT k FROM {{ ref('t') }}", materialized="table")
    project.run()
    assert reply(project, "t_1.csv")["status"] == "pass"


def test_the_reply_to_a_shared_file_speaks_for_all_its_feeds(project):
    project.write("rules.csv", "name,files,when,controlfile,reply\na,t*,k='a',t.ctl,\nb,t*,k='b',t.ctl,out\n")
    project.write("controlfiles/t.ctl", "k N text\nn N integer\n")
    project.drop("t_1.csv", "k,n\nb,x\na,y\na,1\n")
    project.run()
    found = reply(project, "t_1.csv")
    assert (found["status"], found["rows"], [error["line"] for error in found["errors"]]) == ("fail", 3, [2, 3])


@pytest.mark.parametrize("case", ["too long", "foreign rows", "engine type", "resend", "hook"])
def test_a_reply_holds_nothing_that_is_meant_for_the_operator(project, pg, case):
    project.feed(reply="out")
    name, content = "t_2.csv", "v\ntoolong\n"
    if case in ("too long", "foreign rows"):
        pg("CREATE TABLE t (v varchar(2), file_id bigint)" + "; INSERT INTO t VALUES ('a')" * (case != "too long"))
    elif case == "engine type":
        for name, value in (("t_1.parquet", "1"), ("t_2.parquet", "true")):
            duckdb.sql(f"SELECT {value} AS v").to_parquet(str(project.write(name, "")))
        project.load("t_1.parquet", (project.root / "t_1.parquet").read_bytes())
        content = (project.root / name).read_bytes()
    elif case == "resend":
        project.load(name, "v\n1\n")
    else:
        project.write("hooks/t.post.sql", "ALTER TABLE {{ this }} ADD COLUMN x INTEGER")
    project.drop(name, content)
    assert not eltkit.run(project.root, target="pg").ok
    found = reply(project, name)
    assert found["status"] == "fail"
    assert not any(word in json.dumps(found).lower() for word in ("alter", "eltkit", "--", "rules.csv"))
