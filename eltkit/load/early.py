"""Loading a feed's files ahead of its turn, on the guess that the feeds before it will load all of theirs.

Nothing is committed, moved or reported before the turn. If the guess is wrong by then, or if the files need anything
but to be accepted, the work is thrown away, and the feed loads as if it had never been done.
"""

import re
from collections.abc import Callable, Sequence
from concurrent.futures import Executor, wait
from dataclasses import replace

import duckdb

from eltkit.engine.draft import Draft
from eltkit.engine.ledger import heads
from eltkit.engine.pending import last_pending_number
from eltkit.engine.receipts import feeds_of, last_numbers, receipts_of
from eltkit.engine.released import ReleasedFiles
from eltkit.engine.schema import is_in_step
from eltkit.inboxes.inbox import kind_of
from eltkit.inboxes.incoming import IncomingFile
from eltkit.load.controlfiles import declared_columns
from eltkit.load.file_load import FileLoad
from eltkit.load.loader import Loader
from eltkit.project.feeds import Feed
from eltkit.results import Observer
from eltkit.session import Session


def stands_alone(session: Session, feed: Feed) -> bool:
    """Whether the feed's turn does nothing but load local files into a table that is its own, and is ready for them."""
    project, engine, table = session.project, session.engine, session.project.table(feed)
    linked = feed.team or feed.delivery or feed.parents or feed.operations.reply or feed.name in project.hooks
    if (
        linked
        or _may_read_tables(feed)
        or feed.by_default
        or feed.is_default_rule
        or not feed.keep_rows
        or kind_of(feed) != "folder"
    ):
        return False
    state = engine.state(table).load
    settled = state.applied is None and not state.borrowed and not ReleasedFiles(engine, table)
    return (
        settled
        and len(feeds_of(project, feed)) == 1
        and is_in_step(engine, table, declared_columns(feed.layout), feed.strategy)
    )


def _may_read_tables(feed: Feed) -> bool:
    """Whether SQL in its rules may have a subquery, which must see the loads of the feeds before it."""
    written = [feed.when, feed.strategy.deleted_when]
    if controlfile := feed.layout.controlfile:
        written += (rule.args[0] for kind in ("check", "convert") for _, rule in controlfile.rules(kind))
        written += (rule.args[0] for record in controlfile.control_records for rule in record.checks)
    return any(re.search(r"(?i)\b(select|from)\b", sql) for sql in written if sql)


class EarlyLoad:
    """The files of a feed that `stands_alone`, being loaded in a draft. It expects these `last_numbers` at its turn."""

    def __init__(
        self,
        session: Session,
        feed: Feed,
        files: Sequence[IncomingFile],
        numbers: tuple[int, int],
        connection: duckdb.DuckDBPyConnection,
        pool: Executor,
    ) -> None:
        self.session, self.feed, self.files, self.numbers = session, feed, files, numbers
        self.draft = Draft(session.engine, connection)
        self._archive = session.ledgers.of(feed).archive
        self._receipts = receipts_of(session.project, session.engine, feed)
        self._receipts.lend_to(self.draft, numbers)
        self._work = pool.submit(self._load)

    @property
    def numbers_after(self) -> tuple[int, int]:
        return self.numbers[0] + len(self.files), self.numbers[1] + len(self.files)

    def _load(self) -> list[FileLoad]:
        self.draft.connection.begin()
        loader = Loader(replace(self.session, engine=self.draft, observer=Observer()), self.feed, self.files)
        return loader.load_in_draft()

    def commit(self, files: Sequence[IncomingFile], commit_with: Callable[[list[FileLoad]], None]) -> list[FileLoad]:
        """Commit and return the loads, if they are what loading these files now would give. Otherwise, none."""
        engine = self.session.engine
        try:
            file_loads = self._work.result()
            if files != self.files or last_numbers(engine) != self.numbers or not all(map(self._holds, file_loads)):
                return []
            # The draft's own transaction would give these as they were when it began.
            _ = heads(engine), last_pending_number(engine), self._receipts.last_serial
            with self.draft.committing():
                commit_with(file_loads)
        except Exception:
            # If it is a fault of the files or the engine, the feed meets it again, and reports it.
            return []
        return file_loads

    def _holds(self, file_load: FileLoad) -> bool:
        """Whether the file is as it was read, and no other has since taken the place in the archive that it chose."""
        key = file_load.copy.archive_key
        return not file_load.original.changed and not (key and not self._archive.remote and self._archive.fetch(key))

    def discard(self) -> None:
        if not self._work.cancel():
            wait([self._work])
        self.draft.discard()
