"""Any project, through any series of events, keeps the promises in docs/architecture.md.

The run is seeded. ELTKIT_TEST_EVENTS asks for about that many events, and ELTKIT_TEST_SEED for other ones.
"""

import hashlib
import json
import re
import shutil
import sqlite3
import tempfile
from collections import Counter
from contextlib import closing
from dataclasses import replace
from datetime import date, datetime, timedelta
from pathlib import Path

import pytest
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

import eltkit
from tests.build.support import follow_at_any_size
from tests.invariants import drawn_project as drawn
from tests.invariants.reference import BAD, Reference
from tests.invariants.seeded import run_seeded
from tests.support import encryption, places
from tests.support.crashing import crashing_runs
from tests.support.operations import configure
from tests.support.postgres import Database, free_port
from tests.support.workspace import Workspace

pytestmark = pytest.mark.slow

picks = st.integers(0, 1000)
# Most files are loaded at once, and the others wait for company.
at_once = st.sampled_from([True, True, False])


def pick(choices, number):
    return sorted(choices)[number % len(choices)]


def name_of(file):
    return re.search(r"t_\d+", file)[0]


class Deliveries(RuleBasedStateMachine):
    """The target is called pg, whatever its kind."""

    def __init__(self, port, crashing_run, events, supplier):
        super().__init__()
        # The text of each file that has been encrypted, and the names of those that differ from their checksums.
        self.supplier, self.texts, self.damaged = supplier, {}, set()
        self.port, self.crashing_run, self.events = port, crashing_run, events
        self.project, self.database = Workspace(Path(tempfile.mkdtemp(prefix="eltkit-test-"))), None
        # The rows of each file in the inbox, and the second parts that have not come.
        self.inbox, self.missing = {}, {}
        self.last_rows, self.numbers, self.edition = [], set(), 1
        self.down = self.broken = self.ran = False
        self.accepted, self.owed, self.taken = set(), set(), Counter()

    def teardown(self):
        shutil.rmtree(self.project.root)
        if self.database:
            self.database.drop()

    @invariant()
    def count_event(self):
        """The checks themselves follow each command, since files that only wait change nothing."""
        self.events["all"] += 1

    @initialize(design=drawn.designs())
    def draw_project(self, design):
        self.design, self.reference = design, Reference(design)
        self.database = Database(self.port) if design.target == "postgres" else None
        drawn.write_project(self.project, design)
        self._connect()

    def _connect(self):
        if self.database:
            output = self.database.output(**({"port": free_port(), "retries": 0} if self.down else {}))
        elif self.design.target:
            output = {"type": "sqlite", "path": "nowhere/copy.db" if self.down else "copy.db", "retries": 0}
        else:
            output = self.project.outputs["local"]
        self.project.output("pg", dict(output))
        if self.design.encrypted:
            self.project.write("etl.asc", self.supplier.secret_key())
            key = {"type": "pgp", "key_file": "etl.asc", "passphrase": encryption.PASSPHRASE}
            configure(self.project, connections={"key": key})

    def _drop(self, file, text):
        content = self.supplier.encrypt(text) if self.design.encrypted else text.encode()
        self.texts[content] = text
        self.project.drop(file, content)
        if self.design.has_checksums:
            self.project.drop(f"{file}.md5", hashlib.md5(content + b"!" * (name_of(file) in self.damaged)).hexdigest())

    def _deliver(self, name, rows, run, *, whole=True):
        files = drawn.files_of(self.design, name, rows)
        if self.design.parts and not whole:
            self.missing[name] = files.popitem()
        for file, text in files.items():
            self._drop(file, text)
        self.inbox[name] = self.last_rows = rows
        if run:
            self.run()

    def _new_name(self, *, late=False):
        number = min(self.numbers, default=100) - 1 if late else max(self.numbers, default=100) + 1
        self.numbers.add(number)
        return f"t_{date(2026, 1, 1) + timedelta(number):%Y%m%d}" if self.design.dated_names else f"t_{number}"

    @rule(rows=drawn.rows, run=at_once, late=st.booleans(), whole=at_once)
    def new_file(self, rows, run, late, whole):
        self._deliver(self._new_name(late=late), rows, run, whole=whole)

    @rule(run=at_once)
    def file_with_nothing_new(self, run):
        self._deliver(self._new_name(), drawn.mended(self.last_rows), run)

    @rule(run=at_once)
    def empty_file(self, run):
        self._deliver(self._new_name(), [], run)

    @rule(rows=drawn.rows, count=st.integers(1, 2), run=at_once)
    def bad_file(self, rows, count, run):
        self._deliver(self._new_name(), drawn.spoilt(rows, count), run)

    @precondition(lambda self: self.design.changes)
    @rule(rows=drawn.changes, bad=at_once.map(int), dated=st.booleans(), run=at_once, late=st.booleans())
    def file_of_changes(self, rows, bad, dated, run, late):
        """In a dated history, a deletion with no day goes by the clock, which the reference does not have."""
        if not (dated or self._has_dated_history()):
            rows = drawn.without_days(rows)
        self._deliver(self._new_name(late=late), drawn.spoilt(rows, bad and self.design.max_errors), run)

    @precondition(lambda self: self.design.has_checksums and not self.design.parts)
    @rule(rows=drawn.rows, run=at_once)
    def damaged_file(self, rows, run):
        self.events["damaged"] += 1
        self.damaged.add(name := self._new_name())
        self._deliver(name, rows, run)

    @precondition(lambda self: self.design.encrypted and not self.design.parts and self._rationed("key", 1))
    @rule(rows=drawn.rows)
    def file_comes_while_the_key_is_away(self, rows):
        self.taken["key"] += 1
        self.events["key away"] += 1
        self._catch_up()
        self._deliver(name := self._new_name(), rows, run=False)
        (self.project.root / "etl.asc").unlink()
        report = eltkit.run(self.project.root, target="pg")
        assert not report.ok and self._status(report, name, {"waiting"})
        self._connect()
        self.run()

    def _has_dated_history(self):
        return self.design.mode == "scd2" and "updated_at" in self.design.strategy

    def _resendable(self):
        reference = self.reference
        names = {*reference.held, *(load.name for load in reference.loads)} - self.inbox.keys()
        return names - {*reference.held, *reference.rejects} if self.design.resend == "add" else names

    @precondition(lambda self: not self.design.parts and self._resendable())
    @rule(number=picks, rows=st.none() | drawn.rows, run=at_once)
    def resent_file(self, number, rows, run):
        known = self.reference.named(name := pick(self._resendable(), number))
        self._deliver(name, rows or (known[-1].rows if known else []), run)

    @precondition(lambda self: self.missing)
    @rule(number=picks)
    def rest_of_delivery(self, number):
        self._drop(*self.missing.pop(pick(self.missing, number)))
        self.run()

    @precondition(lambda self: self.inbox or self._rationed("idle", 1))
    @rule()
    def run(self):
        self.taken["idle"] += not self.inbox
        self._judge(eltkit.run(self.project.root, target="pg"))

    def _catch_up(self):
        if self.inbox.keys() - self.missing.keys() or not self.ran:
            self.run()

    def _rationed(self, event, most):
        """Hypothesis favours a few rules in each project, and those that bring no file must not crowd out the rest."""
        return self.taken[event] < most

    @precondition(lambda self: self._rationed("kill", 2))
    @rule(rows=drawn.rows, steps=st.lists(st.integers(1, 40), min_size=1, max_size=2))
    def killed_runs(self, rows, steps):
        """The history may lack a killed run's verdicts, so it is given only files that have just one."""
        self.taken["kill"] += 1
        self._catch_up()
        if self.reference.verdicts(name := self._new_name(), rows) != {"loaded"}:
            return
        self._deliver(name, rows, run=False)
        for step in steps:
            assert self.crashing_run(self.project.root, step) in (0, 1, -9)
        report = eltkit.run(self.project.root, target="pg")
        assert {file.status for file in report.files if name_of(file.file) == name} <= {"loaded", "duplicate"}
        self._take(name, self.inbox.pop(name), "loaded")
        self._judge(report)

    @precondition(lambda self: self.reference.failed)
    @rule(number=picks, force=st.booleans())
    def retry(self, number, force):
        self._catch_up()
        if self.reference.failed:
            name = pick(self.reference.failed, number)
            files = drawn.files_of(self.design, name, rows := drawn.mended(self.reference.failed[name]))
            for file, text in files.items():
                self.project.write(f"data/fail/{file}", text)
                (self.project.root / f"data/fail/{file}.md5").unlink(missing_ok=True)
            report = eltkit.retry(next(iter(files)), self.project.root, target="pg", force=force)
            self._take(name, rows, self._status(report, name, self.reference.verdicts(name, rows, force)), True, force)
            self._judge(report)

    def _mendable(self):
        live = {
            name for name, load in self.reference.rejects.items() if any(load is own for own in self.reference.loads)
        }
        return {name for name in live if len(self.reference.named(name)) == 1}

    @precondition(lambda self: self._mendable())
    @rule(number=picks, key=st.none() | st.integers(0, 2))
    def retry_rejects(self, number, key):
        self._catch_up()
        if self._mendable():
            name = pick(self._mendable(), number)
            rows = drawn.mended(row for row in self.reference.rejects[name].rows if row[2] == BAD)
            rows = rows if key is None or self.design.shared else [(key, *row[1:]) for row in rows]
            file = drawn.file_name(self.design, name, ".rejects")
            self.project.write(f"data/fail/{file}", drawn.csv_text(self.design, rows))
            report = eltkit.retry(file, self.project.root, target="pg")
            if self._status(report, name, self.reference.verdicts_of_rejects(name, rows)) == "loaded":
                self.reference.join(name, rows)
            self._judge(report)

    @precondition(lambda self: self.reference.loads and self._rationed("unload", 4))
    @rule(number=picks)
    def unload(self, number):
        self.taken["unload"] += 1
        self._catch_up()
        name = pick({load.name for load in self.reference.loads}, number)
        report = eltkit.unload(list(drawn.files_of(self.design, name, [])), self.project.root, target="pg")
        self.reference.unload(name)
        self.owed.discard(name)
        self._judge(report)

    def _stored(self):
        if self.design.passing:
            return [Counter(self._in_target(f"SELECT * FROM {feed}")) for feed in self.design.feeds if not self.down]
        return [Counter(self.project.rows(f"FROM {feed}")) for feed in self.design.feeds]

    @precondition(lambda self: self.reference.loads and self._rationed("reload", 3))
    @rule()
    def reload(self):
        """A table equals the replay of its ledger, down to its ids and load times."""
        self.taken["reload"] += 1
        self.run()
        before = self._stored()
        self._judge(eltkit.reload(self.project.root, target="pg"))
        assert self._stored() == before

    @precondition(lambda self: self.reference.loads and self._rationed("backup", 1))
    @rule()
    def back_up(self):
        self.taken["backup"] += 1
        assert eltkit.backup(self.project.root / "backup", self.project.root).ok

    @precondition(lambda self: self.reference.loads and self._is_well() and self._rationed("engine", 2))
    @rule(restored=st.booleans())
    def engine_is_lost(self, restored):
        self.taken["engine"] += 1
        self.run()
        before, backup = self._stored(), self.project.root / "backup/warehouse.duckdb"
        (self.project.root / "warehouse.duckdb").unlink()
        if restored and backup.exists():
            shutil.copy(backup, self.project.root)
        self.run()
        assert self._stored() == before

    @precondition(
        lambda self: (
            self.reference.loads
            and self.design.mode in ("upsert", "scd2")
            and "updated_at" not in self.design.strategy
            and self._is_well()
            and not self.missing
            and self._rationed("mode", 1)
        )
    )
    @rule()
    def engine_is_lost_while_the_mode_is_edited(self):
        """Each file is recovered in the mode that it was loaded in."""
        self.taken["mode"] += 1
        self.events["mode edit"] += 1
        self.run()
        before, strategy = self._stored(), dict(self.design.strategy)
        if not strategy.pop("hard_deletes", None):
            strategy["hard_deletes"] = "invalidate"
        drawn.write_project(self.project, replace(self.design, strategy=strategy, max_errors=0), self.edition)
        (self.project.root / "warehouse.duckdb").unlink()
        report = eltkit.run(self.project.root, target="pg")
        assert report.ok, report
        assert self._stored() == before
        drawn.write_project(self.project, self.design, self.edition)
        self.run()

    @precondition(
        lambda self: self.reference.loads and self._is_well() and not self.missing and self._rationed("rules", 2)
    )
    @rule(number=st.none() | picks)
    def files_are_replayed_while_the_controlfile_is_edited(self, number):
        """An unload or a recovery reads each file by the rules that it was loaded with."""
        self.taken["rules"] += 1
        self.events["rules edit"] += 1
        self.run()
        self.project.write("controlfiles/t.ctl", drawn.CONTROLFILE.replace("a Y text", "a Y text;convert('other')"))
        if number is None:
            self.engine_is_lost(restored=True)
        else:
            self.unload(number)
        drawn.write_project(self.project, self.design, self.edition)

    def _is_well(self):
        return not (self.down or self.broken)

    @precondition(lambda self: self.reference.loads and self._is_well() and self._rationed("forget", 1))
    @rule(key=st.integers(0, 2))
    def forget(self, key):
        self.taken["forget"] += 1
        self.run()
        report = eltkit.forget(f"k = {key}", self.project.root, select="t", target="pg")
        self.reference.forget(key)
        self.accepted = set()
        self._judge(report)

    @precondition(
        lambda self: (
            self.reference.loads
            and self._is_well()
            and not (self.design.hooks or self.design.shared or self.missing)
            and self._rationed("rename", 1)
        )
    )
    @rule(only_table=st.booleans())
    def rename_and_back(self, only_table):
        self.taken["rename"] += 1
        only_table = only_table and not self.design.deletes
        self.run()
        before = self._stored()
        away = {"table": "w"} if only_table else {"name": "w", "renamed_from": "t"}
        drawn.write_project(self.project, self.design, self.edition, **away)
        assert eltkit.run(self.project.root, target="pg").ok
        assert [Counter((self._in_target if self.design.passing else self.project.rows)("SELECT * FROM w"))] == before
        drawn.write_project(self.project, self.design, self.edition, renamed_from=None if only_table else "w")
        self.run()

    @precondition(lambda self: self.reference.failed and not self.design.parts)
    @rule(number=picks)
    def dismiss(self, number):
        name = pick(self.reference.failed, number)
        assert eltkit.dismiss(drawn.file_name(self.design, name), self.project.root).ok
        del self.reference.failed[name]

    def _may_hold_up(self):
        """Where files replace each other, an owed script makes the next file wait. The reference has no such rule."""
        return self.design.deletes and "post" in self.design.hooks and self.design.target

    @precondition(lambda self: self.design.passing is None and (self.broken or self._rationed("edit", 2)))
    @rule(broken=st.sampled_from([False, False, True]))
    def edit_models(self, broken):
        self.taken["edit"] += 1
        self.edition, self.broken = self.edition + 1, broken and not self._may_hold_up()
        drawn.write_models(self.project, self.design, self.edition)
        if self.broken:
            self.project.model("sums", "SELECT nothing FROM {{ ref('t') }}", materialized="table")
        self.run()

    @precondition(lambda self: self.design.target and not self._may_hold_up() and self._rationed("outage", 4))
    @rule()
    def target_goes_or_returns(self):
        self.taken["outage"] += 1
        self.down = not self.down
        self._connect()
        self.run()

    @precondition(
        lambda self: self.design.target and not self.down and self.reference.loads and self._rationed("loss", 1)
    )
    @rule()
    def target_loses_rows(self):
        self.taken["loss"] += 1
        self.run()
        self._in_target("DELETE FROM t")
        self.run()

    @precondition(lambda self: self.inbox and self._rationed("dry run", 1))
    @rule()
    def dry_run(self):
        self.taken["dry run"] += 1

        def files():
            return {path: path.read_bytes() for path in self.project.root.rglob("*") if path.is_file()}

        before = files()
        self._check_messages(eltkit.run(self.project.root, target="pg", dry_run=True))
        assert files() == before

    def _status(self, report, name, allowed):
        statuses = {file.status for file in report.files if name_of(file.file) == name}
        assert len(statuses) == 1 and statuses <= allowed, (name, allowed, report)
        return statuses.pop()

    def _take(self, name, rows, status, retried=False, force=False):
        self.reference.take(name, rows, status, retried=retried, force=force)
        self.events[status] += 1
        if status == "loaded":
            self.accepted |= set(drawn.files_of(self.design, name, rows).items())
            self.owed.add(name)

    def _judge(self, report):
        self.events["followed"] += sum(model.followed for model in report.models)
        self._check_messages(report)
        self.ran = True
        for name in sorted(self.inbox.keys() - self.missing.keys(), key=lambda name: int(name[2:])):
            rows = self.inbox.pop(name)
            allowed = {"failed"} if name in self.damaged else self.reference.verdicts(name, rows)
            self.damaged.discard(name)
            self._take(name, rows, self._status(report, name, allowed))
        failures = self.down or self.broken or any(file.status == "failed" for file in report.files)
        assert report.ok != bool(failures), report
        self._check_tables()
        self._check_files()
        self._check_what_is_owed()
        self._check_problems()

    def _check_messages(self, report):
        assert report.errors == []
        assert "eltkit itself failed" not in json.dumps(report.to_dict())

    def _check_tables(self):
        """Each feed equals the replay of its files, each model its query, and the target the engine."""
        design = self.design
        columns = "k, a, b, day" + ", is_current" * (design.mode == "scd2")
        if self._has_dated_history():
            # A version that is deleted at its own time lasts for a microsecond.
            columns = "k, a, b, valid_from, " + ("date_trunc('second', valid_to)" if design.changes else "valid_to")
        models = drawn.models(design, self.edition)
        built = [name for name in models if design.passing is None and not (self.broken and name == "sums")]
        with self.project.engine() as engine:

            def rows(sql):
                return Counter(engine.execute(sql).fetchall())

            for feed in design.feeds:
                assert rows(f"SELECT {columns} FROM {feed}") == Counter(self.reference.rows(feed))
            for name in built:
                assert rows(f"FROM {name}") == rows(models[name][1])
            for table in [*design.feeds, *built] if design.target and not self.down else ():
                ours = Counter(map(_with_times, engine.execute(f"FROM {table}").fetchall()))
                assert Counter(map(_with_times, self._in_target(f"SELECT * FROM {table}"))) == ours

    def _in_target(self, sql):
        if self.database:
            return self.database(sql)
        with closing(sqlite3.connect(self.project.root / "copy.db", isolation_level=None)) as database:
            return database.execute(sql).fetchall()

    def _check_files(self):
        """Only half a delivery stays in the inbox, and the archive has each accepted file as it arrived."""
        assert set(map(name_of, self.project.files("incoming"))) == self.missing.keys()
        contents = ((path.name, path.read_bytes()) for path in (self.project.root / "data/archive").rglob("*.csv*"))
        archived = {(name, self.texts.get(content) or content.decode(errors="replace")) for name, content in contents}
        assert {(Path(file).name, text) for file, text in self.accepted} <= archived

    def _check_what_is_owed(self):
        """A sender hears `pass`, and a script runs, once the rows have gone all the way and not before."""
        replies = {path: json.loads(path.read_text()) for path in (self.project.root / "replies").rglob("*.json")}
        passed = {name_of(reply["file"]) for reply in replies.values() if reply["status"] == "pass"}
        log = self.project.root / "posted.txt"
        posted = set(map(name_of, log.read_text().split())) if log.exists() else set()
        if self.down or self.broken:
            assert not passed
            # Between two files, a script goes ahead of the models.
            assert not (posted and self.down)
        else:
            assert self.owed <= passed | set(map(name_of, map(str, replies)))
            assert self.owed <= posted or "post" not in self.design.hooks or not self.design.target
            self.owed = set()
        for path in [*replies, log]:
            path.unlink(missing_ok=True)

    def _check_problems(self):
        status, reference = eltkit.status(self.project.root, target="pg"), self.reference
        files = {(name_of(own.file), "rejects" in own.file) for own in status.open if own.code == "file"}
        assert files == {(name, False) for name in reference.failed} | {(name, True) for name in reference.rejects}
        expected = {"file": files, "publish": self.down, "model": self.broken, "waiting": self.missing}
        # A model that is broken is not published, so an earlier failure to publish it stands.
        found = [own for own in status.open if not (self.broken and (own.code, own.node) == ("publish", "sums"))]
        assert {problem.code for problem in found} == {code for code, there in expected.items() if there}


