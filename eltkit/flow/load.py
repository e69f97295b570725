"""Loading one feed's waiting files, batch by batch."""

import time
from collections import deque
from collections.abc import Sequence

from eltkit.errors import EltkitError, MachineError, ProjectError, plural
from eltkit.flow import filing
from eltkit.flow.admission import Attempt
from eltkit.flow.arrivals import Arrival
from eltkit.flow.batch import Batch
from eltkit.flow.controlfiles import lookups
from eltkit.flow.examiner import Examiner
from eltkit.flow.feed_tables import prepare_table, receipts_of
from eltkit.flow.session import FAULTS, Session, explain
from eltkit.project.feeds import Feed
from eltkit.project.node import Node
from eltkit.results import FileResult
from eltkit.sql.text import qualified

# A crash loses at most one batch's work, and a batch's errors are held in memory.
_BATCH_FILES = 2000
_BATCH_BYTES = 1 << 29


def load_feed(session: Session, feed: Feed, arrivals: Sequence[Arrival], unready: Sequence[str]) -> bool:
    """Returns whether every file is now loaded or a duplicate. `unready` models are ones that its rules need."""
    queue = deque(map(Attempt, arrivals))
    results = [attempt.result for attempt in queue]
    try:
        with session.engine.transaction():
            prepare_table(session, feed)
        if queue and unready:
            raise EltkitError(f"its references rule needs the model {unready[0]}, which is not built.")
        if queue:
            _Loader(session, feed, queue).load_all()
    except ProjectError:
        raise
    except FAULTS as error:
        left = f" {plural(len(queue), 'file')} left waiting." if queue else ""
        session.report.errors.append(f"{feed.name}: {explain(error)}{left}")
        return False
    finally:
        session.finished([FileResult(file=attempt.result.file, feed=feed.name) for attempt in queue])
    return all(result.status in ("loaded", "duplicate") for result in results)


class _Loader:
    def __init__(self, session: Session, feed: Feed, queue: deque[Attempt]) -> None:
        self.session, self.feed, self.queue = session, feed, queue
        self.receipts = receipts_of(session, feed)
        size = sum(attempt.content.size for attempt in queue)
        allowed = lookups(session.project, feed, session.engine, self._rows_of)
        task = f"Loading {feed.name}"
        self.examiner = Examiner(
            session.engine, feed.layout, feed.strategy, feed.max_errors, session.observer, task, size, allowed
        )
        # Each file of such a feed may refer to the rows of the one before.
        self.most_files = 1 if any(lookup.own_column for lookup in allowed.values()) else _BATCH_FILES

    def _rows_of(self, node: Node) -> str:
        return qualified(self.session.project.table(node))

    def load_all(self) -> None:
        session, feed = self.session, self.feed
        while self.queue:
            start = time.perf_counter()
            with session.engine.transaction():
                table = prepare_table(session, feed)
                handled = Batch(feed, table, self.receipts, self.examiner).load(self._next_attempts())
                for attempt in handled:
                    if attempt.result.rejected and session.engine_path:
                        filing.keep_rejects(attempt, feed, session.project.root)
            trouble = handled[-1].trouble
            self._finish(handled[:-1] if trouble else handled, start)
            if trouble:
                raise MachineError(f"{handled[-1].result.file}: {explain(trouble)}")
            if feed.on_error == "die" and handled[-1].result.status == "failed":
                return

    def _next_attempts(self) -> list[Attempt]:
        """The leading files, as long as none needs the receipt of another."""
        attempts: dict[str, Attempt] = {}
        size = 0
        for attempt in self.queue:
            if attempt.name in attempts or (attempts and attempt.arrival.route.original):
                break
            attempts[attempt.name] = attempt
            size += attempt.content.size
            if len(attempts) >= self.most_files or size >= _BATCH_BYTES:
                break
        return list(attempts.values())

    def _finish(self, attempts: Sequence[Attempt], start: float) -> None:
        """The verdicts are committed, so they are reported even if a file then can't be moved."""
        session = self.session
        for attempt in attempts:
            self.queue.popleft()
            attempt.conclude()
            session.report.warnings += [f"{attempt.result.file}: {warning}." for warning in attempt.findings.warnings]
        try:
            if session.engine_path:
                for attempt in attempts:
                    filing.file_away(attempt, self.feed, session.project.root)
                if archived := [attempt.result.file for attempt in attempts if attempt.result.status != "failed"]:
                    self.receipts.mark_archived(archived)
        finally:
            seconds, size = time.perf_counter() - start, sum(attempt.content.size + 1 for attempt in attempts)
            for attempt in attempts:
                attempt.result.seconds = seconds * (attempt.content.size + 1) / size
            session.finished([attempt.result for attempt in attempts])
