"""Loading a batch of one feed's files in one transaction, with the outcome that they would have one at a time."""

from collections import deque
from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta
from itertools import count
from typing import TYPE_CHECKING

from eltkit.engine.key_index import KeyIndex
from eltkit.engine.receipts import Failure, Receipt, Receipts, last_numbers, set_last_numbers
from eltkit.engine.table import Table
from eltkit.errors import MachineError
from eltkit.load.archive import key_for
from eltkit.load.derived import Provenance
from eltkit.load.feed_tables import note_rules, note_unread_columns
from eltkit.load.file_load import FileLoad, rejects_line_name
from eltkit.load.file_scan import FileScan
from eltkit.load.hash_keys import require_same_keys
from eltkit.load.late_files import LateFiles
from eltkit.load.lost_columns import check_absent_keys, refuse_new_columns, require_columns
from eltkit.load.periods import note_period
from eltkit.load.policy import LoadPolicy
from eltkit.load.rejects import accepted_rows, check_with_file
from eltkit.load.rule_versions import note_version
from eltkit.load.validator import Validated, Validator
from eltkit.project.feeds import DEFAULT_RULE, Feed
from eltkit.project.names import FILE_ID
from eltkit.project.text import storable
from eltkit.session import Session
from eltkit.sql.staging import STAGED, Staged
from eltkit.sql.text import among, listed
from eltkit.sql.types import Column

if TYPE_CHECKING:
    from eltkit.load.file_hooks import FileHooks