class PassingDeliveries(Deliveries):
    """The same events, and a few more, for a feed whose rows leave the engine."""

    @initialize(design=drawn.designs(passing=True))
    def draw_project(self, design):
        super().draw_project(design)

    @precondition(lambda self: self.reference.loads and self._rationed("keep_rows", 2))
    @rule()
    def keep_rows_changes(self):
        self.taken["keep_rows"] += 1
        self.events["keep_rows"] += 1
        self.design = replace(self.design, passing=not self.design.passing)
        drawn.write_project(self.project, self.design)
        self.run()

    @precondition(lambda self: self.reference.loads and not self.down and self._rationed("visit", 3))
    @rule()
    def lake_catches_up_and_leaves_the_profile(self):
        """It is new at first, and then behind by whatever has happened since."""
        self.taken["visit"] += 1
        self.events["lake"] += 1
        self.run()
        lake = places.Lake("lake", {"type": "lake", "path": str(self.project.root / "lake")})
        self.project.output("lake", lake.output)
        self._connect()
        assert eltkit.run(self.project.root, target="lake").ok
        for feed in self.design.feeds:
            found = Counter((row["k"], row["a"], row["b"], row["day"]) for row in lake.rows(feed))
            assert found == Counter(self.reference.rows(feed))
        assert eltkit.verify(self.project.root, target="lake").ok
        del self.project.outputs["lake"]
        self._connect()

    @precondition(lambda self: self.reference.loads and not self.down and self._rationed("repair", 1))
    @rule(key=st.integers(0, 2))
    def target_is_changed_by_hand_and_repaired(self, key):
        self.taken["repair"] += 1
        self.run()
        self._in_target(f"UPDATE t SET a = 'bent' WHERE k = {key}")
        bent = any(row[0] == key for row in self.reference.rows("t"))
        assert eltkit.verify(self.project.root, target="pg").ok != bent
        assert eltkit.verify(self.project.root, target="pg", repair=True).ok
        self._check_tables()

    def _check_tables(self):
        """The target has every row, and the engine only some that a target which is down has yet to take."""
        if not self.design.passing:
            super()._check_tables()
            return
        for feed in self.design.feeds:
            query, expected = f"SELECT k, a, b, day FROM {feed}", Counter(self.reference.rows(feed))
            assert Counter(self.project.rows(query)) <= (expected if self.down else Counter())
            assert self.down or Counter(map(_with_times, self._in_target(query))) == expected


