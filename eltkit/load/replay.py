"""Making a feed's table again from its ledger: into a candidate, whose difference from the table is then applied."""

import glob
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import takewhile
from typing import TypeVar

from eltkit.engine.key_index import KeyIndex
from eltkit.engine.receipts import Receipt, feeds_of
from eltkit.engine.replacement import keep_columns, take_over
from eltkit.engine.schema import shape_of
from eltkit.engine.table import Table
from eltkit.engine.width import has_room, make_room, sparing
from eltkit.errors import DataError, NeedsReloadError, ReplayError
from eltkit.ledger.order import AmbiguousOrderError, in_order
from eltkit.load import rule_changes, shaping
from eltkit.load.candidates import Candidates
from eltkit.load.controlfiles import declared_columns
from eltkit.load.feed_tables import keep_shared_rules, note_rules
from eltkit.load.periods import note_period
from eltkit.load.replay_records import note_replay
from eltkit.project.feeds import Feed
from eltkit.results import Difference
from eltkit.session import Session, StartOver
from eltkit.sql import renumbering
from eltkit.sql.text import literal, quote

T = TypeVar("T")


class Replay(Candidates):
    """The replays of one feed's table. All its methods work inside the open transaction, and raise ReplayError."""

    def ordered(self, loads: Sequence[Receipt] | None = None) -> list[Receipt]:
        """These loads, or else the live ones, as they apply."""
        return in_order(self.engine, self.receipts.owner, self.receipts.live() if loads is None else loads)

    @property
    def rows_stand_alone(self) -> bool:
        """Whether no hook makes what a file does to one key, or adds to the table, depend on the table's other rows."""
        return not shaping.reads_own_table(self.session.project, self.feed)

    @property
    def lacks_scripts(self) -> bool:
        """Whether the files need scripts to give their rows, and this is a dry run, which runs none."""
        return self.session.dry_run and bool(shaping.scripts(self.session.project, self.feed))

    def rebuild(
        self,
        earlier: Sequence[Receipt] = (),
        *,
        chosen_keys: bool = False,
        reshape: bool = False,
        force: bool = False,
        trust_hooks: bool = False,
    ) -> Difference:
        """Make the table equal its live loads. With `chosen_keys`, only the keys that its KeyIndex last chose differ.

        The `earlier` loads are those that it has now, in order. Unless it is to `trust_hooks`, they must give the rows
        that they first gave.
        To `reshape` it is to give it the controlfile's columns and today's mode. `force` undoes the edits of others.
        """
        if not force:
            self.refuse_if_edited()
        index, loads = KeyIndex(self.table), self.ordered()
        only = index.chosen if chosen_keys and index.applies and self.rows_stand_alone else None
        gone = {own.file_id for own in earlier} - {own.file_id for own in loads}
        self.reader.rerouted, has_new_rules = None, bool(earlier) and rule_changes.has_new_rules(self)
        if has_new_rules and not rule_changes.require_same_reading(self, earlier, gone, only, force=trust_hooks):
            only = None
        candidate = self.candidate(reshape=reshape)
        self.reader.fingerprints.clear()
        self.fill(candidate, index.sharing(loads) if only else loads, only)
        if has_new_rules and not trust_hooks:
            rule_changes.require_same_routing(self)
        if earlier and not trust_hooks:
            self.require_same_shaping(self._unaffected(earlier, loads))
            rule_changes.require_readable_values(self, candidate, gone)
            rule_changes.require_whole_files(self, loads if gone else ())
        if reshape:
            self.engine.state(self.table.name, change=True).load.partial_to = 0
        if reshape and not force:
            self._require_some_rows(loads)
            self._require_working_hooks(loads)
        if reshape and not candidate.columns and any(load.rewritten for load in loads):
            # A file that `forget` has emptied no longer names its columns.
            candidate.conform(self._stored_columns, declared=True)
        if reshape and not force:
            self.require_no_loss(candidate)
        self._keep_ids(candidate, only)
        found = self._take_over(candidate, only, reshape=reshape)
        if not reshape or found != Difference():
            self.note_replay()
        return found

    def _unaffected(self, earlier: Sequence[Receipt], loads: Sequence[Receipt]) -> Sequence[Receipt]:
        """The loads that should give the same rows again. A hook that reads the table sees each earlier change."""
        if self.rows_stand_alone:
            return loads
        pairs = zip(earlier, loads, strict=False)
        return [load for load, _ in takewhile(lambda pair: pair[0].serial == pair[1].serial, pairs)]

    def require_same_shaping(self, loads: Sequence[Receipt]) -> None:
        """Call it once these loads have been read. A hook may look up values that have changed since."""
        for load in (load for load in loads if not (load.rewritten or self.lacks_scripts)):
            if shaping.differ(load.fingerprint, self.reader.fingerprints.get(load.serial)):
                raise NeedsReloadError(
                    f"today's hooks and rules make other rows of {load.file} than when it was loaded.",
                    advice="Put back what they read or, to apply them to all files as they are now, first run: "
                    f"eltkit reload --select {self.feed.name}",
                )

    def _require_working_hooks(self, loads: Sequence[Receipt]) -> None:
        """A failure is ignored only if the file still gives the rows that it gave. A service may just be down."""
        for load in self.reader.with_ignored_hooks(loads):
            if shaping.differ(load.fingerprint, self.reader.fingerprints.get(load.serial)):
                cause = f"a hook has failed on {load.file}, whose rows would change without it."
                raise ReplayError(cause, advice="Mend the hook or, to take the rows as they are, add --force.")

    def _require_some_rows(self, loads: Sequence[Receipt]) -> None:
        """A hook that looks for rows which it has seen, in a model or a table of its own, would now drop them all."""
        had_rows = [load for load in loads if load.fingerprint and not shaping.is_empty(load.fingerprint)]
        had_rows = [load for load in had_rows if not load.rewritten and load.serial in self.reader.fingerprints]
        if had_rows and all(shaping.is_empty(self.reader.fingerprints[load.serial]) for load in had_rows):
            raise ReplayError(
                "its hooks now drop every row. In a replay, only {{ this }} is as it was when each file came.",
                advice="Have them read that, and not a model or a table of their own. To empty the table, add --force.",
            )

    def require_no_loss(self, candidate: Table) -> None:
        """A field that old files lack, beside a column that goes, is most likely that column under a new name."""
        state, kept = self.engine.state(self.table.name), {name.lower() for name, _ in candidate.columns}
        going = [name for name, _ in state.columns if name.lower() not in kept and name not in state.shape["own"]]
        for name in going if self.reader.lacking else ():
            values = self.engine.value(f"SELECT count({quote(name)}) FROM {self.table.sql}")
            if values or self.table.released.has_column(name):
                raise ReplayError(
                    f"{self.reader.lacking} lacks a field of the controlfile, and the column {name} would go.",
                    advice=f"Keep {name} in the controlfile as a nullable field or, to let it go, add --force.",
                )

    def replaced_by(self, load: Receipt) -> list[Receipt]:
        """The appended loads whose place this one took."""
        loads = self.receipts.all()
        earlier = (own for own in reversed(loads) if own.name == load.name and own.serial < load.serial)
        last = next((own for own in earlier if own.state != "unloaded"), None)
        if not last or last.state != "replaced":
            return []
        return [own for own in loads if own.file_id == last.file_id and own.state == "replaced"]

    def restore(self, loads: Sequence[Receipt]) -> int:
        """Bring back appended loads that a file had replaced, and return their count of rows."""
        self.table.conform(declared_columns(self.feed.layout), declared=True)
        before = self.table.count()
        self.fill(self.table, loads)
        self.table.note_appended(sorted({load.file_id for load in loads}))
        return self.table.count() - before

    def refuse_if_edited(self) -> None:
        if by := self.engine.state(self.table.name).load.edited_by:
            raise ReplayError(
                f"{by} has changed its table, and a replay would undo that.",
                advice=f"To undo it all the same: eltkit reload --select {self.feed.name} --force",
            )

    def _take_over(self, candidate: Table, only: str | None, *, reshape: bool) -> Difference:
        if not reshape and self._has_same_shape:
            unread = self.unread_columns
            keep_columns(self.table, candidate, [name for name, _ in candidate.columns if name in unread])
        if not self.engine.kind(self.table.name):
            self.table.conform(candidate.columns, declared=True)
        found = take_over(self.table, candidate, only=only, exact_counts=self.session.dry_run)
        if self.table.released:
            # The difference leaves out the rows that had left the engine, which targets do have.
            self.table.released.clear()
            self.table.log.begin_afresh()
        if not only:
            self.note_whole()
        return found

    def note_whole(self) -> None:
        """Record that every row has just been read from the archive."""
        self.receipts.note_edit(None)
        new = self.reader.fingerprints
        if changed := [own for own in self.receipts.live() if new.get(own.serial, own.fingerprint) != own.fingerprint]:
            self.receipts.amend("reshape", [(load, {"fingerprint": new[load.serial]}) for load in changed])
        self.engine.state(self.table.name, change=True).load.applied = None
        note_rules(self.session, feeds_of(self.session.project, self.feed)[0], anew=True)
        state, readings = self.engine.state(self.table.name, change=True).load, self.reader.readings
        for reading in readings.earlier:
            keep_shared_rules(state, reading.feed)
        if keys := readings.last_hash_keys():
            state.hash_keys = keys[1] or None
        readings.note_all_read()
        self._note_mode()

    def _note_mode(self) -> None:
        note_period(self.receipts, self.strategy, anew=True)

    @property
    def _has_same_shape(self) -> bool:
        return self.engine.state(self.table.name).shape == shape_of(self.strategy, from_files=True)

    def _keep_ids(self, candidate: Table, only: str | None) -> None:
        """Versions that remain keep their `scd_id`, and no other gets one that has been used."""
        state = self.engine.state(self.table.name)
        if self.strategy.mode != "scd2" or not candidate.columns:
            return
        if state.load.applied is not None:
            self._restore_ids(candidate)
            return
        shape = shape_of(self.strategy, from_files=True)
        if not state.last_scd_id:
            return
        stored = {name.lower() for name, _ in state.columns} - {
            name.lower() for name in (*self.strategy.uncompared, *self.strategy.required)
        }
        values = [name for name in self.strategy.check_cols or dict(candidate.columns) if name.lower() in stored]
        as_text = not set(map(tuple, state.columns)) >= set(candidate.columns)
        new = renumbering.versions(candidate.sql, self.strategy, values, as_text=as_text)
        old = f"(FROM {new} WHERE false)"
        if (state.shape["key"], state.shape["own"]) == (shape["key"], shape["own"]):
            rows = f"{self.table.sql} WHERE {only or 'true'}"
            old = renumbering.versions(rows, self.strategy, values, as_text=as_text)
        self._renumber(candidate, new, old, state.last_scd_id)

    def _renumber(self, candidate: Table, new: str, old: str, last_id: int) -> None:
        if self.engine.value(renumbering.match_starts(new, old)) < candidate.count():
            self.engine.execute(renumbering.match_overlaps(new, old))
        self.engine.execute(renumbering.renumber(candidate.sql, self.strategy, last_id))
        highest = self.engine.value(f"SELECT max({quote(self.strategy.scd_columns.scd_id)}) FROM {candidate.sql}")
        self.engine.state(candidate.name, change=True).last_scd_id = max(last_id, highest or 0)

    def _restore_ids(self, candidate: Table) -> None:
        key = self.engine.state(self.table.name).load.ids_file
        if not key or self.strategy.mode != "scd2" or not candidate.names:
            return
        archive = self.session.ledgers.of(self.receipts.owner).archive
        if not (path := archive.fetch(key)):
            raise ReplayError(f"the archive no longer has {archive.shown(key)}, which holds its scd_ids. Put it back.")
        ids = f"read_parquet({literal(glob.escape(str(path)))}, hive_partitioning = false)"
        old = f"(SELECT key, id, since, since AS until, NULL AS content FROM {ids})"
        self._renumber(
            candidate,
            renumbering.versions(candidate.sql, self.strategy),
            old,
            self.engine.value(f"SELECT max(id) FROM {ids}"),
        )

    def note_replay(self) -> None:
        note_replay(self.session, self.receipts, self.table)


def in_one_transaction(session: Session, feeds: Sequence[Feed], work: Callable[[], T]) -> T:
    """Commit replays of these feeds whole or not at all, and then write their entries to the ledger."""
    engine = session.engine
    stored = (engine.state(session.project.table(feed)).columns for feed in feeds)
    width = max(map(len, [(), *stored, *(declared_columns(feed.layout) for feed in feeds)]))
    if not has_room(engine, width):
        make_room(engine, session.engine_file, width)
    while True:
        try:
            with sparing(engine, width), engine.transaction():
                result = work()
        except StartOver:
            continue
        session.ledgers.write()
        return result


@contextmanager
def blaming(feed: Feed) -> Iterator[None]:
    """Put a refusal down to this feed."""
    try:
        yield
    except (ReplayError, DataError, AmbiguousOrderError) as error:
        raise ReplayError(f"{feed.name}: {error.cause}", advice=error.advice) from None