class Batch:
    """Some files of one feed, loaded in the open transaction.

    Rows without a key are scanned straight into the table, and those of failed files taken out before the commit.
    With `group_place`, the files are part of a group that has that place in line, and that the caller may undo.
    """

    def __init__(
        self,
        session: Session,
        feed: Feed,
        table: Table,
        receipts: Receipts,
        validator: Validator,
        late_files: LateFiles,
        group_place: int | None = None,
        hooks: "FileHooks | None" = None,
    ) -> None:
        self.group_place, self.hooks, self.late_files = group_place, hooks, late_files
        # Whether the files are the whole truth between them, not each by itself.
        self.as_one = group_place is not None and feed.strategy.deletes
        self.feed, self.table, self.receipts, self.validator = feed, table, receipts, validator
        self.session, self.engine = session, table.engine
        self.last_id, self.last_place = last_numbers(self.engine)
        self.first_id = self.last_id + 1
        self.failures = receipts.failures()
        # The columns that the table had before this batch, and those of them that its files lack.
        self.known = [name for name, _ in table.columns]
        self.lacking: list[str] = []
        self._replaced: dict[FileLoad, int] = {}

    def load(self, file_loads: Sequence[FileLoad]) -> list[FileLoad]:
        """Load the leading files, and return them. The last may be waiting, and then so must all that follow."""
        with self.engine.hook_state.of_one_file():
            return self._load(file_loads)

    def _load(self, file_loads: Sequence[FileLoad]) -> list[FileLoad]:
        policy = LoadPolicy(self.feed, self.receipts, file_loads, self.failures)
        for file_load in file_loads:
            if not file_load.decided:
                with file_load.guarded():
                    policy.by_name(file_load)
                    self.late_files.refuse(file_load)
            # Even a file that has failed already, since damage would explain that.
            with file_load.guarded():
                policy.by_checksum(file_load)
        if self.as_one and not all(file_load.decision.duplicate_of for file_load in file_loads):
            for file_load in file_loads:
                file_load.decision = replace(file_load.decision, duplicate_of=None)
        file_loads, late = self._leading(file_loads)
        if late:
            self.engine.require_turn()
        self._before_reading(file_loads)
        rows_before = self.table.count() if self.feed.strategy.deletes else 0
        pending: deque[FileScan] = deque(file_load for file_load in file_loads if not file_load.decided)
        original = file_loads[0].decision.joins
        self.validator.siblings = accepted_rows(self.table, self.receipts, original) if original else None
        validated = self.validator.validate(pending, self.first_id, self._destination) if pending else Validated([])
        file_loads = file_loads[: file_loads.index(pending[0])] if pending else file_loads
        for file_load in (
            a for a in file_loads if self.lacking and a in validated.file_scans and a.schema() is not None
        ):
            require_columns(file_load, self.table, self.known, self.lacking, self.first_id + (file_load.number or 0))
        if self.as_one and validated.staged and validated.staged.overlap:
            file_loads[-1].findings.fail("a key is in more than one file of its delivery, and may be in only one.")
        self._offer_rows(file_loads, validated)
        handled = self._judge(file_loads, policy, validated, rows_before > 0)
        if accepted := [file_load for file_load in handled if file_load.result.status == "loaded"]:
            self._renumber(validated, accepted)
        elif self.group_place is None:
            self.engine.start_over()
        self.queue(handled)
        if accepted and not (self.as_one and len(accepted) < len(handled)):
            for file_load in (file_load for file_load in accepted if file_load.result.rejected):
                policy.name_rejects(file_load)
            self._store(validated, accepted, rows_before, late=late)
            if self.hooks:
                self.hooks.after(accepted, self.table)
        return handled

    def _leading(self, file_loads: Sequence[FileLoad]) -> tuple[Sequence[FileLoad], bool]:
        """The leading files that all go after those that are loaded, in this order, or else are all late; and which."""
        # Rows that were set aside are judged with the stored rows of their file, so they go alone.
        file_loads = file_loads[:1] if file_loads[0].decision.joins else file_loads
        if self.feed.strategy.mode == "append":
            return file_loads, False
        hopeful = [own for own in file_loads if not own.decided]
        turns = (self.group_place or self.last_place + number for number in count(1))
        expected = [self._expected(own, at, next(turns)) for at, own in enumerate(hopeful)]
        ranks, last = self.late_files.ranks(expected)
        late, previous = bool(ranks) and ranks[0] < last, -1
        for file_load, rank in zip(hopeful, ranks, strict=True) if not self.as_one else ():
            if (rank < last) != late or (rank < previous and not late):
                return file_loads[: file_loads.index(file_load)], late
            previous = rank
        return file_loads, late

    def _expected(self, file_load: FileLoad, at: int, new_turn: int) -> Receipt:
        """The file's receipt, as far as that decides its order. It is the one `at` among those that are to be added."""
        decision, forced = file_load.decision, file_load.incoming.force
        turn, leader = file_load.place or new_turn, decision.joins or decision.corrects
        return Receipt(
            feed=DEFAULT_RULE if self.feed.by_default else self.feed.name,
            name=file_load.name,
            file=file_load.result.file,
            digest="",
            file_id=decision.joins.file_id if decision.joins else 0,
            place=file_load.place or new_turn,
            rows=0,
            rejected=0,
            original=file_load.incoming.route.original,
            serial=self.receipts.last_serial + at + 1,
            turn=new_turn if forced else leader.turn if leader else turn,
            forced=forced or bool(decision.corrects and decision.corrects.forced),
            superseded=decision.superseded and not forced and not decision.joins,
            delivery=self.group_place if self.feed.delivery else None,
            came_as=decision.joins.file if decision.joins else None,
        )

    def _before_reading(self, file_loads: Sequence[FileLoad]) -> None:
        now = self.table.now()
        for at, file_load in enumerate(file_load for file_load in file_loads if not file_load.decided):
            named = file_load.decision.joins or file_load.result
            file_load.provenance = Provenance(named.file, now + timedelta(microseconds=0 if self.as_one else at))
            if file_load.decision.joins and not file_load.incoming.force:
                from eltkit.load.mended_values import require_one_reading

                with file_load.guarded():
                    require_one_reading(self.session, file_load, file_load.decision.joins)
            if self.hooks:
                # Hooks must not find the rows whose place the file is to take.
                self._take_out_replaced(file_load)
                with file_load.guarded():
                    self.hooks.before(file_load, self.first_id + at)

    def _offer_rows(self, file_loads: Sequence[FileLoad], validated: Validated) -> None:
        """To the hooks that change or audit them. Rows without a key then go to the table, as if scanned there."""
        if not self.hooks:
            return
        read = [file_load for file_load in file_loads if not file_load.decision.duplicate_of]
        if read and all(self.validator.passes(file_load) and not file_load.trouble for file_load in read):
            if self.hooks.wants_rows:
                self.hooks.staged(read, validated, self.validator, self.table, self.first_id)
            ids = range(self.first_id, self.first_id + len(read))
            self.hooks.note_fingerprints(read, self.table, validated, ids)
        if validated.staged and not self.feed.strategy.unique_key:
            columns = listed([*validated.staged.names, FILE_ID])
            self.engine.execute(f"INSERT INTO {self.table.sql} BY NAME SELECT {columns} FROM {STAGED}")
            validated.staged = None

    def _destination(self, columns: Sequence[Column], _: FileScan) -> str:
        declared = self.feed.layout.controlfile is not None
        given = {name.lower() for name, _ in columns}
        self.lacking = [name for name, _ in self.table.columns if name.lower() not in given and not declared]
        require_same_keys(self.feed, self.table)
        if self.known and not declared and self.feed.layout.unknown_columns == "fail":
            refuse_new_columns(self.known, columns)
        self.table.conform(columns, declared=declared)
        return STAGED if self.hooks and self.hooks.wants_rows else self.table.sql

    def _judge(
        self, file_loads: Sequence[FileLoad], policy: LoadPolicy, validated: Validated, has_rows: bool
    ) -> list[FileLoad]:
        hopeful = [a for a in file_loads if not a.decided and self.validator.passes(a)]
        for file_load in hopeful:
            with file_load.guarded():
                _ = file_load.original.digest
        policy.learn_contents([file_load for file_load in hopeful if not file_load.decided])
        handled: list[FileLoad] = []
        brings_rows = self.as_one and any(file_load.good_rows for file_load in file_loads)
        for file_load in file_loads:
            if handled and self._would_keep_columns(file_load, handled):
                break
            handled.append(file_load)
            if not file_load.decided and self.validator.passes(file_load):
                with file_load.guarded():
                    check_with_file(self.session, file_load, self.table, self.receipts, validated.staged, self.first_id)
                    self._check_absent_keys(file_load, handled)
                    policy.by_content(file_load, has_rows and not brings_rows)
            if not file_load.trouble and file_load.original.changed:
                file_load.trouble = MachineError("it changed while it was being read.")
            if file_load.trouble:
                break
            if file_load.decision.duplicate_of:
                file_load.result.status = "duplicate"
            elif self.validator.passes(file_load):
                self.last_id += not file_load.decision.joins
                file_load.result.file_id = (
                    file_load.decision.joins.file_id if file_load.decision.joins else self.last_id
                )
                file_load.result.status, file_load.result.rejected = "loaded", file_load.findings.bad_rows
                has_rows = file_load.good_rows > 0
            else:
                file_load.result.status = "failed"
                if self.feed.on_error == "die" and self.group_place is None:
                    break
        return handled

    def _check_absent_keys(self, file_load: FileLoad, handled: list[FileLoad]) -> None:
        if file_load.findings.absent and file_load.number is not None:
            earlier = [self.first_id + (a.number or 0) for a in handled if a.result.status == "loaded"]
            check_absent_keys(file_load, self.table, self.first_id + file_load.number, earlier)

    def _would_keep_columns(self, file_load: FileLoad, before: list[FileLoad]) -> bool:
        """A file with no columns of its own must not commit those that only failed files have brought."""
        bare = self.group_place is None and not file_load.decided and file_load.schema() is None
        return bare and not any(other.result.status == "loaded" for other in before)

    def _renumber(self, validated: Validated, accepted: list[FileLoad]) -> None:
        """The scan gave every file an id. Only accepted files keep rows, and their ids have no gaps."""
        rows = STAGED if validated.staged else self.table.sql
        ids = {self.first_id + a.number: a.result.file_id for a in accepted if a.number is not None}
        scanned = {self.first_id + r.number for r in validated.file_scans if r.number is not None and r.good_rows}
        if dropped := scanned - ids.keys():
            self.engine.execute(f"DELETE FROM {rows} WHERE {among(FILE_ID, dropped)}")
        if (original := accepted[0].decision.joins) and not validated.staged:
            self.table.note_joined(self.first_id, original.file_id)
        if moved := {old: new for old, new in ids.items() if old != new and old in scanned}:
            pairs = f"(VALUES {', '.join(map(str, moved.items()))}) AS ids(old, new)"
            self.engine.execute(f"UPDATE {rows} AS t SET {FILE_ID} = ids.new FROM {pairs} WHERE t.{FILE_ID} = ids.old")

    def queue(self, handled: Sequence[FileLoad]) -> None:
        """Give each file its place in line, and hold the places of those that may come back."""
        changes: dict[str, Failure | None] = {}
        for file_load in (file_load for file_load in handled if file_load.result.status in ("loaded", "failed")):
            if file_load.place is None:
                file_load.place = self.group_place or self.last_place + 1
            self.last_place = max(self.last_place, file_load.place)
            name = file_load.line_name
            if file_load.result.status == "failed":
                changes[name] = Failure(file_load.place, open=not file_load.decision.superseded)
            elif name in self.failures:
                # Unless it was this very file, one of that name still lies in the fail folder.
                mended = file_load.incoming.retried or file_load.decision.joins
                changes[name] = None if mended else replace(self.failures[name], open=False)
            if file_load.result.rejected:
                own = name if file_load.decision.joins else rejects_line_name(name, file_load.original.digest)
                changes[own] = Failure(file_load.place, open=True)
        self.receipts.set_failures(changes)
        set_last_numbers(self.engine, self.last_id, self.last_place)
        self.failures = {name: failure for name, failure in (self.failures | changes).items() if failure}

    def _store(self, validated: Validated, accepted: list[FileLoad], rows_before: int, *, late: bool) -> None:
        """Give the accepted files their receipts, and make the table what those say."""
        receipts = [self._receipt(file_load, at) for at, file_load in enumerate(accepted)]
        set_last_numbers(self.engine, self.last_id, self.last_place)
        self.engine.state(self.table.name, change=True).clock = max(own.loaded_at or "" for own in receipts)
        anew = self.feed.strategy.mode == "replace" and not late
        note_rules(self.session, self.feed, anew=anew)
        note_period(self.receipts, self.feed.strategy, anew=self.feed.strategy.only_last_counts and not late)
        note_version(self.session.project, self.receipts)
        note_unread_columns(self.session, self.feed, self.first_id)
        keyed = bool(self.feed.strategy.unique_key)
        if staged := (validated.staged or self.table.stage_nothing()) if keyed else None:
            stamps = {receipt.file_id: receipt.stamp for receipt in receipts}
            staged = replace(staged, stamps=stamps).of(list(stamps))
        if not late:
            self.late_files.add_last(receipts)
        elif self.late_files.fit_in(self.table, staged, accepted):
            if not keyed:
                # A later file has replaced the table, so these rows were never to be seen.
                ids = among(FILE_ID, (receipt.file_id for receipt in receipts))
                self.engine.execute(f"DELETE FROM {self.table.sql} WHERE {ids}")
            return
        if not keyed:
            self._keep(accepted, rows_before)
            if self.hooks:
                self.late_files.follow_resends(accepted)
        elif staged:
            self._merge(staged, accepted)

    def _keep(self, accepted: list[FileLoad], rows_before: int) -> None:
        """The rows are in the table already. Take out those that they replace."""
        for file_load in accepted:
            file_load.result.inserted = file_load.good_rows
            if self.feed.strategy.mode == "replace":
                file_load.result.deleted, rows_before = rows_before, 0 if self.as_one else file_load.good_rows
            elif file_load.decision.replaces:
                file_load.result.deleted = self._take_out_replaced(file_load)
                self.receipts.withdraw({receipt.file_id for receipt in file_load.decision.replaces}, "replaced")
        if self.feed.strategy.mode == "replace":
            kept = among(FILE_ID, [a.result.file_id or 0 for a in (accepted if self.as_one else accepted[-1:])])
            self.engine.execute(f"DELETE FROM {self.table.sql} WHERE ({kept}) IS NOT TRUE")
            self.table.note_replaced()
            self.receipts.note_edit(None)
        elif added := [
            file_load.result.file_id or 0
            for file_load in accepted
            if file_load.good_rows and not file_load.decision.joins
        ]:
            self.table.note_appended(added)

    def _take_out_replaced(self, file_load: FileLoad) -> int:
        """Remove the rows of the appended loads that a resent file replaces, if they are there. Returns their count."""
        if file_load not in self._replaced and file_load.decision.replaces and self.feed.strategy.mode == "append":
            ids = sorted({receipt.file_id for receipt in file_load.decision.replaces})
            self._replaced[file_load] = self.table.remove_files(ids)
        return self._replaced.get(file_load, 0)

    def _merge(self, staged: Staged, accepted: list[FileLoad]) -> None:
        singly = staged.one_at_a_time and not self.as_one
        for group in [[file_load] for file_load in accepted] if singly else [accepted]:
            counts = self.table.apply(staged.of([file_load.result.file_id or 0 for file_load in group]))
            for file_load in group:
                result = file_load.result
                result.add(counts[result.file_id or 0])
                if staged.strategy.deleted_when:
                    result.unchanged += len(file_load.left_out) - len(file_load.held_back)
                else:
                    result.unchanged = file_load.good_rows - file_load.copies - result.inserted - result.updated
        KeyIndex(self.table).add(staged, joins=bool(accepted[0].decision.joins))

    def _receipt(self, file_load: FileLoad, at: int) -> Receipt:
        result, lacks_rows = file_load.result, file_load.result.rejected or file_load.held_back
        if file_load.incoming.force and not self.group_place:
            self.last_place += 1
        file_load.receipt = replace(
            self._expected(file_load, at, self.group_place or self.last_place),
            digest=file_load.original.digest,
            file_id=result.file_id or 0,
            rows=file_load.rows,
            rejected=result.rejected,
            rejects=file_load.rejects and storable(file_load.rejects),
            loaded_at=file_load.provenance.loaded_at.isoformat(" ", "microseconds"),
            path=storable(key_for(self.session, file_load) or "") or None,
            set_aside=sorted([*file_load.findings.bad_lines, *file_load.left_out]) or None,
            fingerprint=file_load.fingerprint,
            line_sum=file_load.stored_line_sum if lacks_rows and not file_load.shaped else None,
        )
        return file_load.receipt
