"""Loading the waiting files of one feed, or of one team of feeds, a transaction at a time."""

import time
from collections import defaultdict, deque
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from eltkit.engine.dues import clear_dues
from eltkit.engine.receipts import last_numbers, set_last_numbers
from eltkit.engine.width import has_room, make_room, sparing
from eltkit.errors import EltkitError, MachineError, ProjectError, plural
from eltkit.flow.loading import filing
from eltkit.flow.loading.admission import Attempt, attempts_for
from eltkit.flow.loading.arrivals import Arrival
from eltkit.flow.loading.batch import Batch
from eltkit.flow.loading.controlfiles import lookups
from eltkit.flow.loading.examiner import Examiner
from eltkit.flow.loading.feed_tables import (
    awaits_first_file,
    bring_in_step,
    default_feeds,
    prepare_table,
    receipts_of,
    require_own_table,
)
from eltkit.flow.loading.reading import Reading, fail_together
from eltkit.flow.loading.units import Unit, gather
from eltkit.flow.receiving.doorstep import calls_for, clear_server, is_called, jobs_after, take_files
from eltkit.flow.session import Session, StartOver, explain, has_listeners
from eltkit.inboxes.inlets import as_pulled, kind_of
from eltkit.project.feeds import Feed
from eltkit.project.node import Node
from eltkit.project.text import shown
from eltkit.results import FileResult
from eltkit.sql.text import qualified

if TYPE_CHECKING:
    from eltkit.flow.hooking.file_hooks import FileHooks
    from eltkit.flow.operating.attendant import Attendant

# A crash loses at most one batch's work, and a batch's errors are held in memory.
_BATCH_FILES = 2000
_BATCH_BYTES = 1 << 29


def load_feed(session: Session, feed: Feed, retried: Sequence[Arrival], unready: Sequence[str]) -> bool:
    """Returns whether every file is now loaded or a duplicate. `unready` models are ones that its rules need."""
    intake, calls = session.intake, [call for call in calls_for(session, feed) if not call.waits]
    if intake.resting and not (calls and feed.name in intake.callers):
        # So that a job which was waiting for a target to come back is called for.
        return any(calls_for(session, session.project.feeds[job]) for job in jobs_after(session, feed.name))
    if intake.watching and feed.operations.schedule and not is_called(session, feed):
        return False
    if passed := _take_turn(session, feed, retried, unready):
        clear_dues(session.engine, calls)
    return passed


def _take_turn(session: Session, feed: Feed, retried: Sequence[Arrival], unready: Sequence[str]) -> bool:
    hooks = session.project.hooks.get(feed.name, ())
    try:
        arrivals, complete = take_files(session, feed)
    except ProjectError:
        raise
    except Exception as error:
        session.fail_feed(feed.name, explain(error))
        return False
    if hooks and not retried and not arrivals and complete:
        from eltkit.flow.hooking.jobs import is_job, run_job

        if is_job(session, feed):
            return is_called(session, feed) and run_job(session, feed)
    passed = _load_files(session, feed, [*retried, *arrivals], unready)
    if arrivals:
        clear_server(session, feed)
    return passed and complete


def _load_files(session: Session, feed: Feed, arrivals: Sequence[Arrival], unready: Sequence[str]) -> bool:
    if feed.is_default_rule:
        outcomes = [_load_files(session, *own, unready) for own in default_feeds(session, feed, arrivals)]
        return all(outcomes)
    project = session.project
    team = [project.feeds[node.name] for node in project.graph.in_order(set(feed.team))] or [feed]
    team = [as_pulled(mate) for mate in team]
    queue = deque(attempt for arrival in arrivals for attempt in attempts_for(arrival, project))
    try:
        if not feed.by_default:
            bring_in_step(session, team)
        elif queue:
            require_own_table(session, feed)
        if queue and unready:
            raise EltkitError(f"its references rule needs the model {unready[0]}, which is not built.")
        attended = any(mate.name in project.hooks for mate in team)
        return not (queue or attended) or _Loader(session, team, queue).load_all(arrivals)
    except ProjectError:
        raise
    except Exception as error:
        left = f" {plural(len(_by_file(queue)), 'file')} left waiting." if queue else ""
        session.fail_feed(feed.name, f"{explain(error).removesuffix('.')}.{left}")
        return False
    finally:
        for attempt in queue:
            attempt.copy.discard()
        session.finished([FileResult(file=attempt.result.file, feed=attempt.feed.name) for attempt in queue])


