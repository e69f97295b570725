"""Several feeds that stand alone, and so are loaded ahead of their turns, keep the promises through any mornings.

The run is seeded, and takes the same environment variables as `test_stateful`.
"""

import shutil
import tempfile
from collections import Counter
from pathlib import Path

import pytest
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, precondition, rule

import eltkit
from eltkit.load.loader import Loader
from tests.invariants import drawn_project as drawn
from tests.invariants.reference import Design, Reference
from tests.invariants.seeded import run_seeded
from tests.support.crashing import crashing_runs
from tests.support.postgres import Database
from tests.support.workspace import Workspace, statuses

pytestmark = pytest.mark.slow

FEEDS = 6
MODES = ["append,", "upsert,k", "insert_new,k", "replace,", "replace,k", "scd2,k"]
# Each feed's files on one morning. Most bring one good file, since a bad one ends a run of early loads.
files = st.one_of(
    *[st.tuples(drawn.rows)] * 5, st.lists(drawn.rows | drawn.rows.map(lambda own: drawn.spoilt(own, 1)), max_size=2)
)
mornings = st.lists(files, min_size=FEEDS, max_size=FEEDS)


class Mornings(RuleBasedStateMachine):
    def __init__(self, port, crashing_run):
        super().__init__()
        self.project, self.database = Workspace(Path(tempfile.mkdtemp(prefix="eltkit-test-"))), Database(port)
        self.crashing_run, self.references, self.number = crashing_run, {}, 0

    def teardown(self):
        shutil.rmtree(self.project.root)
        self.database.drop()

    @initialize(modes=st.lists(st.sampled_from(MODES), min_size=FEEDS, max_size=FEEDS))
    def draw_project(self, modes):
        lines = ["name,controlfile,settle,footer,mode,unique_key"]
        for at, settings in enumerate(modes):
            mode, key = settings.split(",")
            strategy = {"mode": mode} | ({"unique_key": key} if key else {})
            self.references[f"f{at}"] = Reference(Design(strategy, None, 0, frozenset(), False, False, "postgres"))
            lines.append(f"f{at},t.ctl,0,0,{settings}")
        self.project.write("rules.csv", "\n".join(lines))
        self.project.write("controlfiles/t.ctl", drawn.CONTROLFILE)
        self.project.output("pg", self.database.output())

    def _deliver(self, morning, *, only_good=False):
        """Returns the status that each file is to get."""
        expected = {}
        for (feed, reference), own in zip(self.references.items(), morning, strict=True):
            for rows in own:
                self.number += 1
                (status,) = reference.verdicts(name := f"{feed}_{self.number}", rows)
                if status == "loaded" or not only_good:
                    reference.take(name, rows, status)
                    self.project.drop(f"{name}.csv", drawn.csv_text(reference.design, rows))
                    expected[f"{name}.csv"] = status
        return expected

    @rule(morning=mornings)
    def files_come(self, morning):
        expected = self._deliver(morning)
        assert statuses(self._checked(eltkit.run(self.project.root, target="pg"))) == expected

    @rule(morning=mornings, step=st.integers(1, 90))
    def a_run_is_killed(self, morning, step):
        self._deliver(morning, only_good=True)
        assert self.crashing_run(self.project.root, step) in (0, -9)
        assert self._checked(eltkit.run(self.project.root, target="pg")).ok

    @precondition(lambda self: any(own.loads for own in self.references.values()))
    @rule(number=st.integers(0, 1000))
    def a_file_is_unloaded(self, number):
        loads = [(reference, load.name) for reference in self.references.values() for load in reference.loads]
        reference, name = loads[number % len(loads)]
        reference.unload(name)
        assert self._checked(eltkit.unload([f"{name}.csv"], self.project.root, target="pg")).ok

    @precondition(lambda self: (self.project.root / "warehouse.duckdb").exists())
    @rule()
    def the_engine_is_lost(self):
        before = [Counter(self.project.rows(f"FROM {feed}")) for feed in self.references]
        (self.project.root / "warehouse.duckdb").unlink()
        assert self._checked(eltkit.run(self.project.root, target="pg")).ok
        assert [Counter(self.project.rows(f"FROM {feed}")) for feed in self.references] == before

    def _checked(self, report):
        """Each feed equals the replay of its files, the target equals the engine, and every file has been moved."""
        assert (report.errors, self.project.files("incoming")) == ([], [])
        with self.project.engine() as engine:
            for feed, reference in self.references.items():
                columns = "k, a, b, day" + ", is_current" * (reference.design.mode == "scd2")
                query = f"SELECT {columns} FROM {feed}"
                assert Counter(engine.execute(query).fetchall()) == Counter(reference.rows("t"))
                assert Counter(self.database(query)) == Counter(reference.rows("t"))
            receipts = "SELECT count(*), count(DISTINCT file_id), count(*) FILTER (archived) FROM _eltkit.receipts"
            loads = sum(len(own.loads) for own in self.references.values())
            assert engine.execute(f"{receipts} WHERE state = 'live'").fetchall() == [(loads,) * 3]
        return report


def test_the_invariants_hold_through_any_mornings(postgres_server, monkeypatch):
    taken, take_over = Counter(), Loader.take_over

    def counting(loader, *given):
        taken[done := take_over(loader, *given)] += 1
        return done

    monkeypatch.setattr(Loader, "take_over", counting)
    with crashing_runs() as run:
        run_seeded(lambda: Mornings(postgres_server.port, run), share=0.25)
    print(dict(taken))
    assert taken[True] > 0 and taken[False] > 0
