"""Judging a file by what came before it: duplicates, resends, renamed copies, and files out of their turn."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from eltkit.engine import seen_keys
from eltkit.engine.receipts import Failure, Receipt, Receipts
from eltkit.engine.table import Table
from eltkit.errors import DataError
from eltkit.flow.loading.arrivals import Arrival
from eltkit.flow.loading.reading import Reading, sorter_for
from eltkit.flow.loading.working_copy import WorkingCopy
from eltkit.project.feeds import Feed
from eltkit.project.project import Project
from eltkit.project.routing import natural_order, rejects_name, unpacked
from eltkit.project.text import storable
from eltkit.sql.staging import Staged

if TYPE_CHECKING:
    from eltkit.flow.loading.sorting import Sorter


class Attempt(Reading):
    """A file that is being loaded. `place` is its turn, if it has had one before."""

    def __init__(self, arrival: Arrival, feed: Feed, sorter: "Sorter | None", copy: WorkingCopy) -> None:
        self.feed, self.copy = feed, copy
        super().__init__(arrival.path, self.feed.layout, self.feed.name, sorter)
        self.arrival, self.name = arrival, arrival.route.name
        self.result.canonical = arrival.route.original or self.name
        self.place: int | None = None
        self.superseded = False
        self.out_of_turn = False
        self.stopped_by_hook = False
        self.duplicate = False
        self.joins: Receipt | None = None
        self.replaces: list[Receipt] = []
        # The name of the file that takes its bad rows.
        self.rejects: str | None = None

    def reset(self) -> None:
        """For a transaction that starts over."""
        Attempt.__init__(self, self.arrival, self.feed, self.sorter, self.copy)
        self.copy.share()

    @property
    def decided(self) -> bool:
        return self.duplicate or self.findings.fatal or self.trouble is not None

    @property
    def line_name(self) -> str:
        """The name under which it holds a place in line. Rows set aside from one file hold one place."""
        return rejects_line_name(self.joins.name, self.joins.digest) if self.joins else self.name


def attempts_for(arrival: Arrival, project: Project) -> list[Attempt]:
    """One for each feed that takes records from the file."""
    feeds = [project.feeds[name] for name in arrival.route.feed.sharers] or [arrival.route.feed]
    sorter, copy = sorter_for(arrival.path, feeds), WorkingCopy(arrival.path)
    attempts = [Attempt(arrival, feed, sorter, copy) for feed in feeds]
    copy.readings += attempts
    return attempts


def rejects_line_name(name: str, digest: str) -> str:
    return f"{name}.rejects-{digest}"


class Admission:
    """The checks raise DataError."""

    def __init__(
        self, feed: Feed, receipts: Receipts, attempts: Sequence[Attempt], failures: dict[str, Failure]
    ) -> None:
        self.feed, self.receipts, self.failures = feed, receipts, failures
        self.appends = feed.strategy.mode == "append"
        self._named: dict[str, list[Receipt]] = defaultdict(list)
        originals = [attempt.arrival.route.original for attempt in attempts]
        for receipt in receipts.named({*(attempt.name for attempt in attempts), *filter(None, originals)}):
            self._named[receipt.name].append(receipt)
        self._contents: dict[str, str] = {}

    def by_name(self, attempt: Attempt) -> None:
        """Before the scan. Only a file with a known name is read for this."""
        failure, known = self.failures.get(attempt.name), self._named[attempt.name]
        if failure and (failure.open or attempt.arrival.retried):
            attempt.place, attempt.superseded = failure.place, not failure.open
        elif known and attempt.arrival.retried and not known[-1].original and self._precedes(attempt, known[-1]):
            attempt.place, attempt.superseded = known[-1].place, True
        if original := attempt.arrival.route.original:
            attempt.joins = self._owner(attempt, original)
            if not attempt.joins:
                raise DataError(
                    f"these rows were set aside from {original}, "
                    "which has since been replaced or unloaded, so they are not needed.",
                    advice="Delete this file.",
                )
            attempt.place = attempt.joins.place
            known = [receipt for receipt in known if receipt.file_id == attempt.joins.file_id]
        if not known:
            return
        # A file that was committed but not yet archived need not be the last of its name.
        stranded = [receipt for receipt in known if not receipt.archived and receipt.file == attempt.result.file]
        if same := next((r for r in [known[-1], *stranded] if r.digest == attempt.original.digest), None):
            attempt.duplicate, attempt.result.file_id, attempt.result.rows = True, same.file_id, same.rows
        elif self.appends and self.feed.resend != "add":
            if attempt.joins:
                raise DataError(f"the rows set aside from {original} are in already. To change them, resend that file.")
            if not self.feed.resend:
                raise DataError(
                    f"{attempt.name} is loaded already, with other content.",
                    advice="In rules.csv, set resend to replace "
                    "(this file takes the place of those rows) or to add (it adds to them).",
                )
            attempt.replaces = known

    def _owner(self, attempt: Attempt, original: str) -> Receipt | None:
        """The load that these rows were set aside from. Their file gives up its name only once that load is gone."""
        loads = self._named[original]
        if not (writer := self.receipts.set_aside_in(unpacked(attempt.result.file))):
            # The file has been renamed.
            wanting = [load for load in loads if load.rejected]
            return wanting[0] if len(wanting) == 1 else None
        if writer.state != "live" or self._displaced(attempt):
            return None
        # In a shared file, another feed may have set the rows aside, under a file_id of its own.
        alike = [load for load in loads if load.place == writer.place]
        return next((load for load in alike if load.file_id == writer.file_id), alike[-1] if alike else None)

    def name_rejects(self, attempt: Attempt) -> None:
        """Each load's bad rows must find their way back to it, though many loads may have one name."""
        plain = rejects_name(attempt.path.name)
        taken = self.receipts.is_awaited(storable(plain), attempt.place or 0)
        attempt.rejects = rejects_name(attempt.path.name, attempt.original.digest) if taken else plain

    def _precedes(self, attempt: Attempt, loaded: Receipt) -> bool:
        """Failed files of one canonical name share a place in line, which goes with the first to be mended."""
        if attempt.result.file == loaded.file:
            return self._displaced(attempt)
        return natural_order(attempt.result.file) < natural_order(loaded.file)

    def _displaced(self, attempt: Attempt) -> bool:
        """Whether a later file of its name has moved it to a subfolder of the fail folder."""
        folder = attempt.path.parent
        return attempt.arrival.retried and folder.parent.name == Path(self.feed.fail).name != folder.name

    def learn_contents(self, attempts: Sequence[Attempt]) -> None:
        if self.appends and self.feed.resend != "add":
            known = self.receipts.with_content({attempt.original.digest for attempt in attempts})
            self._contents = {receipt.digest: receipt.name for receipt in known}

    def by_content(self, attempt: Attempt, table_has_rows: bool) -> None:
        """After the scan, in order."""
        withdraws = table_has_rows if self.feed.strategy.deletes else any(receipt.rows for receipt in attempt.replaces)
        if withdraws and not attempt.good_rows and not self.feed.allow_empty:
            raise DataError(
                "it has no rows, and would take away those that are loaded.", advice="If so, set allow_empty to Y."
            )
        if attempt.joins and attempt.findings.bad_rows and not attempt.good_rows:
            attempt.findings.fatal = True
        elif self.appends and self.feed.resend != "add" and attempt.rows:
            twin = self._contents.get(attempt.original.digest, attempt.name)
            if twin != attempt.name and not attempt.joins:
                advice = "Delete it or, to load both, set resend to add in rules.csv."
                raise DataError(f"it has the same content as {twin}, which is loaded.", advice=advice)
            for receipt in attempt.replaces:
                self._contents.pop(receipt.digest, None)
            self._contents[attempt.original.digest] = attempt.name

    def by_turn(self, attempt: Attempt, table: Table, staged: Staged | None) -> None:
        """A mended file must not undo what a later one wrote."""
        strategy = self.feed.strategy
        only_adds = strategy.mode in ("append", "insert_new") and not (attempt.replaces and attempt.superseded)
        if attempt.place is None or attempt.arrival.force or only_adds:
            return
        later = {receipt.file_id: receipt.file for receipt in self.receipts.after(attempt.place)}
        if attempt.superseded and (strategy.deletes or not strategy.updated_at):
            problem = f"a later {attempt.name} has been loaded, and this one could undo it"
        elif later and strategy.deletes:
            problem = f"it would undo {later[max(later)]}, which came after it"
        elif later and staged and (undone := seen_keys.first_undone(table, staged, later)):
            problem = f"it would overwrite the row {undone[0]} from {later[undone[1]]}, which came after it"
        else:
            return
        attempt.out_of_turn = True
        raise DataError(f"{problem}.", advice="To load it all the same, retry it with --force.")