def _with_times(row):
    """SQLite keeps times as text."""
    return tuple(datetime.fromisoformat(cell) if isinstance(cell, str) and cell[0].isdigit() else cell for cell in row)


@pytest.mark.parametrize(("kind", "share"), [(Deliveries, 1), (PassingDeliveries, 0.5)], ids=["kept", "passing"])
def test_the_invariants_hold_through_any_events(postgres_server, kind, share, monkeypatch):
    monkeypatch.setattr("eltkit.engine.released.PORTION_ROWS", 4)
    follow_at_any_size(monkeypatch)
    # These few rows take the ways that are meant for millions.
    for name, rows in (("table._SMALL_TABLE", 1), ("table._SHARE_ROWS", 1), ("changes._LARGE_TABLE", 0)):
        monkeypatch.setattr(f"eltkit.engine.{name}", rows)
    for name, value in (("_FEW_TO_MANY", 1.2), ("_VALUES_TO_ALIGN", 1), ("_WORTH_ALIGNING", 0.3)):
        monkeypatch.setattr(f"eltkit.engine.table.{name}", value)
    monkeypatch.setattr("eltkit.engine.alignment._STRETCH_ROWS", 2)
    events = Counter()
    with crashing_runs("follow") as run, encryption.keyring() as supplier:
        run_seeded(lambda: kind(postgres_server.port, run, events, supplier), share=share)
    print(dict(events))
    assert events["loaded"] > 0 and events["failed"] > 0
    assert events["followed"] > 0 or kind is PassingDeliveries
