"""Putting archived files through the load path again: the same readers, rules, shaping hooks and strategies."""

import hashlib
import shlex
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from datetime import datetime
from functools import cached_property
from itertools import groupby, takewhile
from pathlib import Path

from eltkit.engine.key_index import KeyIndex
from eltkit.engine.receipts import Receipt, receipts_of
from eltkit.engine.table import Table
from eltkit.errors import DataError, MachineError, ReplayError, plural
from eltkit.hooks.side_tables import SideTables
from eltkit.inboxes.incoming import IncomingFile
from eltkit.load.archived import ArchivedFiles, expected_digest
from eltkit.load.derived import Provenance
from eltkit.load.file_hooks import FileHooks
from eltkit.load.file_load import FileLoad
from eltkit.load.file_scan import FileScan, WorkingCopy, router_for
from eltkit.load.readings import Reading, Readings
from eltkit.load.retyping import in_present_types, retyped_columns
from eltkit.load.shaping import fingerprints, reads_own_table, shaping_hooks, shaping_sql
from eltkit.load.validator import Validated, Validator
from eltkit.project.feeds import Feed, Tolerance
from eltkit.project.names import FILE_ID
from eltkit.project.routing import Route, delivery_name
from eltkit.results import Fault
from eltkit.session import Session, StartOver, explain
from eltkit.sql import conversions
from eltkit.sql.staging import STAGED, Staged
from eltkit.sql.text import nth
from eltkit.sql.types import Column

# As for a first load: a batch's errors are held in memory.
_BATCH_FILES = 2000
_BATCH_BYTES = 1 << 29
_QUOTED_ERRORS = 3
_EMPTY_DIGEST = hashlib.sha256().hexdigest()