def _by_file(attempts: Iterable[Attempt]) -> list[list[Attempt]]:
    files = defaultdict[Path, list[Attempt]](list)
    for attempt in attempts:
        files[attempt.path].append(attempt)
    return list(files.values())


def attendant_for(session: Session, team: list[Feed]) -> "Attendant | None":
    project = session.project
    busy = (feed.name in project.hooks or feed.operations.reply or kind_of(feed) == "remote" for feed in team)
    if not any(busy) and not any(jobs_after(session, feed.name) for feed in team) and not has_listeners(project):
        return None
    from eltkit.flow.operating.attendant import Attendant

    return Attendant(session, team)


class _Loader:
    """`queue` holds the attempts that have no verdict yet."""

    def __init__(self, session: Session, team: list[Feed], queue: deque[Attempt]) -> None:
        self.session, self.team, self.queue = session, team, queue
        self.all_passed = True
        self.receipts = {feed.name: receipts_of(session, feed) for feed in team}
        self.examiners = {feed.name: self._examiner(feed) for feed in team}
        self.attendant = attendant_for(session, team)

    def _examiner(self, feed: Feed) -> Examiner:
        session = self.session
        size = sum(attempt.content.size for attempt in self.queue if attempt.feed.name == feed.name)
        allowed = lookups(session.project, feed, session.engine, self._rows_of)
        task = f"Loading {feed.name}"
        return Examiner(
            session.engine, feed.layout, feed.strategy, feed.max_errors, session.observer, task, size, allowed
        )

    def _rows_of(self, node: Node) -> str:
        return qualified(self.session.project.table(node))

    def _hooks(self, feed: Feed) -> "FileHooks | None":
        return self.attendant.hooks.get(feed.name) if self.attendant else None

    def _one_at_a_time(self, feed: Feed) -> bool:
        """Each file of such a feed, or its hooks, may refer to the rows of the one before."""
        return bool(self._hooks(feed)) or any(
            lookup.own_column for lookup in self.examiners[feed.name].lookups.values()
        )

    def _batch(self, feed: Feed, unit_place: int | None = None) -> Batch:
        table = prepare_table(self.session, feed)
        return Batch(feed, table, self.receipts[feed.name], self.examiners[feed.name], unit_place, self._hooks(feed))

    def load_all(self, arrivals: Sequence[Arrival]) -> bool:
        session, feed = self.session, self.team[0]
        if not self.queue:
            return not self.attendant or self.attendant.after_commit([], more=False)[0]
        if self.attendant and not self.attendant.may_start():
            return False
        if not feed.team and not feed.delivery:
            while self.queue and self._commit(None):
                pass
            return self.all_passed and not self.queue
        units = sorted(gather(session, self.team, arrivals), key=lambda unit: unit.lacks is not None)
        self.queue.clear()
        self.queue.extend(attempt for unit in units for attempt in unit.attempts)
        for unit in (unit for unit in units if unit.lacks):
            first = shown(unit.attempts[0].path, session.project.root)
            session.report.warn("waiting", str(unit.lacks), node=unit.attempts[0].feed.name, file=first)
        return all(self._commit(unit) for unit in units if not unit.lacks) and self.all_passed and not self.queue

    def _commit(self, unit: Unit | None) -> bool:
        """Load a unit, or else the leading files, in one transaction. Returns whether to go on."""
        start = time.perf_counter()
        try:
            handled = self._transact(unit)
        finally:
            if self.attendant:
                self.attendant.report()
        trouble = handled[-1].trouble
        self._finish(handled[:-1] if trouble else handled, start)
        if trouble:
            raise MachineError(f"{handled[-1].result.file}: {explain(trouble)}")
        failed = [attempt for attempt in handled if attempt.result.status == "failed"]
        passed, go_on = self.attendant.after_commit(handled, more=bool(self.queue)) if self.attendant else (True, True)
        self.all_passed &= passed and not failed
        return go_on and not any(attempt.feed.on_error == "die" for attempt in failed)

    def _transact(self, unit: Unit | None) -> list[Attempt]:
        session, attempts = self.session, unit.attempts if unit else self._next_attempts()
        hopeful = [attempt for attempt in attempts if not attempt.decided]
        if not has_room(session.engine, width := self._width(attempts)):
            make_room(session.engine, session.engine_file, width)
        while True:
            try:
                with sparing(session.engine, width), session.engine.transaction():
                    handled = self._load_unit(unit) if unit else self._batch(self.team[0]).load(attempts)
                    if session.engine_path:
                        for sharing in _by_file(handled):
                            filing.keep_rejects(sharing, session.project.root)
                        if self.team[0].by_default and any(attempt.result.status == "loaded" for attempt in handled):
                            filing.list_table(self.team[0], session.project.root)
                    if self.attendant:
                        self.attendant.before_commit(handled)
                return handled
            except StartOver:
                for attempt in hopeful:
                    attempt.reset()

    def _width(self, attempts: Sequence[Attempt]) -> int:
        """The most columns that these files' tables will have, as far as that is known before the transaction."""
        session, head = self.session, attempts[0]
        known = [len(session.engine.state(session.project.table(feed)).columns) for feed in self.team]
        # A first file gives the table its columns, unless a hook has yet to put that file in shape.
        if awaits_first_file(session, head.feed) and not head.decided and not any(map(self._hooks, self.team)):
            # A file that may have a place in line must be given that before any fault is found in it.
            fresh = not self.receipts[head.feed.name].failures()
            known.append(len((head if fresh else Reading(head.path, head.layout, None)).schema() or ()))
        return max(known)

    def _next_attempts(self) -> list[Attempt]:
        """The leading files, as long as none needs the receipt of another."""
        attempts: dict[str, Attempt] = {}
        size, most = 0, 1 if self._one_at_a_time(self.team[0]) else _BATCH_FILES
        for attempt in self.queue:
            if attempt.name in attempts or (attempts and attempt.arrival.route.original):
                break
            attempts[attempt.name] = attempt
            size += attempt.content.size
            if len(attempts) >= most or size >= _BATCH_BYTES:
                break
        return list(attempts.values())

    def _load_unit(self, unit: Unit) -> list[Attempt]:
        """Every feed's files are tried, so that all the errors are known. If any fails, none is kept."""
        engine, steps = self.session.engine, unit.steps
        feeds = [feed for feed in self.team if feed.name in steps]
        first_id, last_place = last_numbers(engine)
        # The records of one shared file get one file_id in every table, so that they can be joined on it.
        one_id = len(_by_file(unit.attempts)) == 1 and len({self._rows_of(feed) for feed in feeds}) == len(feeds)
        last_id = first_id
        for feed in feeds:
            if one_id:
                set_last_numbers(engine, first_id, last_place)
            self._load_step(feed, steps[feed.name], last_place + 1)
            last_id = max(last_id, last_numbers(engine)[0])
        set_last_numbers(engine, last_id, last_place + 1)
        if fail_together([attempt.result for attempt in unit.attempts]):
            engine.start_over()
            place = min(attempt.place for attempt in unit.attempts if attempt.place)
            for attempt in unit.attempts:
                attempt.place = place
            for feed in feeds:
                self._batch(feed).queue(steps[feed.name])
        return unit.attempts

    def _load_step(self, feed: Feed, attempts: list[Attempt], place: int) -> None:
        for attempt in attempts[1:]:
            attempt.follows = attempts[0]
        done, most = 0, 1 if self._one_at_a_time(feed) and not feed.strategy.deletes else len(attempts)
        while done < len(attempts):
            if feed.strategy.deletes and any(attempt.good_rows for attempt in attempts[:done]):
                attempts[done].findings.fail(f"its columns differ from those of {attempts[0].result.file}.")
            handled = self._batch(feed, place).load(attempts[done : done + most])
            if trouble := handled[-1].trouble:
                raise MachineError(f"{handled[-1].result.file}: {explain(trouble)}")
            done += len(handled)

    def _finish(self, attempts: Sequence[Attempt], start: float) -> None:
        """The verdicts are committed, so they are reported even if a file then can't be moved."""
        session = self.session
        for attempt in attempts:
            self.queue.popleft()
            attempt.conclude()
            attempt.report_warnings(session.report)
        try:
            if session.engine_path:
                for sharing in _by_file(attempts):
                    filing.file_away(sharing, session.project.root)
                for name, receipts in self.receipts.items():
                    results = [attempt.result for attempt in attempts if attempt.feed.name == name]
                    if archived := [result.file for result in results if result.status != "failed"]:
                        receipts.mark_archived(archived)
        finally:
            seconds, size = time.perf_counter() - start, sum(attempt.content.size + 1 for attempt in attempts)
            for attempt in attempts:
                attempt.copy.discard()
                attempt.result.seconds = seconds * (attempt.content.size + 1) / size
            session.finished([attempt.result for attempt in attempts])
