"""Loading a batch of one feed's files in one transaction, with the outcome that they would have one at a time."""

from collections import deque
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from eltkit.engine import seen_keys
from eltkit.engine.receipts import Failure, Receipt, Receipts, last_numbers, set_last_numbers
from eltkit.engine.table import Table
from eltkit.errors import MachineError
from eltkit.flow.loading.admission import Admission, Attempt, rejects_line_name
from eltkit.flow.loading.examiner import Examined, Examiner
from eltkit.flow.loading.reading import Reading
from eltkit.flow.loading.rejoining import accepted_rows, check_with_file
from eltkit.flow.loading.wiping import check_absent_keys, require_columns
from eltkit.project.feeds import DEFAULT_RULE, Feed
from eltkit.project.names import FILE_ID
from eltkit.project.text import storable
from eltkit.sql.staging import STAGED, Staged
from eltkit.sql.text import among, listed
from eltkit.sql.types import Column

if TYPE_CHECKING:
    from eltkit.flow.hooking.file_hooks import FileHooks


class Batch:
    """Rows without a key are scanned straight into the table, and those of failed files taken out before the commit.

    With `unit_place`, the files are part of a unit that has that place in line, and that the caller may undo.
    """

    def __init__(
        self,
        feed: Feed,
        table: Table,
        receipts: Receipts,
        examiner: Examiner,
        unit_place: int | None = None,
        hooks: "FileHooks | None" = None,
    ) -> None:
        self.unit_place, self.hooks = unit_place, hooks
        # Whether the files are the whole truth between them, not each by itself.
        self.as_one = unit_place is not None and feed.strategy.deletes
        self.feed, self.table, self.receipts, self.examiner = feed, table, receipts, examiner
        self.engine = table.engine
        self.last_id, self.last_place = last_numbers(self.engine)
        self.first_id = self.last_id + 1
        self.failures = receipts.failures()
        # The columns that the table had before this batch, and those of them that its files lack.
        self.known = [name for name, _ in table.columns]
        self.lacking: list[str] = []

    def load(self, attempts: Sequence[Attempt]) -> list[Attempt]:
        """Returns the leading attempts that it dealt with. The last may be waiting, and then so must all others."""
        admission = Admission(self.feed, self.receipts, attempts, self.failures)
        for attempt in attempts:
            if not attempt.decided:
                with attempt.guarded():
                    admission.by_name(attempt)
        if self.as_one and not all(attempt.duplicate for attempt in attempts):
            for attempt in attempts:
                attempt.duplicate = False
        self._before_reading(attempts)
        # A file that returns to an earlier place is judged against the table itself, so it goes alone.
        late = next((at for at, attempt in enumerate(attempts) if attempt.place is not None), len(attempts))
        attempts = attempts if self.as_one else attempts[: max(late, 1)]
        in_turn = late > 0
        rows_before = self.table.count() if self.feed.strategy.deletes else 0
        pending: deque[Reading] = deque(attempt for attempt in attempts if not attempt.decided)
        original = attempts[0].joins
        self.examiner.siblings = accepted_rows(self.table, original) if original else None
        examined = self.examiner.examine(pending, self.first_id, self._destination) if pending else Examined([])
        attempts = attempts[: attempts.index(pending[0])] if pending else attempts
        for attempt in (a for a in attempts if self.lacking and a in examined.readings and a.schema() is not None):
            require_columns(attempt, self.table, self.known, self.lacking)
        if self.as_one and examined.staged and examined.staged.overlap:
            attempts[-1].findings.fail("a key is in more than one file of its delivery, and may be in only one.")
        self._offer_rows(attempts, examined)
        handled = self._judge(attempts, admission, examined, rows_before > 0)
        if accepted := [attempt for attempt in handled if attempt.result.status == "loaded"]:
            self._renumber(examined, accepted)
        elif self.unit_place is None:
            self.engine.start_over()
        self.queue(handled)
        if accepted and not (self.as_one and len(accepted) < len(handled)):
            if self.feed.strategy.unique_key:
                self._merge(examined, accepted, in_turn)
            else:
                self._keep(accepted, rows_before)
            for attempt in (attempt for attempt in accepted if attempt.result.rejected):
                admission.name_rejects(attempt)
            self.receipts.add([self._receipt(attempt) for attempt in accepted])
            if self.hooks:
                self.hooks.after(accepted, self.table)
        return handled

    def _before_reading(self, attempts: Sequence[Attempt]) -> None:
        for file_id, attempt in enumerate((attempt for attempt in attempts if not attempt.decided), self.first_id):
            if self.hooks:
                with attempt.guarded():
                    self.hooks.before(attempt, file_id)

    def _offer_rows(self, attempts: Sequence[Attempt], examined: Examined) -> None:
        """To the hooks that change or audit them. Rows without a key then go to the table, as if scanned there."""
        if not self.hooks or not self.hooks.wants_rows:
            return
        read = [attempt for attempt in attempts if not attempt.duplicate]
        if read and all(self.examiner.passes(attempt) and not attempt.trouble for attempt in read):
            self.hooks.staged(read, examined, self.examiner, self.table, self.first_id)
        if examined.staged and not self.feed.strategy.unique_key:
            columns = listed([*examined.staged.names, FILE_ID])
            self.engine.execute(f"INSERT INTO {self.table.sql} BY NAME SELECT {columns} FROM {STAGED}")
            examined.staged = None

    def _destination(self, columns: Sequence[Column], _: Reading) -> str:
        declared = self.feed.layout.controlfile is not None
        given = {name.lower() for name, _ in columns}
        self.lacking = [name for name, _ in self.table.columns if name.lower() not in given and not declared]
        self.table.conform(columns, declared=declared)
        return STAGED if self.hooks and self.hooks.wants_rows else self.table.sql

    def _judge(
        self, attempts: Sequence[Attempt], admission: Admission, examined: Examined, has_rows: bool
    ) -> list[Attempt]:
        hopeful = [a for a in attempts if not a.decided and self.examiner.passes(a)]
        for attempt in hopeful:
            with attempt.guarded():
                _ = attempt.original.digest
        admission.learn_contents([attempt for attempt in hopeful if not attempt.decided])
        handled: list[Attempt] = []
        brings_rows = self.as_one and any(attempt.good_rows for attempt in attempts)
        for attempt in attempts:
            if handled and self._would_keep_columns(attempt, handled):
                break
            handled.append(attempt)
            if not attempt.decided and self.examiner.passes(attempt):
                with attempt.guarded():
                    check_with_file(attempt, self.table, self.receipts, examined.staged, self.first_id)
                    self._check_absent_keys(attempt, handled)
                    admission.by_turn(attempt, self.table, examined.staged)
                    admission.by_content(attempt, has_rows and not brings_rows)
            if not attempt.trouble and attempt.original.changed:
                attempt.trouble = MachineError("it changed while it was being read.")
            if attempt.trouble:
                break
            if attempt.duplicate:
                attempt.result.status = "duplicate"
            elif self.examiner.passes(attempt):
                self.last_id += not attempt.joins
                attempt.result.file_id = attempt.joins.file_id if attempt.joins else self.last_id
                attempt.result.status, attempt.result.rejected = "loaded", attempt.findings.bad_rows
                has_rows = attempt.good_rows > 0
            else:
                attempt.result.status = "failed"
                if self.feed.on_error == "die" and self.unit_place is None:
                    break
        return handled

    def _check_absent_keys(self, attempt: Attempt, handled: list[Attempt]) -> None:
        if attempt.findings.absent and attempt.number is not None:
            earlier = [self.first_id + (a.number or 0) for a in handled if a.result.status == "loaded"]
            check_absent_keys(attempt, self.table, self.first_id + attempt.number, earlier)

    def _would_keep_columns(self, attempt: Attempt, before: list[Attempt]) -> bool:
        """A file with no columns of its own must not commit those that only failed files have brought."""
        bare = self.unit_place is None and not attempt.decided and attempt.schema() is None
        return bare and not any(other.result.status == "loaded" for other in before)

    def _renumber(self, examined: Examined, accepted: list[Attempt]) -> None:
        """The scan gave every file an id. Only accepted files keep rows, and their ids have no gaps."""
        rows = STAGED if examined.staged else self.table.sql
        ids = {self.first_id + a.number: a.result.file_id for a in accepted if a.number is not None}
        scanned = {self.first_id + r.number for r in examined.readings if r.number is not None and r.good_rows}
        if dropped := scanned - ids.keys():
            self.engine.execute(f"DELETE FROM {rows} WHERE {among(FILE_ID, dropped)}")
        if (original := accepted[0].joins) and not examined.staged:
            self.table.note_joined(self.first_id, original.file_id)
        if moved := {old: new for old, new in ids.items() if old != new and old in scanned}:
            pairs = f"(VALUES {', '.join(map(str, moved.items()))}) AS ids(old, new)"
            self.engine.execute(f"UPDATE {rows} AS t SET {FILE_ID} = ids.new FROM {pairs} WHERE t.{FILE_ID} = ids.old")

    def queue(self, handled: Sequence[Attempt]) -> None:
        """Give each file its place in line, and hold the places of those that may come back."""
        changes: dict[str, Failure | None] = {}
        for attempt in (attempt for attempt in handled if attempt.result.status in ("loaded", "failed")):
            if attempt.place is None:
                attempt.place = self.unit_place or self.last_place + 1
            self.last_place = max(self.last_place, attempt.place)
            name = attempt.line_name
            if attempt.result.status == "failed":
                changes[name] = Failure(attempt.place, open=not attempt.superseded)
            elif name in self.failures:
                # Unless it was this very file, one of that name still lies in the fail folder.
                mended = attempt.arrival.retried or attempt.joins
                changes[name] = None if mended else replace(self.failures[name], open=False)
            if attempt.result.rejected:
                own = name if attempt.joins else rejects_line_name(name, attempt.original.digest)
                changes[own] = Failure(attempt.place, open=True)
        self.receipts.set_failures(changes)
        set_last_numbers(self.engine, self.last_id, self.last_place)
        self.failures = {name: failure for name, failure in (self.failures | changes).items() if failure}

    def _keep(self, accepted: list[Attempt], rows_before: int) -> None:
        """The rows are in the table already. Take out those that they replace."""
        for attempt in accepted:
            attempt.result.inserted = attempt.good_rows
            if self.feed.strategy.mode == "replace":
                attempt.result.deleted, rows_before = rows_before, 0 if self.as_one else attempt.good_rows
            elif attempt.replaces:
                ids = sorted({receipt.file_id for receipt in attempt.replaces})
                attempt.result.deleted = self.table.remove_files(ids)
                self.receipts.withdraw(ids, "replaced")
        if self.feed.strategy.mode == "replace":
            kept = among(FILE_ID, [a.result.file_id or 0 for a in (accepted if self.as_one else accepted[-1:])])
            self.engine.execute(f"DELETE FROM {self.table.sql} WHERE ({kept}) IS NOT TRUE")
            self.table.note_replaced()
        elif added := [attempt.result.file_id or 0 for attempt in accepted if attempt.good_rows and not attempt.joins]:
            self.table.note_appended(added)

    def _merge(self, examined: Examined, accepted: list[Attempt], in_turn: bool) -> None:
        strategy = self.feed.strategy
        staged = examined.staged or self.table.stage_nothing()
        if not staged:
            return
        in_order = staged.one_at_a_time and not self.as_one
        watched = strategy.mode != "insert_new" and not strategy.deletes and any(f.open for f in self.failures.values())
        for group in [[attempt] for attempt in accepted] if in_order else [accepted]:
            rows: Staged = staged.of([attempt.result.file_id or 0 for attempt in group])
            counts = self.table.apply(rows)
            if watched:
                seen_keys.remember(self.table, rows, in_turn=in_turn or group[-1].place == self.last_place)
            for attempt in group:
                result = attempt.result
                result.add(counts[result.file_id or 0])
                result.unchanged = attempt.good_rows - attempt.copies - result.inserted - result.updated
        if not watched:
            seen_keys.forget(self.table)

    def _receipt(self, attempt: Attempt) -> Receipt:
        result = attempt.result
        numbers = result.file_id or 0, attempt.place or 0, attempt.rows, result.rejected
        feed = DEFAULT_RULE if self.feed.by_default else self.feed.name
        original, rejects = attempt.arrival.route.original, attempt.rejects and storable(attempt.rejects)
        return Receipt(feed, attempt.name, result.file, attempt.original.digest, *numbers, original, rejects)
