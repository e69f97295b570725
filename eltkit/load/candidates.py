"""Reading a feed's archived files into a scratch table, the candidate, which stands beside the feed's own."""

from collections.abc import Mapping, Sequence
from itertools import pairwise, takewhile
from pathlib import Path

from eltkit.engine.changes import side_table
from eltkit.engine.receipts import Receipt, feeds_of, receipts_of
from eltkit.engine.schema import SIDE_TABLES
from eltkit.engine.table import Table
from eltkit.errors import DataError, ReplayError
from eltkit.load.controlfiles import declared_columns
from eltkit.load.feed_tables import unread_columns
from eltkit.load.rereading import Rereader, units
from eltkit.project.feeds import Feed
from eltkit.project.names import TableName
from eltkit.session import Session
from eltkit.sql import renumbering
from eltkit.sql.types import Column


class Candidates:
    """The candidates of one feed's table. All its methods work inside the open transaction, and raise ReplayError."""

    def __init__(self, session: Session, feed: Feed, *, by_todays_rules: bool = False) -> None:
        self.session, self.feed, self.engine, self.strategy = session, feed, session.engine, feed.strategy
        self.receipts = receipts_of(session.project, session.engine, feed)
        self.reader = Rereader(session, feed, by_todays_rules=by_todays_rules)
        self.table = Table(self.engine, self.receipts.table, feed.strategy, from_files=True)
        # How many files the last replay read.
        self.files_read = 0

    @property
    def _stored_columns(self) -> list[Column]:
        """Those that came from the files, without the ones that the mode adds."""
        state = self.engine.state(self.table.name)
        return [Column(*own) for own in state.columns if own[0] not in state.shape.get("own", ())]

    @property
    def unread_columns(self) -> list[str]:
        """The stored columns that no replay can fill, since their fields have left the controlfile."""
        return [] if self.reader.readings.cover_all_loads else unread_columns(self.session, self.feed)

    def scratch_table(self) -> Table:
        """A table beside the feed's own, since it may be renamed to take that one's place."""
        name = TableName(self.table.name.schema, f"#replay:{self.table.name.name}")
        return Table(self.engine, name, self.strategy, from_files=True)

    def candidate(self, *, reshape: bool = False, retype: bool = False) -> Table:
        """An empty table with the stored columns, unless it is to `reshape`.

        To `retype`, it has the columns that the ledger knows of, if it knows them all, and they get today's types.
        """
        candidate, feeds = self.scratch_table(), feeds_of(self.session.project, self.feed)
        known = self.reader.readings.columns if retype else []
        candidate.conform([] if reshape else known or self._stored_columns, declared=True)
        for feed in feeds if reshape or retype else ():
            candidate.conform(declared_columns(feed.layout), declared=True)
        return candidate

    def fill(self, table: Table, loads: Sequence[Receipt], only: str | None = None) -> None:
        found: Mapping[int, Path] | None = None
        if self.strategy.only_last_counts and loads:
            *earlier, loads = units(loads, self.feed)
            if self.strategy.unique_key:
                found = self.reader.files.find([load for unit in [*earlier, loads] for load in unit])
                there = found.keys()
                whole = list(takewhile(lambda unit: there >= {load.serial for load in unit}, reversed(earlier)))
                loads = [load for unit in [*reversed(whole), loads] for load in unit]
        version, self.files_read = self.engine.state(self.table.name).version, len(loads)
        applied = self.engine.state(self.table.name).load.applied
        self.reader.keeps_side_effects = applied == 0 or (applied is not None and table is self.table)
        try:
            self.reader.apply(table, loads, self.reader.locate(loads, found), only)
        except DataError as error:
            raise ReplayError(error.cause) from None
        if table is not self.table and version != self.engine.state(self.table.name).version:
            raise ReplayError("a hook names its table outright, so a replay can't run it. Have it say {{ this }}.")
        times = [load.stamp.time for load in loads]
        if self.strategy.mode == "scd2" and not self.strategy.updated_at and any(a >= b for a, b in pairwise(times)):
            self.engine.execute(renumbering.keep_in_order(table.sql, self.strategy))

    def trial(self, loads: Sequence[Receipt], only: str | None = None) -> Table:
        """A scratch table with the stored columns and the rows of these loads. Discard it after use."""
        self.fill(table := self.candidate(), loads, only)
        return table

    def discard(self, scratch: Table) -> None:
        for name in (scratch.name, *(side_table(kind, scratch.name) for kind in SIDE_TABLES)):
            self.engine.drop(name)
        self.engine.forget(scratch.name)