class Rereader:
    """Applies one table's loads to that table or to a candidate. Each gives the rows that it first gave, or fails.

    `references` rules are left out, since they were checked against the rows of their day.
    """

    def __init__(self, session: Session, feed: Feed, *, by_todays_rules: bool = False) -> None:
        self.session, self.files = session, ArchivedFiles(session, feed)
        self.readings = Readings(session, feed, by_todays_rules=by_todays_rules)
        # Kept from one try to the next, so that a hook whose failure is ignored runs no more.
        self._hooks: dict[str, FileHooks] = {}
        self._has_probed = False
        # The last file that has lacked a nullable field.
        self.lacking: str | None = None
        # The last file of which `when` has given the feed other records than at first.
        self.rerouted: str | None = None
        # Those of the rows that each load has given, by serial.
        self.fingerprints: dict[int, str | None] = {}
        # Whether hooks' writes to other tables stay, as they must when the engine has lost what they first wrote.
        self.keeps_side_effects = False
        self._side_tables: SideTables | None = None

    def reading_of(self, load: Receipt) -> Reading:
        return self.readings.of(load, self.files.feed_of(load))

    def locate(self, loads: Sequence[Receipt], found: Mapping[int, Path] | None = None) -> Mapping[int, Path]:
        """Each load's file, by serial. Raises ReplayError if the archive lacks one."""
        found = self.files.find(loads) if found is None else found
        if missing := [load for load in loads if load.serial not in found]:
            if self.files.is_altered(missing[0]):
                raise self._altered(missing[0])
            more = f", nor {plural(len(missing) - 1, 'later file')}" if missing[1:] else ""
            cause = f"the archive no longer has {self.files.shown(missing[0])}{more}."
            raise ReplayError(cause, advice=f"Put it back. {_leaving_out(missing[0])}")
        return found

    def _altered(self, load: Receipt) -> ReplayError:
        cause = f"{self.files.shown(load)} has been altered: it is not the file that was loaded."
        return ReplayError(cause, advice=f"Put the original back. {_leaving_out(load)}")

    def _shifted(self, load: Receipt) -> ReplayError:
        cause = (
            f"rows were set aside from {self.files.shown(load)} by their lines, and today's pre scripts or settings "
            "give it other lines."
        )
        return ReplayError(cause, advice=f"Put them back, or load the file afresh. {_leaving_out(load)}")

    def apply(self, table: Table, loads: Sequence[Receipt], paths: Mapping[int, Path], only: str | None = None) -> None:
        """Apply the loads in the order given or, with `only`, just their rows for the keys that meet that condition."""
        batches = deque(self._batches(loads, paths))
        try:
            with self._sparing_side_tables(table):
                while batches:
                    for done, staged in self.read(table, batches[0], paths):
                        if table.strategy.unique_key and (staged := staged or table.stage_nothing()):
                            _merge(table, replace(staged, only=only), done, self.files.feed_of(done[0]))
                    batches.popleft()
        except StartOver:
            self._find_ignored_failures(table, batches, paths)
            raise

    def _find_ignored_failures(
        self, table: Table, batches: Iterable[Sequence[Receipt]], paths: Mapping[int, Path]
    ) -> None:
        """Try each file by itself, so that the whole replay need not start over at each one that a hook fails on."""
        if self._has_probed or reads_own_table(self.session.project, self.files.feeds[0]):
            return
        self._has_probed = True
        for batch in batches:
            self.session.engine.start_over()
            with suppress(StartOver):
                deque(self.read(table, batch, paths), 0)

    @contextmanager
    def _sparing_side_tables(self, table: Table) -> Iterator[None]:
        """Undo at the end what hooks write to other tables, unless an outer block is going to."""
        if self._side_tables or self.keeps_side_effects:
            yield
            return
        self._side_tables = SideTables(self.session.engine, table.name, self._sql)
        try:
            yield
            self._side_tables.restore()
        finally:
            self._side_tables = None

    @cached_property
    def _sql(self) -> str:
        return shaping_sql(self.session.project, self.files.feeds[0])

    def _admit(self, statement: str) -> bool:
        return not self._side_tables or self._side_tables.admit(statement)

    def read(
        self, table: Table, loads: Sequence[Receipt], paths: Mapping[int, Path]
    ) -> Iterator[tuple[Sequence[Receipt], Staged | None]]:
        """Scan one feed's files, and yield those of each scan. Rows with no key are then in the table already."""
        reading, engine = self.reading_of(loads[0]), self.session.engine
        feed, file_loads = reading.feed, [self.file_load(load, paths[load.serial], reading) for load in loads]
        hooks = self._hooks_of(feed, table) if reading.runs_hooks else None
        size = sum(own.content.size for own in file_loads)
        task = f"Replaying {feed.name}"
        validator = Validator(engine, feed.layout, feed.strategy, Tolerance(), self.session.observer, task, size)
        validator.trial = self.session.dry_run

        def destination(columns: Sequence[Column], _: FileScan) -> str:
            retyped = retyped_columns(table, columns) if reading.is_earlier else {}
            table.conform([retyped.get(own, own) for own in columns], declared=feed.layout.controlfile is not None)
            return STAGED if retyped or (hooks and hooks.wants_rows) else table.sql

        with self._refusing_for_hooks(file_loads), self._sparing_side_tables(table), ExitStack() as stack:
            stack.enter_context(engine.hook_state.of_one_file())
            for file_load, load in zip(file_loads, loads, strict=True):
                stack.callback(file_load.copy.discard)
                file_load.follows = file_loads[0] if file_load is not file_loads[0] and load.delivery else None
                if hooks:
                    self.run_scripts(file_load, load, table)
                    hooks.run_pre_sql(file_load, load.file_id)
            pending, done = deque[FileScan](file_loads), 0
            while pending:
                ids = [load.file_id for load in loads[done:]]
                validated = validator.validate(pending, ids[0], destination, ids if len(ids) > 1 else ())
                scanned = slice(done, done := done + len(validated.file_scans))
                for file_load, load in zip(file_loads[scanned], loads[scanned], strict=True):
                    self._judge(file_load, load)
                if hooks and hooks.wants_rows:
                    hooks.staged(file_loads[scanned], validated, validator, table, ids[0])
                numbers = (range(ids[0], ids[0] + len(ids)) if validated.staged else ids)[: len(loads[scanned])]
                if hooks:
                    hooks.note_fingerprints(file_loads[scanned], table, validated, numbers)
                elif self._is_fingerprinted(loads[0]):
                    # The hooks have been removed, and may have changed its rows.
                    prints = fingerprints(table, validated.staged, numbers)
                    for file_load, own in zip(file_loads[scanned], prints, strict=True):
                        file_load.fingerprint = own
                if reading.is_earlier and validated.staged:
                    validated.staged = in_present_types(table, validated.staged, reading, loads[scanned][0])
                _store_keyless(table, validated, ids)
                for file_load, load in zip(file_loads[scanned], loads[scanned], strict=True):
                    self.fingerprints[load.serial] = file_load.fingerprint
                yield loads[scanned], validated.staged

    def _batches(self, loads: Sequence[Receipt], paths: Mapping[int, Path]) -> Iterator[list[Receipt]]:
        """Runs of files that are read alike. With hooks they go singly, but for a delivery that is the whole truth."""
        for feed, own in groupby(loads, self.files.feed_of):
            batch, size = list[Receipt](), 0
            for unit in units(list(own), feed):
                is_full = len(batch) >= _BATCH_FILES or size >= _BATCH_BYTES
                if batch and (unit[1:] or is_full or not self._can_share_a_scan(batch[0], unit[0])):
                    yield batch
                    batch, size = [], 0
                batch += unit
                size += sum(paths[load.serial].stat().st_size for load in unit)
            yield batch

    def _can_share_a_scan(self, first: Receipt, other: Receipt) -> bool:
        reading = self.reading_of(first)
        if reading is not self.reading_of(other) or (reading.runs_hooks and self._is_hooked(reading.feed)):
            return False
        return not (self._is_fingerprinted(first) or self._is_fingerprinted(other))

    def _is_fingerprinted(self, load: Receipt) -> bool:
        """Whether hooks have shaped the load, and it must give the same rows again."""
        return bool(load.fingerprint) and not self.readings.by_todays_rules

    def with_ignored_hooks(self, loads: Sequence[Receipt]) -> list[Receipt]:
        """Those of the loads that have been read without a hook, since it failed."""
        ignored = {key for own in self._hooks.values() for key in own.hooks.ignored_in_replay}
        return [load for load in loads if (load.file, load.file_id) in ignored]

    def _is_hooked(self, feed: Feed) -> bool:
        return bool(shaping_hooks(self.session.project, feed))

    def _hooks_of(self, feed: Feed, table: Table) -> FileHooks | None:
        if not self._is_hooked(feed):
            return None
        if feed.name not in self._hooks or self._hooks[feed.name].hooks.replaying != table.name:
            self._hooks[feed.name] = FileHooks(self.session, feed, table.name)
            self._hooks[feed.name].hooks.admits = self._admit
        self._hooks[feed.name].feed = feed
        return self._hooks[feed.name]

    def run_scripts(self, file_load: FileLoad, load: Receipt, table: Table) -> None:
        """Run a file's `pre` scripts. The feeds that share it run theirs on one copy, in turn."""
        project, feed = self.session.project, file_load.feed
        if not self.reading_of(load).runs_hooks:
            return
        earlier = takewhile(lambda node: node.name != feed.name, project.graph.in_order(set(feed.sharers)))
        for own in (*(project.feeds[node.name] for node in earlier), feed):
            if hooks := self._hooks_of(own, table):
                with self._refusing_for_hooks([file_load]):
                    hooks.run_pre_scripts(file_load, load.file_id)

    @contextmanager
    def _refusing_for_hooks(self, file_loads: Sequence[FileLoad]) -> Iterator[None]:
        try:
            yield
        except StartOver:
            for own in file_loads:
                if faults := [fault for hooks in self._hooks.values() for fault in hooks.faults_of(own)]:
                    raise ReplayError(f"{own.result.file} can't be loaded again: {faults[0].message}") from None
            raise

    def file_load(self, load: Receipt, path: Path, reading: Reading) -> FileLoad:
        feed = reading.feed
        incoming = IncomingFile(path, Route(feed, load.name, load.original))
        file_load = FileLoad(incoming, feed, router_for(path, reading.sharers), WorkingCopy(path, load.file))
        file_load.copy.file_scans.append(file_load)
        file_load.result.file, file_load.left_out = load.file, load.set_aside or ()
        file_load.shaped = file_load.shaped or load.shaped
        file_load.replay(whole=not (load.set_aside or load.rewritten or load.original))
        file_load.is_emptied = load.rewritten == _EMPTY_DIGEST
        file_load.provenance = Provenance(load.came_as or load.file, datetime.fromisoformat(load.loaded_at or ""))
        return file_load

    def _judge(self, file_load: FileLoad, load: Receipt) -> None:
        findings = file_load.findings
        if file_load.trouble:
            raise MachineError(f"{load.file}: {explain(file_load.trouble)}")
        try:
            intact = file_load.original.digest_like(expected := expected_digest(load)) == expected
        except DataError:
            intact = False
        if not intact:
            raise self._altered(load)
        if file_load.read_layout is not file_load.layout:
            self.lacking = load.file
        # The first release only counted the rows that it set aside.
        known = load.rejected if load.set_aside is None else len(set(findings.bad_lines).intersection(load.set_aside))
        if findings.fatal or findings.bad_rows != known:
            cause = f"{plural(known, 'row')} were set aside from it, and it is not known which."
            if findings.fatal or findings.bad_rows > known:
                errors = "; ".join(map(_described, findings.errors[:_QUOTED_ERRORS]))
                cause = f"{plural(findings.error_count, 'error')}: {errors.removesuffix('.')}."
            rules, advice = "today's rules", "Change the rules so that it does."
            if self.reading_of(load).is_earlier:
                rules = "the rules that first read it"
                advice = f"To read all the files by today's rules, run eltkit reload --select {file_load.feed.name}."
            cause = f"{self.files.shown(load)} does not load under {rules}. {cause}"
            raise ReplayError(cause, advice=f"{advice} {_leaving_out(load)}")
        is_shaped = load.fingerprint or file_load.content is not file_load.original
        has_other_lines = not load.rewritten and load.line_sum not in (None, file_load.stored_line_sum)
        if is_shaped and has_other_lines:
            raise self._shifted(load)
        has_other_count = not (is_shaped or load.rewritten or load.set_aside) and file_load.rows != load.rows
        if file_load.feed.sharers and not load.original and (has_other_lines or has_other_count):
            self.rerouted = load.file
            self._require_takers(file_load, load)

    def _require_takers(self, file_load: FileLoad, load: Receipt) -> None:
        """A feed that has come to share the file since would not read it, so its records would be in no table."""
        project, engine = self.session.project, self.session.engine
        for name in file_load.feed.sharers:
            share = file_load.router and file_load.router.share(name)
            known = receipts_of(project, engine, project.feeds[name]).named([load.name])
            if share and share.taken and all(own.digest != load.digest for own in known):
                raise ReplayError(
                    f"today's when gives records of {load.file} to {name}, which has not loaded that file.",
                    advice="Copy such files from the archive to the inbox, and run. If the engine is being recovered, "
                    "first run once with rules.csv as it was.",
                )


