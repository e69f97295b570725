"""A kill at any step of a replay leaves the old state or the new one, and the next run agrees with the ledger."""

import shutil
from itertools import count

import pytest

from tests.support.crashing import crashing_runs
from tests.support.workspace import Workspace

pytestmark = pytest.mark.slow

SETTINGS = {"mode": "scd2", "unique_key": "k", "files": "t_*"}
GONE = "gone@example.com"
# What to prepare, and the command that is killed.
CASES = {
    "reload": (lambda p: p.write("hooks/t.intermediate.sql", "UPDATE {{ staged }} SET v = upper(v)"), "reload", {}),
    "unload": (lambda _: None, "unload", {"files": ["t_20260103.csv"]}),
    "forget": (lambda _: None, "forget", {"where": "k = '1'", "select": "t"}),
    "late file": (lambda p: p.drop("t_20260102.csv", "k,v\n2,late\n"), "run", {}),
    "lost engine": (lambda p: (p.root / "warehouse.duckdb").unlink(), "run", {}),
    "rename": (lambda p: p.feed(name="w", renamed_from="t", **SETTINGS), "run", {}),
}


def rows(project, table):
    assert project.run(target="pg").ok
    return project.rows(f"SELECT k, v, file_id, scd_id, is_current FROM {table} ORDER BY ALL")


@pytest.mark.parametrize("case", CASES)
def test_a_kill_at_any_step(project, tmp_path, case):
    prepare, command, options = CASES[case]
    table = "w" if case == "rename" else "t"
    project.feed(**SETTINGS)
    project.output("pg", {"type": "sqlite", "path": "copy.db"})
    project.load("t_20260101.csv", f"k,v\n1,{GONE}\n2,a\n")
    project.load("t_20260103.csv", "k,v\n2,b\n")
    project.load("t_20260104.csv", f"k,v\n1,{GONE},ragged\n3,c\n")
    old = rows(project, "t")
    prepare(project)
    outcomes = []
    with crashing_runs() as run:
        for step in count():
            copy = Workspace(shutil.copytree(project.root, tmp_path / f"step {step}"))
            status = run(copy.root, step, command, **options)
            outcomes.append(found := rows(copy, table))
            if command == "forget" and found != old:
                kept = (path for path in copy.root.rglob("*") if path.is_file() and path.name != "copy.db")
                assert not [path for path in kept if GONE.encode() in path.read_bytes()]
            (copy.root / "warehouse.duckdb").unlink()
            assert rows(copy, table) == found or (case == "reload" and found == old)
            if step and status != -9:
                break
    new = outcomes[0]
    assert step > 3 and (new != old) == (case not in ("lost engine", "rename"))
    assert all(found in (old, new) if command != "run" else found == new for found in outcomes)
