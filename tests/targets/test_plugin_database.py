"""A database that eltkit has never heard of, installed as a plugin, can do all that it declares."""

import json
import os
import sqlite3
from contextlib import closing

import pytest

# It is SQLite underneath, whose built-in target runs no models.
PLUGIN = """
from eltkit.plugins import Capabilities
from eltkit.targets.sqlite import SqliteTarget
from eltkit.targets.sqlite.dialect import Sqlite
from eltkit.transpile.generator import Generator

class LiteGenerator(Generator):
    types = {"VARCHAR": "TEXT"}
    functions = {"hex": lambda call: f"HEX({call.arguments[0]})"}
    position = "INSTR({text}, {part})"

class Lite(Sqlite):
    name, title, sqlglot_name, generator = "lite", "Lite", "sqlite", LiteGenerator

class LiteTarget(SqliteTarget):
    capabilities = Capabilities(is_source=True, url_path_setting="path", runs_models=True)

    def __init__(self, output, root):
        super().__init__(output, root)
        self.connection.dialect = Lite()
"""
ENTRY_POINTS = "[eltkit.targets]\nlite = lite:LiteTarget\n"


@pytest.fixture
def cli(project):
    """Runs eltkit with the plugin installed, in a project whose feed `t` has a file waiting."""
    project.write("site/lite.py", PLUGIN)
    project.write("site/lite-1.dist-info/METADATA", "Name: lite\nVersion: 1\n")
    project.write("site/lite-1.dist-info/entry_points.txt", ENTRY_POINTS)
    project.output("out", {"type": "lite", "path": "lite.db"})
    project.feed("id N integer\ng N text\n")
    project.drop("t_1.csv", "id,g\n1,ab\n2,ab\n3,b\n")
    path = os.pathsep.join(filter(None, [str(project.root / "site"), os.environ.get("PYTHONPATH")]))

    def run(*arguments, ok=True):
        done = project.cli(*arguments, "--json", env=os.environ | {"PYTHONPATH": path})
        assert (done.returncode == 0) == ok, done.stdout
        return json.dumps(json.loads(done.stdout))

    return run


def stored(project, table):
    with closing(sqlite3.connect(project.root / "lite.db")) as database:
        return sorted(database.execute(f"SELECT * FROM {table}"))


def test_it_runs_translated_models_and_those_in_its_own_sql(project, cli):
    query = "select hex(g) as code, strpos(g, 'b') as place, count(*) as n from {{ ref('t') }} group by all"
    project.model("m", query, materialized="table", runs_on="target")
    project.model("n", "select typeof(max(n)) as kind from {{ ref('m') }}", materialized="table", dialect="lite")
    cli("run", "--target", "out")
    assert stored(project, "m") == [("6162", 2, 2), ("62", 1, 1)]
    assert stored(project, "n") == [("integer",)]
    assert project.column("select table_name from duckdb_tables() where schema_name = 'main'") == ["t"]


def test_what_its_dialect_lacks_is_refused_with_no_connection(project, cli):
    project.model("m", "select repeat(g, 2) as g from {{ ref('t') }}", materialized="table", runs_on="target")
    assert "repeat() is not known to mean the same on Lite" in cli("compile", "--target", "out", ok=False)
    assert not (project.root / "lite.db").exists()


@pytest.mark.slow
@pytest.mark.parametrize("url", ["lite://out", "lite:///lite.db"])
def test_a_feed_reads_from_it(project, cli, url):
    cli("run", "--target", "out")
    project.write("rules.csv", f"name,inbox,query\nback,{url},select g from t\n")
    cli("run")
    assert project.column("select g from back order by g") == ["ab", "ab", "b"]


def test_a_target_is_not_used_for_what_it_does_not_declare(project, cli):
    project.model("m", "select 1 as a", materialized="table", dialect="sqlite")
    assert "runs no models" in cli("run", ok=False)
    project.model("m", "select 1 as a", materialized="table")
    project.write("rules.csv", "name,inbox\nback,lake://out\n")
    assert "is not a kind of inbox" in cli("run", ok=False)


def test_with_no_generator_it_runs_only_its_own_sql(project, cli):
    project.write("site/lite.py", f"{PLUGIN}\nLite.generator = None\n")
    project.model("n", "select typeof(max(id)) as kind from {{ ref('t') }}", materialized="table", dialect="lite")
    project.model("m", "select g from {{ ref('t') }}", materialized="table", runs_on="target")
    assert "config(dialect='lite')" in cli("run", "--target", "out", ok=False)
    assert stored(project, "n") == [("integer",)]