def _described(fault: Fault) -> str:
    place = [
        f"line {fault.line}" if fault.line else "",
        fault.field,
        "" if fault.value is None else f'"{fault.value[:60]}"',
    ]
    return f"{' '.join(filter(None, place))}: {fault.cause}".removeprefix(": ")


def _leaving_out(load: Receipt) -> str:
    name = shlex.quote(f"{load.original or load.name}@{load.file_id}")
    return f"To go on without its rows: eltkit unload {name} --force"


def units(loads: Sequence[Receipt], feed: Feed) -> list[list[Receipt]]:
    """The loads one by one or, where each is the whole truth, by delivery and with their mended rows."""
    found = list[list[Receipt]]()
    for load in loads:
        if found and feed.strategy.deletes and _belongs_with(found[-1], load, feed):
            found[-1].append(load)
        else:
            found.append([load])
    return found


def _belongs_with(unit: Sequence[Receipt], load: Receipt, feed: Feed) -> bool:
    if load.original:
        return any(own.file_id == load.file_id for own in unit)
    if load.delivery or unit[0].delivery:
        return load.delivery == unit[0].delivery
    # These were loaded before the feed had deliveries.
    name = delivery_name(feed, load.file)
    return bool(name) and name == delivery_name(feed, unit[0].file) and all(own.name != load.name for own in unit)


def _merge(table: Table, staged: Staged, loads: Sequence[Receipt], feed: Feed) -> None:
    numbers = {load.serial: number for number, load in enumerate(loads, loads[0].file_id)}
    staged = replace(staged, stamps={numbers[load.serial]: load.stamp for load in loads})
    for unit in units(loads, feed) if staged.one_at_a_time else [loads]:
        table.apply(staged.of([numbers[load.serial] for load in unit]))
    if not staged.only:
        KeyIndex(table).add(staged.of(list(numbers.values())))


def _store_keyless(table: Table, validated: Validated, ids: Sequence[int]) -> None:
    if validated.staged and not table.strategy.unique_key:
        file_id = nth(f"{FILE_ID} - {ids[0]}", map(str, ids), "BIGINT")
        columns = conversions.in_types(validated.staged.columns, table.columns)
        table.engine.execute(f"INSERT INTO {table.sql} BY NAME SELECT {columns}, {file_id} AS {FILE_ID} FROM {STAGED}")
