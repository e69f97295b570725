"""Loading the waiting files of one feed, or of one team of feeds, a transaction at a time."""

import time
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from eltkit.engine.receipts import Receipt, last_numbers, mark_archived, receipts_of, set_last_numbers
from eltkit.engine.released import ReleasedFiles
from eltkit.engine.rules import lookups
from eltkit.engine.schema import awaits_first_file
from eltkit.engine.width import WIDE, has_room, make_room, sparing
from eltkit.errors import EltkitError, LedgerMovedError, MachineError, plural
from eltkit.inboxes.inbox import as_pulled
from eltkit.inboxes.incoming import IncomingFile
from eltkit.ledger.baseline import start_record
from eltkit.ledger.order import goes_by_names
from eltkit.load import archive
from eltkit.load.batch import Batch
from eltkit.load.feed_tables import bring_in_step, prepare_table, require_own_table
from eltkit.load.file_load import FileLoad, loads_for
from eltkit.load.file_scan import FileScan, fail_together
from eltkit.load.groups import LoadGroup, gather
from eltkit.load.late_files import LateFiles
from eltkit.load.rejects import hold_back
from eltkit.load.validator import Validator
from eltkit.project.feeds import Feed
from eltkit.project.names import TableName
from eltkit.project.node import Node
from eltkit.project.text import shown
from eltkit.results import FileResult
from eltkit.session import Session, StartOver, explain
from eltkit.sql.text import qualified

if TYPE_CHECKING:
    from eltkit.load.file_hooks import FileHooks

# A crash loses at most one batch's work, and a batch's errors are held in memory.
_BATCH_FILES = 2000
_BATCH_BYTES = 1 << 29
# Rows can leave the engine only between batches, and a compressed file holds many times its size.
_PASSING_BATCH_BYTES = 1 << 25

# It is told which files of each table have been moved to the archive.
MarkMoved = Callable[[Mapping[TableName, list[str]]], None]


@dataclass(frozen=True)
class CommittedBatch:
    """The verdicts of the files that one transaction dealt with. After a `fatal` one, later files must wait."""

    results: list[FileResult]
    fatal: bool


def _by_file(file_loads: Iterable[FileLoad]) -> list[list[FileLoad]]:
    files = defaultdict[Path, list[FileLoad]](list)
    for file_load in file_loads:
        files[file_load.path].append(file_load)
    return list(files.values())


def _require_unchanged(file_loads: Iterable[FileLoad]) -> None:
    """A merge takes a while, and a file that is overwritten meanwhile could never be archived as it was loaded."""
    for own in (own for own in file_loads if own.result.status == "loaded" and own.original.changed):
        raise MachineError(f"{own.result.file}: it changed while it was being loaded.")


