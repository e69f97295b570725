"""Giving tables the loads that their ledgers have and the engine lacks."""

import glob
import re
from collections.abc import Sequence
from functools import partial

from eltkit.engine.receipts import Receipt, feeds_of
from eltkit.engine.state import Period
from eltkit.errors import plural
from eltkit.load.controlfiles import declared_columns
from eltkit.load.periods import are_all_of, as_it_was, by_period, restore_marks, settings_of, strategy_of
from eltkit.load.recall import Recall, passes_through, replay_in_portions
from eltkit.load.replay import Replay, in_one_transaction
from eltkit.load.rule_changes import require_same_routing
from eltkit.load.shaping import feeds_read
from eltkit.project.feeds import Feed
from eltkit.project.project import Project
from eltkit.results import Difference, TableChange
from eltkit.session import Session


class Recovery(Replay):
    """A replay that applies each file in the mode that it was loaded in. Its own is that of one `period`."""

    def __init__(self, today: Replay, period: Period) -> None:
        then = partial(as_it_was, period=period, must_fit=not today.reader.readings.cover_all_loads)
        super().__init__(today.session, then(today.feed))
        feeds = [then(own) for own in feeds_of(self.session.project, today.feed)]
        # The reader outlasts a start over, and so knows which hooks to leave out.
        self.reader, self._today, self._period = today.reader, today, period
        self.reader.files.feeds, self.receipts.owner = feeds, feeds[0]

    def recover(self, periods: Sequence[Period]) -> Difference:
        """Give the table what its receipts say that it lacks, with the ids that the engine which made them gave."""
        state, live = self.engine.state(self.table.name, change=True).load, self.receipts.live()
        self.refuse_if_edited()
        is_in_period = state.applied and state.applied > self._period["after"]
        if is_in_period and not (self.strategy.only_last_counts or self.table.released):
            found = self._extend([load for load in live if load.serial > (state.applied or 0)])
        else:
            # Since the last replay, each file has been applied as it came.
            replayed_to, candidate = state.replayed_to, self.candidate(retype=True)
            if strategy_of(periods[0]).only_last_counts:
                replayed_to = max(replayed_to, periods[1]["after"] if periods[1:] else self.receipts.last_serial)
            self._apply(periods, [load for load in live if load.serial <= replayed_to], as_they_came=False)
            self._restore_ids(candidate)
            self._apply(periods, [load for load in live if load.serial > replayed_to], as_they_came=True)
            candidate.conform([], declared=True)
            found = self._take_over(candidate, None, reshape=False)
        state.applied = None
        return found

    def _apply(self, periods: Sequence[Period], loads: Sequence[Receipt], *, as_they_came: bool) -> None:
        for period, own in by_period(periods, loads):
            then = Recovery(self._today, period)
            # Such files all came late, and changed nothing. Any other would have begun the periods anew.
            if not (then.strategy.only_last_counts and period["after"]):
                candidate = then.scratch_table()
                candidate.conform([], declared=True)
                then.fill(candidate, own if as_they_came else then.ordered(own))
                then.require_same_shaping(own)
                self.files_read += then.files_read

    def _extend(self, loads: Sequence[Receipt]) -> Difference:
        """Apply loads to the table itself, which has all those that came before them."""
        table, before = self.table, self.table.count()
        table.conform(declared_columns(self.feed.layout), declared=True)
        if not self.strategy.unique_key:
            live = {load.file_id for load in self.receipts.live()}
            table.remove_files(sorted({load.file_id for load in self.receipts.all()} - live))
        kept = table.count()
        self.fill(table, loads)
        self.require_same_shaping(loads)
        table.log.begin_afresh()
        return Difference(rows_added=max(table.count() - kept, 0), rows_removed=before - min(kept, table.count()))

    def _note_mode(self) -> None:
        """The ledger's periods still hold. If one is of another mode, today's rules may not give the stored rows."""
        if self.feed is not self._today.feed or self._period["after"]:
            self.engine.state(self.table.name, change=True).load.read_by = ""


