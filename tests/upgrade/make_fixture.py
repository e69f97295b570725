"""Save what a release stores, so that every later one can be tested on it.

    python -m tests.upgrade.make_fixture path/to/that/release/bin/eltkit tests/upgrade/<commit>.tar.xz

The result holds a project with its engine file, run history, archive and fail folder, and a dump of its target.
"""

import sqlite3
import subprocess
import sys
import tarfile
import tempfile
from contextlib import closing
from pathlib import Path

from tests.support.postgres import Database, binaries, running_server
from tests.support.workspace import Workspace

RULES = """\
name,files,mode,unique_key,updated_at,hard_deletes,max_errors,resend,compress,when,delivery,parts,reply,inbox,query,cursor
appended,,,,,,2,replace,Y,,,,,,,
replaced,,replace,,,,,,,,,,,,,
keyed,,replace,k,,,,,,,,,,,,
upserted,,upsert,k,,,2,,,,,,replies,,,
newest,,upsert,k,day,,,,,,,,,,,
first,,insert_new,k,,,,,,,,,,,,
clocked,,scd2,k,,invalidate,,,,,,,,,,
dated,,scd2,k,day,,,,,,,,,,,
bonds,trades*,,,,,,,,v = 'bond',,,,,,
swaps,trades*,upsert,k,,,,,,v = 'swap',,,,,,
halves,,replace,k,,,,,,,Y,2,,,,
scripted,,,,,,,,,,,,,,,
pulled,,,,,,,,,,,,,sqlite:///source.db,orders,k
"""
KEYED = ("keyed", "upserted", "newest", "first", "clocked", "dated")
HEADER = "k,v,day\n"


def write_project(project):
    project.write("rules.csv", RULES)
    for name in ("appended", "replaced", *KEYED, "bonds", "swaps", "halves", "scripted"):
        project.write(f"controlfiles/{name}.ctl", "k N integer\nv N varchar(5)\nday N date\n")
    project.write("hooks/scripted.pre.sh", 'sed -i 1d "$ELTKIT_FILE"\n')
    project.write("hooks/scripted.post.sh", 'echo "$ELTKIT_FILE_ID" >> posted.txt\n')
    project.model("totals", "select v, count(*) as n from {{ ref('appended') }} group by v", materialized="table")
    project.model(
        "by_day",
        "select day, count(*) as n from {{ ref('appended') }} group by day",
        materialized="incremental",
        partition_by="day",
    )
    project.model("versions", "select k, v from {{ ref('upserted') }}", materialized="scd2", unique_key="k")


def deliver(project, run):
    with closing(sqlite3.connect(project.root / "source.db")) as source:
        source.executescript("create table orders (k integer, v text); insert into orders values (1, 'a'), (2, 'b')")
    days = ["1,a,2026-01-01\n2,b,2026-01-01\n", "1,c,2026-01-02\n2,b,2026-01-02\n3,d,2026-01-02\n"]
    for number, rows in enumerate(days, 1):
        for name in ("appended", "replaced", *KEYED):
            project.drop(f"{name}_{number}.csv", HEADER + rows)
        project.drop(f"trades_{number}.csv", f"{HEADER}{number},bond,2026-01-01\n1,swap,2026-01-0{number}\n")
        project.drop(f"halves_{number}a.csv", f"{HEADER}1,x{number},2026-01-01\n")
        project.drop(f"halves_{number}b.csv", f"{HEADER}2,y{number},2026-01-01\n")
        project.drop(f"scripted_{number}.csv", f"BANNER\n{HEADER}{number},s,2026-01-01\n")
        run("run")
    # Rows set aside and mended, rows still set aside, a resend, a duplicate, an unload and failed files.
    project.drop("appended_3.csv", f"{HEADER}4,e,2026-01-03\nx,f,2026-01-03\n")
    project.drop("upserted_3.csv", f"{HEADER}4,e,2026-01-03\n5,toolong,2026-01-03\n")
    run("run")
    project.write("data/fail/appended_3.rejects.csv", f"{HEADER}5,f,2026-01-03\n")
    run("retry", "appended_3.rejects.csv")
    project.drop("appended_1.csv", f"{HEADER}1,z,2026-01-01\n")
    project.drop("appended_4.csv", f"{HEADER}9,gone,2026-01-04\n")
    project.drop("first_2.csv", HEADER + days[1])
    project.drop("newest_3.csv", f"{HEADER}4,toolong,2026-01-03\n")
    project.drop("clocked_3.csv", f"{HEADER}1,toolong,2026-01-03\n")
    run("run", status=1)
    run("unload", "appended_4.csv")


def main(command, out):
    with tempfile.TemporaryDirectory() as folder, running_server(fsync="off") as server:
        project, target = Workspace(Path(folder, "project")), Database(server.port)

        def run(*arguments, status=0):
            done = subprocess.run([command, *arguments, "--target", "pg"], cwd=project.root)
            assert done.returncode == status

        write_project(project)
        project.output("pg", target.output())
        deliver(project, run)
        # The target is down for the last file, so a change and a reply are still owed.
        project.output("pg", target.output(port=1, retries=0))
        project.drop("upserted_4.csv", f"{HEADER}1,last,2026-01-04\n")
        run("run", status=1)
        login = ["--host=127.0.0.1", f"--port={server.port}", "--username=postgres", target.name]
        dump = subprocess.check_output([binaries() / "pg_dump", "--inserts", "--no-owner", *login], text=True)
        project.write("target.sql", "".join(line for line in dump.splitlines(True) if line[0] not in "\\-"))
        (project.root / "profiles.yml").unlink()
        with tarfile.open(out, "w:xz") as packed:
            packed.add(project.root, ".")


if __name__ == "__main__":
    main(*sys.argv[1:])