class Loader:
    """The waiting files of a feed and of the `team` that loads with it. Closing it reports those that still wait."""

    def __init__(self, session: Session, feed: Feed, files: Sequence[IncomingFile]) -> None:
        project = session.project
        team = [project.feeds[node.name] for node in project.graph.in_order(set(feed.team))] or [feed]
        self.session, self.files, self.team = session, files, [as_pulled(mate) for mate in team]
        # The loads that have no verdict yet.
        self.queue = deque(file_load for file in files for file_load in loads_for(file, project))
        self.receipts = {mate.name: receipts_of(session.project, session.engine, mate) for mate in team}
        self.late_files = {mate.name: LateFiles(session, mate) for mate in self.team}
        self.validators: dict[str, Validator] = {}
        self.hooks: dict[str, FileHooks] = {}

    @property
    def waiting(self) -> int:
        """How many files have no verdict yet."""
        return len({file_load.incoming.path for file_load in self.queue})

    def prepare(self, unready: Sequence[str]) -> None:
        """Bring the tables in step with the project, files or none. `unready` models are ones that the rules need."""
        if not self.team[0].by_default:
            bring_in_step(self.session, self.team)
        elif self.queue:
            require_own_table(self.session, self.team[0])
        if self.queue and unready:
            raise EltkitError(f"its references rule needs the model {unready[0]}, which is not built.")
        if self.queue:
            self._put_in_order()
        for feed in self.team if self.queue else ():
            if self.session.engine.state(self.session.project.table(feed)).load.borrowed:
                with self.session.engine.transaction():
                    start_record(self.session.project, self.session.engine, self.session.journal, feed)

    def _put_in_order(self) -> None:
        """Sort the files as they are to apply, so that few are late. Raises AmbiguousOrderError."""
        ordering = [feed for feed in self.team if goes_by_names(feed)]
        places = {file.path: at for at, file in enumerate(self.files)}
        for feed in ordering:
            receipts, first = self.receipts[feed.name], last_numbers(self.session.engine)[1] + 1
            own = [load for load in self.queue if load.feed.name == feed.name and not load.incoming.force]
            new = [
                Receipt(
                    feed.name,
                    load.name,
                    load.result.file,
                    "",
                    0,
                    0,
                    0,
                    0,
                    serial=receipts.last_serial + at + 1,
                    turn=first + at,
                )
                for at, load in enumerate(own)
            ]
            ranks = self.late_files[feed.name].ranks(new)[0]
            slots = sorted(places[load.path] for load in own)
            places |= {
                own[at].path: slot
                for slot, at in zip(slots, sorted(range(len(own)), key=ranks.__getitem__), strict=True)
            }
        self.files = sorted(self.files, key=lambda file: places[file.path])
        self.queue = deque(sorted(self.queue, key=lambda file_load: places[file_load.path]))

    def close(self) -> None:
        for file_load in self.queue:
            file_load.copy.discard()
        self.session.finished([FileResult(file=own.result.file, feed=own.feed.name) for own in self.queue])

    def _validator(self, feed: Feed) -> Validator:
        session = self.session
        size = sum(file_load.content.size for file_load in self.queue if file_load.feed.name == feed.name)
        allowed = lookups(session.project, feed, session.engine, self._rows_of)
        task = f"Loading {feed.name}"
        validator = Validator(session.engine, feed.layout, feed.strategy, feed.max_errors, session.observer, task, size)
        validator.lookups, validator.trial = allowed, session.dry_run
        return validator

    def _rows_of(self, node: Node) -> str:
        return qualified(self.session.project.table(node))

    def _one_at_a_time(self, feed: Feed) -> bool:
        """Each file of such a feed, or its hooks, may refer to the rows of the one before."""
        return feed.name in self.hooks or any(
            lookup.own_column for lookup in self.validators[feed.name].lookups.values()
        )

    def _batch(self, feed: Feed, group_place: int | None = None) -> Batch:
        table = prepare_table(self.session, feed)
        receipts, validator, late_files = (
            self.receipts[feed.name],
            self.validators[feed.name],
            self.late_files[feed.name],
        )
        return Batch(self.session, feed, table, receipts, validator, late_files, group_place, self.hooks.get(feed.name))

    def batches(self, commit_with: Callable[[list[FileLoad]], None]) -> Iterator[CommittedBatch]:
        """Load the files, a transaction at a time, and move each to the archive or the fail folder.

        `commit_with` is called in each transaction, once its files have their verdicts.
        """
        self.validators = {feed.name: self._validator(feed) for feed in self.team}
        if hooked := [feed for feed in self.team if feed.name in self.session.project.hooks]:
            from eltkit.load.file_hooks import FileHooks

            self.hooks = {feed.name: FileHooks(self.session, feed) for feed in hooked}
        if self.team[0].team or self.team[0].delivery:
            for group in self._whole_groups():
                yield self._commit(group, commit_with)
        else:
            while self.queue:
                yield self._commit(None, commit_with)

    def load_in_draft(self) -> list[FileLoad]:
        """Load the files of a feed that has no team or hooks, in the draft that is the session's engine.

        It gets through only if all of them go in one batch, and are accepted whole.
        """
        (feed,), engine = self.team, self.session.engine
        self._put_in_order()
        self.validators = {feed.name: self._validator(feed)}
        if self._width(file_loads := self._next_loads()) > WIDE:
            engine.require_turn()
        handled = self._batch(feed).load(file_loads)
        if len(handled) < len(self.queue) or any(
            own.result.status != "loaded" or own.result.rejected for own in handled
        ):
            engine.require_turn()
        return handled

    def take_over(self, commit: Callable[[Sequence[IncomingFile]], list[FileLoad]], mark: MarkMoved) -> bool:
        """Have the files committed as they were loaded ahead, and move them. If it returns false, nothing happened."""
        start = time.perf_counter()
        if not (file_loads := commit(self.files)):
            return False
        self.queue = deque(file_loads)
        self._finish(file_loads, start, mark)
        return True

    def _whole_groups(self) -> list[LoadGroup]:
        """The groups that have all their parts. The queue gets their loads first, and the others are reported."""
        session = self.session
        groups = sorted(gather(session, self.team, self.files), key=lambda group: group.lacks is not None)
        self.queue = deque(file_load for group in groups for file_load in group.file_loads)
        for group in groups:
            if group.lacks:
                first = group.file_loads[0]
                path = shown(first.path, session.project.root)
                session.report.warn("waiting", group.lacks, node=first.feed.name, file=path)
        return [group for group in groups if not group.lacks]

    def _commit(self, group: LoadGroup | None, commit_with: Callable[[list[FileLoad]], None]) -> CommittedBatch:
        """Load a group, or else the leading files, in one transaction."""
        start = time.perf_counter()
        self._take_back(group.file_loads if group else self._next_loads())
        try:
            handled = self._transact(group, commit_with)
        finally:
            for own in self.hooks.values():
                own.hooks.report()
        trouble = handled[-1].trouble
        self._finish(handled[:-1] if trouble else handled, start, partial(mark_archived, self.session.engine))
        if trouble:
            raise MachineError(f"{handled[-1].result.file}: {explain(trouble)}")
        dies = any(own.result.status == "failed" and own.feed.on_error == "die" for own in handled)
        return CommittedBatch([own.result for own in handled], dies or any(own.fatal for own in self.hooks.values()))

    def _take_back(self, file_loads: Sequence[FileLoad]) -> None:
        """Bring back any released files that these must be judged with, or that they may replace in adopted tables."""
        for feed in self.team:
            if ReleasedFiles(self.session.engine, self.receipts[feed.name].table):
                from eltkit.load.recall import Recall, needs_whole_rows

                recall, own = Recall(self.session, feed), [load for load in file_loads if load.feed.name == feed.name]
                names = {name for load in own if (name := load.incoming.route.original)}
                if feed.resend == "replace" and needs_whole_rows(recall.table):
                    names |= {load.name for load in own}
                if names:
                    recall.take_back({load.file_id for load in self.receipts[feed.name].named(names)})

    def _transact(self, group: LoadGroup | None, commit_with: Callable[[list[FileLoad]], None]) -> list[FileLoad]:
        session, file_loads = self.session, group.file_loads if group else self._next_loads()
        hopeful = [file_load for file_load in file_loads if not file_load.decided]
        if not has_room(session.engine, width := self._width(file_loads)):
            make_room(session.engine, session.engine_file, width)
        while True:
            try:
                with sparing(session.engine, width), session.engine.transaction():
                    handled = self._load_group(group) if group else self._batch(self.team[0]).load(file_loads)
                    _require_unchanged(handled)
                    if session.engine_path:
                        for sharing in _by_file(handled):
                            archive.keep_rejects(sharing, session.project.root)
                        if self.team[0].by_default and any(
                            file_load.result.status == "loaded" for file_load in handled
                        ):
                            archive.list_table(self.team[0], session.project.root)
                    commit_with(handled)
                return handled
            except StartOver:
                for file_load in hopeful:
                    file_load.reset()

    def _width(self, file_loads: Sequence[FileLoad]) -> int:
        """The most columns that these files' tables will have, as far as that is known before the transaction."""
        session, head = self.session, file_loads[0]
        known = [len(session.engine.state(session.project.table(feed)).columns) for feed in self.team]
        # A first file gives the table its columns, unless a hook has yet to put that file in shape.
        if awaits_first_file(session.project, session.engine, head.feed) and not head.decided and not self.hooks:
            # A file that may have a place in line must be given that before any fault is found in it.
            fresh = not self.receipts[head.feed.name].failures()
            known.append(len((head if fresh else FileScan(head.path, head.layout, None)).schema() or ()))
        return max(known)

    def _next_loads(self) -> list[FileLoad]:
        """The leading files, as long as none needs the receipt of another."""
        file_loads: dict[str, FileLoad] = {}
        size, most = 0, 1 if self._one_at_a_time(self.team[0]) else _BATCH_FILES
        enough = _BATCH_BYTES if all(feed.keep_rows for feed in self.team) else _PASSING_BATCH_BYTES
        for file_load in self.queue:
            if file_load.name in file_loads or (file_loads and file_load.incoming.route.original):
                break
            file_loads[file_load.name] = file_load
            size += file_load.content.size
            if len(file_loads) >= most or size >= enough:
                break
        return list(file_loads.values())

    def _load_group(self, group: LoadGroup) -> list[FileLoad]:
        """Every feed's files are tried, so that all the errors are known. If any fails, none is kept."""
        engine, steps = self.session.engine, group.steps
        feeds = [feed for feed in self.team if feed.name in steps]
        first_id, last_place = last_numbers(engine)
        # The records of one shared file get one file_id in every table, so that they can be joined on it.
        one_id = len(_by_file(group.file_loads)) == 1 and len({self._rows_of(feed) for feed in feeds}) == len(feeds)
        last_id = first_id
        for feed in feeds:
            if one_id:
                set_last_numbers(engine, first_id, last_place)
            self._load_step(feed, steps[feed.name], last_place + 1)
            last_id = max(last_id, last_numbers(engine)[0])
        set_last_numbers(engine, last_id, last_place + 1)
        if fail_together([file_load.result for file_load in group.file_loads]):
            engine.start_over()
            place = min(file_load.place for file_load in group.file_loads if file_load.place)
            for file_load in group.file_loads:
                file_load.place = place
            for feed in feeds:
                self._batch(feed).queue(steps[feed.name])
        elif [sharing for sharing in _by_file(group.file_loads) if hold_back(sharing)]:
            raise StartOver
        return group.file_loads

    def _load_step(self, feed: Feed, file_loads: list[FileLoad], place: int) -> None:
        for file_load in file_loads[1:]:
            file_load.follows = file_loads[0]
        done, most = 0, 1 if self._one_at_a_time(feed) and not feed.strategy.deletes else len(file_loads)
        while done < len(file_loads):
            if feed.strategy.deletes and any(file_load.good_rows for file_load in file_loads[:done]):
                file_loads[done].findings.fail(f"its columns differ from those of {file_loads[0].result.file}.")
            handled = self._batch(feed, place).load(file_loads[done : done + most])
            if trouble := handled[-1].trouble:
                raise MachineError(f"{handled[-1].result.file}: {explain(trouble)}")
            done += len(handled)

    def _finish(self, file_loads: Sequence[FileLoad], start: float, mark: MarkMoved) -> None:
        """The verdicts are committed, so they are reported even if a file then can't be moved."""
        session = self.session
        for file_load in file_loads:
            self.queue.popleft()
            file_load.conclude()
        try:
            archive.upload(session, file_loads)
            session.ledgers.write()
            if session.engine_path:
                for sharing in _by_file(file_loads):
                    archive.file_away(session, sharing)
                moved = defaultdict[TableName, list[str]](list)
                for own in (own for own in file_loads if own.result.status != "failed"):
                    moved[self.receipts[own.feed.name].table].append(own.result.file)
                mark(moved)
        except LedgerMovedError:
            # These loads do not count. The run starts again, and reports the files then.
            self.queue.clear()
            file_loads = []
            raise
        finally:
            seconds, size = time.perf_counter() - start, sum(file_load.content.size + 1 for file_load in file_loads)
            for file_load in file_loads:
                file_load.copy.discard()
                self._remark_on(file_load)
                file_load.result.seconds = seconds * (file_load.content.size + 1) / size
            session.finished([file_load.result for file_load in file_loads])

    def _remark_on(self, file_load: FileLoad) -> None:
        report, result = self.session.report, file_load.result
        file_load.report_warnings(report)
        if file_load.goes_before and result.status == "loaded":
            later = plural(file_load.goes_before, "later file")
            report.notes.append(f"{result.file} took its place before {later} of {result.feed}.")
