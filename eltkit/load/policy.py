"""Judging a file by what came before it: duplicates, resends and renamed copies."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

from eltkit.engine.receipts import Failure, Receipt, Receipts
from eltkit.errors import DataError
from eltkit.inboxes.inbox import kind_of
from eltkit.inboxes.kept import is_displaced
from eltkit.ledger.order import goes_by_names
from eltkit.load.checksums import check_checksum
from eltkit.load.decision import Candidate, decide
from eltkit.load.file_load import FileLoad
from eltkit.project.feeds import Feed
from eltkit.project.routing import rejects_name, unpacked
from eltkit.project.text import storable


class LoadPolicy:
    """Judges the files of one batch by the feed's receipts. A check raises DataError for a file that can't load."""

    def __init__(
        self, feed: Feed, receipts: Receipts, file_loads: Sequence[FileLoad], failures: dict[str, Failure]
    ) -> None:
        self.feed, self.receipts, self.failures = feed, receipts, failures
        self.appends = feed.strategy.mode == "append"
        self._named: dict[str, list[Receipt]] = defaultdict(list)
        originals = [file_load.incoming.route.original for file_load in file_loads]
        for receipt in receipts.named({*(file_load.name for file_load in file_loads), *filter(None, originals)}):
            self._named[receipt.name].append(receipt)
        self._contents: dict[str, str] = {}

    def by_checksum(self, file_load: FileLoad) -> None:
        """A file in a spool may have been fetched before its feed had a `checksum`."""
        if self.feed.operations.checksum and file_load.matches_checksum is None and not file_load.trouble:
            awaited = not file_load.incoming.retried and kind_of(self.feed) == "folder"
            try:
                check_checksum(file_load, self.feed, required=awaited)
            except DataError:
                # Its checksum may tell of a correction that has not come.
                file_load.decision, file_load.result.file_id = replace(file_load.decision, duplicate_of=None), None
                raise

    def by_name(self, file_load: FileLoad) -> None:
        """Decide what the file is, before the scan. Only a file with a known name is read for this."""
        incoming, result = file_load.incoming, file_load.result
        original, displaced = incoming.route.original, self._displaced(file_load)
        known, digest = self._named[file_load.name], lambda: file_load.original.digest
        file_load.decision = decision = decide(
            Candidate(file_load.name, result.file, digest, incoming.retried, displaced, original, incoming.force),
            known,
            failure=self.failures.get(file_load.name),
            owner=self._owner(file_load, original) if original else None,
            appends=self.appends,
            resend=self.feed.resend,
            by_arrival=not goes_by_names(self.feed),
            snapshot_since=bool(known) and self.feed.strategy.deletes and known[-1].place < self._last_place,
        )
        file_load.place, file_load.needs_force = decision.place, decision.needs_force
        if same := decision.duplicate_of:
            result.file_id, result.rows = same.file_id, same.rows
        if decision.refusal:
            raise DataError(decision.refusal[0], advice=decision.refusal[1])
        overwrote_to = self.receipts.engine.state(self.receipts.table).load.overwrote_to
        if any(load.file_id <= overwrote_to for load in decision.replaces) and not incoming.force:
            file_load.needs_force = True
            raise DataError(
                "the file that it replaces was not appended, so the rows which that overwrote would not come back.",
                advice=f"To append them all, run eltkit reload --select {self.feed.name}, and then retry this file.",
            )
        if decision.joins and self.feed.strategy.deletes and not decision.duplicate_of:
            raise DataError(
                f"these rows were set aside, and {self.feed.name} would take them for all the rows of its table.",
                advice=f"Delete this file, unload {decision.joins.file}, and send the whole of it corrected.",
            )

    @cached_property
    def _last_place(self) -> int:
        return max(receipt.place for receipt in self.receipts.live())

    def _owner(self, file_load: FileLoad, original: str) -> Receipt | None:
        """The load that these rows were set aside from. Their file gives up its name only once that load is gone."""
        loads = self._named[original]
        if not (writer := self.receipts.set_aside_in(unpacked(file_load.result.file))):
            # The file has been renamed.
            wanting = [load for load in loads if load.rejected]
            return wanting[0] if len(wanting) == 1 else None
        if writer.state != "live" or self._displaced(file_load):
            return None
        # In a shared file, another feed may have set the rows aside, under a file_id of its own.
        alike = [load for load in loads if load.place == writer.place]
        return next((load for load in alike if load.file_id == writer.file_id), alike[-1] if alike else None)

    def name_rejects(self, file_load: FileLoad) -> None:
        """Each load's bad rows must find their way back to it, though many loads may have one name."""
        plain = rejects_name(file_load.incoming.name)
        taken = self.receipts.is_awaited(storable(plain), file_load.place or 0, file_load.decision.replaces)
        file_load.rejects = rejects_name(file_load.incoming.name, file_load.original.digest) if taken else plain

    def _displaced(self, file_load: FileLoad) -> bool:
        """Whether a later file of its name has moved it to a subfolder of the fail folder."""
        return file_load.incoming.retried and is_displaced(file_load.path)

    def learn_contents(self, file_loads: Sequence[FileLoad]) -> None:
        if self.appends and self.feed.resend != "add":
            known = self.receipts.with_content({file_load.original.digest for file_load in file_loads})
            self._contents = {receipt.digest: receipt.name for receipt in known}

    def by_content(self, file_load: FileLoad, table_has_rows: bool) -> None:
        """After the scan, in order."""
        withdraws = (
            table_has_rows
            if self.feed.strategy.deletes
            else any(receipt.rows for receipt in file_load.decision.replaces)
        )
        if withdraws and not file_load.good_rows and not self.feed.allow_empty:
            raise DataError(
                "it has no rows, and would take away those that are loaded.", advice="If so, set allow_empty to Y."
            )
        if file_load.decision.joins and file_load.findings.bad_rows and not file_load.good_rows:
            file_load.findings.fatal = True
        elif self.appends and self.feed.resend != "add" and file_load.rows:
            twin = self._contents.get(file_load.original.digest, file_load.name)
            if twin != file_load.name and not (file_load.decision.joins or file_load.incoming.force):
                advice = "Delete it or, to load both, retry it with --force."
                # To a feed that replaces corrected files, `add` would double their rows.
                if not self.feed.resend:
                    advice += " If that is usual for this feed, set resend to add in rules.csv."
                raise DataError(f"it has the same content as {twin}, which is loaded.", advice=advice)
            for receipt in file_load.decision.replaces:
                self._contents.pop(receipt.digest, None)
            self._contents[file_load.original.digest] = file_load.name
