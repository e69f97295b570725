"""Files that go before some that are loaded already: late, mended and corrected ones."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from eltkit.engine.key_index import KeyIndex
from eltkit.engine.receipts import Receipt, last_numbers, receipts_of
from eltkit.engine.table import Table
from eltkit.errors import NeedsReloadError, ReplayError, sentences
from eltkit.ledger.dates import dates_in
from eltkit.ledger.order import goes_by_names, in_order, in_order_after, newest_among
from eltkit.load.file_load import FileLoad
from eltkit.project.feeds import Feed
from eltkit.project.names import FILE_ID
from eltkit.results import Difference
from eltkit.session import Session, StartOver
from eltkit.sql.staging import Staged
from eltkit.sql.strategies import current_rows
from eltkit.sql.text import among, listed

if TYPE_CHECKING:
    from eltkit.load.replay import Replay


class LateFiles:
    """Finds which of one feed's files are late, and gives them their places by replaying the keys that they have."""

    def __init__(self, session: Session, feed: Feed) -> None:
        self.session, self.feed = session, feed
        self.receipts = receipts_of(session.project, session.engine, feed)
        # The files whose replay was refused. After the start over, they fail before they are read.
        self._refused: dict[Path, ReplayError] = {}

    @cached_property
    def _replay(self) -> "Replay":
        from eltkit.load.replay import Replay

        return Replay(self.session, self.feed)

    def _ordered(self, loads: Sequence[Receipt]) -> list[Receipt]:
        return in_order(self.session.engine, self.receipts.owner, loads)

    @property
    def _goes_by_dates(self) -> bool:
        return goes_by_names(self.receipts.owner) and not self.receipts.owner.order_by

    def _plainly_last(self, new: Sequence[Receipt]) -> Sequence[Receipt] | None:
        """These loads in their order, if they are known to follow all the others without a look at those."""
        owner, engine = self.receipts.owner, self.session.engine
        if any(load.turn <= last_numbers(engine)[1] for load in new):
            return None
        if not goes_by_names(owner) or (self._goes_by_dates and not any(dates_in(load.file) for load in new)):
            return new
        newest = engine.state(self.receipts.table).load.newest
        return in_order_after(newest, owner, new) if newest and self._goes_by_dates else None

    def ranks(self, new: Sequence[Receipt]) -> tuple[list[int], int]:
        """Where each of these would stand among the loads, and where the last that is loaded would."""
        live: Sequence[Receipt] = ()
        if (order := self._plainly_last(new)) is None:
            order = self._ordered([*(live := self.receipts.live()), *new])
        rank = {load.serial: at for at, load in enumerate(order)}
        return [rank[load.serial] for load in new], max((rank[load.serial] for load in live), default=-1)

    def add_last(self, new: Sequence[Receipt]) -> None:
        """Add the receipts of files that are not late, and keep the newest date for the next files to be judged by."""
        engine, table = self.session.engine, self.receipts.table
        before = engine.state(table).load.newest
        self.receipts.add(new)
        if self._goes_by_dates:
            engine.state(table, change=True).load.newest = newest_among(new if before else self.receipts.live(), before)

    def refuse(self, file_load: FileLoad) -> None:
        if error := self._refused.get(file_load.path):
            file_load.needs_force = True
            cause = "it goes before files that are loaded, and can't be given its place:"
            after_reload = "Then retry this file." if isinstance(error, NeedsReloadError) else None
            advice = sentences(
                error.cause,
                after_reload and f"{error.advice}.",
                after_reload,
                "To load it last, retry it with --force.",
            )
            file_load.findings.fail(cause, advice=advice)

    def fit_in(self, table: Table, staged: Staged | None, accepted: Sequence[FileLoad]) -> bool:
        """Add the receipts of late files. Returns false if they share no key with a later one, and so load as usual."""
        new = {own.receipt.serial: own for own in accepted if own.receipt}
        live = self.receipts.live()
        order = self._ordered([*live, *(own.receipt for own in accepted if own.receipt)])
        index, steady = KeyIndex(table), [load for load in order if load.serial not in new] == self._ordered(live)
        by_keys = bool(staged) and index.applies and steady and self._replay.rows_stand_alone
        sharing = {load.serial for load in live}
        if staged and by_keys:
            index.choose_rows(table.load_of(staged).rows)
            sharing = {load.serial for load in index.sharing(live)}
        after, limit, crosses = 0, None, not by_keys or [own.serial for own in order if own.serial in new] != list(new)
        for load in reversed(order):
            if load.serial in new:
                new[load.serial].goes_before = after
                if limit and limit <= load.stamp.time:
                    load = replace(load, starts=str(limit - timedelta(microseconds=1)))
                new[load.serial].receipt, crosses = load, crosses or bool(limit)
            else:
                after += 1
            if load.serial in sharing or (limit and load.serial in new):
                limit = load.stamp.time
        self.receipts.add([own.receipt for own in accepted if own.receipt])
        if crosses and staged:
            self._replay_with(table, staged, accepted, self._ordered(live), by_keys=by_keys)
        return crosses

    def follow_resends(self, accepted: Sequence[FileLoad]) -> None:
        """Shape again the appended files whose hooks have seen rows that a resent file has now replaced."""
        replaced = [load for own in accepted if not own.incoming.force for load in own.decision.replaces]
        if not replaced or not self.feed.keep_rows or self._replay.rows_stand_alone:
            return
        new = {own.receipt.serial for own in accepted if own.receipt}
        others = [load for load in self.receipts.live() if load.serial not in new]
        if any(load.turn >= min(own.turn for own in replaced) for load in others):
            self._rebuild(accepted, self._ordered([*others, *replaced]), by_keys=False)

    def _rebuild(self, accepted: Sequence[FileLoad], earlier: Sequence[Receipt], *, by_keys: bool) -> Difference:
        self._replay.reader.files.arriving = {own.receipt.serial: own.path for own in accepted if own.receipt}
        try:
            return self._replay.rebuild(earlier, chosen_keys=by_keys)
        except ReplayError as error:
            self._refused |= dict.fromkeys((file_load.path for file_load in accepted), error)
            raise StartOver from None
        finally:
            self._replay.reader.files.arriving = {}

    def _replay_with(
        self, table: Table, staged: Staged, accepted: Sequence[FileLoad], earlier: list[Receipt], *, by_keys: bool
    ) -> None:
        engine, load, key = table.engine, table.load_of(staged), listed(staged.key)
        per_file = f"SELECT {FILE_ID}, count(*) FROM"
        unknown = dict(
            engine.rows(f"{per_file} {load.rows} s ANTI JOIN {current_rows(load)} t USING ({key}) GROUP BY 1")
        )
        own = f"{per_file} {table.sql} WHERE {among(FILE_ID, staged.files or ())} GROUP BY 1"
        before, count_living = dict(engine.rows(own)), f"SELECT count(*) FROM {current_rows(load)}"
        living = engine.value(count_living)
        KeyIndex(table).add(staged, joins=bool(accepted[0].decision.joins))
        found = self._rebuild(accepted, earlier, by_keys=by_keys)
        after = dict(engine.rows(own))
        for file_load in accepted:
            result, file_id = file_load.result, file_load.result.file_id
            written = max(after.get(file_id, 0) - before.get(file_id, 0), 0)
            result.inserted = min(written, unknown.get(file_id, 0))
            result.updated = written - result.inserted
            result.unchanged = max(file_load.good_rows - file_load.copies - written, 0)
        last = accepted[-1].result
        last.deleted = found.rows_removed
        if staged.strategy.deleted_when:
            last.deleted = max(last.deleted, living - engine.value(count_living), 0)
            last.unchanged = max(last.unchanged - last.deleted, 0)
