"""Choosing the feeds whose files are loaded ahead of their turns, so that many small feeds use every core."""

from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import TYPE_CHECKING

import duckdb

from eltkit.engine.receipts import compact_numbers, last_numbers, mark_archived
from eltkit.inboxes.incoming import IncomingFile
from eltkit.ingest.discovery import Discovery
from eltkit.project.feeds import Feed
from eltkit.project.names import TableName
from eltkit.project.node import Node
from eltkit.session import FAULTS, Session

if TYPE_CHECKING:
    from eltkit.load.early import EarlyLoad
    from eltkit.load.file_load import FileLoad
    from eltkit.load.loader import Loader

# Larger files keep every core busy by themselves, and several at once would take too much memory.
_MOST_BYTES = 4 << 20
_LOADS_A_THREAD = 3
# The engine holds what is committed in memory until no transaction is open. So after files of this size, with some more
# counted for each feed, no load is begun until the others have ended.
_BYTES_IN_A_ROW, _BYTES_A_FEED = 64 << 20, 400 << 10


class LookAhead:
    """The early loads of one pass through `nodes`. They never reach past a node that could affect a later feed.

    `is_plain` says whether a feed's turn is going to take its files, and call for nothing else.
    """

    def __init__(
        self,
        session: Session,
        discovery: Discovery,
        nodes: Sequence[Node],
        is_plain: Callable[[Feed], bool],
        threads: Callable[[], int],
    ) -> None:
        self.session, self.discovery, self.nodes = session, discovery, nodes
        self.is_plain, self.threads = is_plain, threads
        # The position of the node whose turn it is, and of the first that has not been looked at.
        self._at = self._next = 0
        self._loads: deque[EarlyLoad] = deque()
        # How many feeds have had files since the last wrong guess. No more loads than that are begun ahead.
        self._streak = len(nodes)
        self._bytes = 0
        self._pool: ThreadPoolExecutor | None = None
        self._idle: list[duckdb.DuckDBPyConnection] = []
        # The files that have been archived. One commit notes that for a whole run of early loads.
        self._moved: dict[TableName, list[str]] = {}

    def reach(self, at: int) -> None:
        """Call it as each node's turn begins."""
        if self._loads and self._loads[0].feed is self.nodes[self._at] and at > self._at:
            # That feed's turn has passed without its files.
            self._discard()
        self._at = at

    def commit(self, loader: "Loader", commit_with: Callable[[list["FileLoad"]], None]) -> bool:
        """Have the loader of the present turn take over an early load. If it does not, none is left open."""
        if not self._loads or self._loads[0].feed is self.nodes[self._at]:
            with suppress(*FAULTS):
                self._begin_more(loader.files)
        self._streak += 1
        if not self._loads:
            return False
        early = self._loads[0]
        is_due = early.feed is self.nodes[self._at]
        if is_due and loader.take_over(lambda files: early.commit(files, commit_with), self._moved.update):
            self._idle.append(self._loads.popleft().draft.connection)
            if not self._loads:
                self._mark_moved()
            return True
        self._discard()
        self._streak = 0
        return False

    def _begin_more(self, present_files: Sequence[IncomingFile]) -> None:
        from eltkit.load.early import EarlyLoad, stands_alone

        if not self._loads:
            self._next, self._bytes = self._at, 0
        wanted: list[tuple[Feed, Sequence[IncomingFile]]] = []
        while self._next < len(self.nodes) and self._has_room(len(self._loads) + len(wanted)):
            feed = self.nodes[self._next]
            if not isinstance(feed, Feed) or (feed.active and not self.is_plain(feed)):
                break
            if feed.active:
                if not stands_alone(self.session, feed):
                    break
                files = present_files if self._next == self._at else self.discovery.glimpse(feed)
                if not _are_new(files) or (size := sum(file.path.stat().st_size for file in files)) > _MOST_BYTES:
                    break
                if files:
                    wanted.append((feed, files))
                    self._bytes += size + _BYTES_A_FEED
            self._next += 1
        if not self._loads and (len(wanted) < 2 or self.threads() < 2):
            return
        for feed, files in wanted:
            # One more than the cores, since each often waits for Python's lock.
            self._pool = self._pool or ThreadPoolExecutor(self.threads() + 1)
            numbers = self._loads[-1].numbers_after if self._loads else last_numbers(self.session.engine)
            connection = self._idle.pop() if self._idle else self.session.engine.reader()
            self._loads.append(EarlyLoad(self.session, feed, files, numbers, connection, self._pool))

    def _has_room(self, count: int) -> bool:
        few = count < self._streak and (count < 2 or count < _LOADS_A_THREAD * self.threads())
        return few and self._bytes < _BYTES_IN_A_ROW

    def _discard(self) -> None:
        # From the last, so that those which have yet to start never do.
        while self._loads:
            (early := self._loads.pop()).discard()
            self._idle.append(early.draft.connection)
        self._mark_moved()

    def _mark_moved(self) -> None:
        moved, self._moved = self._moved, {}
        # If this is lost, the next run finds the files in the archive.
        with suppress(duckdb.Error):
            mark_archived(self.session.engine, moved)

    def close(self) -> None:
        self._discard()
        for connection in self._idle:
            connection.close()
        if self._pool:
            self._pool.shutdown()
            # It only saves room.
            with suppress(duckdb.Error):
                compact_numbers(self.session.engine)


def _are_new(files: Sequence[IncomingFile]) -> bool:
    """A file that is retried, or has rows that were set aside, concerns other loads."""
    return not any(file.retried or file.route.original for file in files)