def recover(session: Session, feed: Feed) -> None:
    """Give a table the loads that its ledger has and it lacks, and say so. Raises ReplayError."""
    for own in after_what_they_read(session.project, [feed]):
        if lacks_loads(session, own):
            recover_alone(session, own)


def lacks_loads(session: Session, feed: Feed) -> bool:
    return session.engine.state(session.project.table(feed)).load.applied is not None


def after_what_they_read(project: Project, feeds: Sequence[Feed]) -> list[Feed]:
    """These feeds and those that their hooks read, with each after those that it reads."""
    ordered, seen = list[Feed](), set[str]()

    def visit(feed: Feed) -> None:
        if feed.name not in seen:
            seen.add(feed.name)
            for own in feeds_read(project, feed):
                visit(own)
            ordered.append(feed)

    for feed in feeds:
        visit(feed)
    return ordered


def recover_alone(session: Session, feed: Feed) -> None:
    replay = Replay(session, feed)
    found = in_one_transaction(session, [feed], lambda: recover_table(replay))
    change = TableChange(name=feed.name, status="recovered", files=replay.files_read, diff=found)
    session.report.tables.append(change)
    session.observer.recovered(change)
    files = plural(replay.files_read, "file")
    session.report.notes.append(f"The engine lacked loads of {feed.name}, so it replayed {files} from the archive.")
    if replay.reader.readings.earlier:
        session.report.notes.append(
            f"Each was read by the rules that it was loaded with. To apply today's: eltkit reload --select {feed.name}"
        )


def take_rows_back(session: Session, feed: Feed) -> None:
    """For a feed that is to keep its rows from now on. Raises ReplayError."""
    recall = Recall(session, feed)
    recall.take_back(files := recall.released.sizes())
    session.report.notes.append(f"{feed.name} keeps its rows now, so it took {plural(len(files), 'file')} back.")


def recover_table(replay: Replay) -> Difference:
    state, today = replay.engine.state(replay.table.name).load, settings_of(replay.strategy)
    applied, periods = state.applied or 0, state.periods or [Period(after=0, settings=today, partial_to=0)]
    replay.reader.readings.require_same_hash_keys()
    if passes_through(replay) and are_all_of(periods, replay.strategy):
        found = replay_in_portions(replay, reshape=False, force=False)
    else:
        recovery = Recovery(replay, periods[-1])
        found, replay.files_read = recovery.recover(periods), recovery.files_read
        replay.reader.files.feeds = feeds_of(replay.session.project, replay.feed)
    require_same_routing(replay)
    restore_marks(replay.engine.state(replay.table.name, change=True).load, periods, replay.receipts.all())
    resume_pulls(replay, applied)
    return found


def resume_pulls(replay: Replay, applied: int) -> None:
    """A database feed must not pull again the rows of the extracts that have been recovered."""
    for feed in feeds_of(replay.session.project, replay.feed):
        if column := feed.operations.cursor:
            from eltkit.engine.watermarks import Watermark

            files = replay.reader.files
            loads = [load for load in replay.receipts.all() if files.feed_of(load) is feed and not load.original]
            watermark = Watermark(replay.engine, replay.table.name, feed.name, column, keyed=True)
            new = [load for load in loads if load.serial > applied or not watermark.started]
            paths = files.find(new)
            taken = {_number_of(load.file): paths[load.serial] for load in new if load.serial in paths}
            # A failed extract has been pulled too, and a retry will load it.
            failed = (replay.session.project.root / feed.fail).glob(f"{glob.escape(feed.name)}_*.parquet")
            own_name = re.compile(rf"{re.escape(feed.name)}_\d+\.parquet").fullmatch
            for path in (path for path in failed if own_name(path.name)):
                if _number_of(path.name) > watermark.extracts or not watermark.started:
                    taken.setdefault(_number_of(path.name), path)
            last = max([0, *taken, *(_number_of(load.file) for load in loads)])
            watermark.resume([taken[number] for number in sorted(taken)], last, feed.strategy.unique_key)


def _number_of(extract: str) -> int:
    return int(["0", *re.findall(r"_(\d+)\.", extract)][-1])
