"""One file on its way into a table."""

from typing import TYPE_CHECKING

from eltkit.engine.receipts import Receipt
from eltkit.errors import plural
from eltkit.inboxes.incoming import IncomingFile
from eltkit.load.decision import Decision
from eltkit.load.file_scan import FileScan, WorkingCopy, router_for
from eltkit.project.feeds import Feed
from eltkit.project.project import Project

if TYPE_CHECKING:
    from eltkit.load.record_router import RecordRouter


class FileLoad(FileScan):
    """One file on its way into one feed's table, with what has been decided about it so far."""

    def __init__(self, incoming: IncomingFile, feed: Feed, router: "RecordRouter | None", copy: WorkingCopy) -> None:
        super().__init__(incoming.path, feed.layout, feed.name, router, incoming.name)
        self.incoming, self.feed, self.copy, self.name = incoming, feed, copy, incoming.route.name
        self.result.canonical = incoming.route.original or self.name
        self.decision = Decision()
        # Its turn among all files: the one that it returns to, until its verdict gives it one in any case.
        self.place: int | None = None
        # Why it failed, where that changes what its report tells the operator to do.
        self.needs_force = False
        self.stopped_by_hook = False
        # The name of the file that takes its bad rows.
        self.rejects: str | None = None
        # Whether it has been through the `pre` scripts already, as rows that were set aside have.
        self.shaped = bool(incoming.route.original)
        # The positions of good records that wait to be mended for another feed, and would then come a second time.
        self.held_back: list[int] = []
        # Of the rows that hooks have shaped.
        self.fingerprint: str | None = None
        # Its receipt, once it is accepted, and the count of loaded files that it then goes before.
        self.receipt: Receipt | None = None
        self.goes_before = 0

    def reset(self) -> None:
        """Forget what was found, for a transaction that starts over."""
        held_back = self.held_back
        FileLoad.__init__(self, self.incoming, self.feed, self.router, self.copy)
        if held_back:
            # Any trailer has been checked already, against all the records.
            self.held_back, self.left_out, self.is_excerpt = held_back, held_back, True
            self.findings.warn(f"set aside {plural(len(held_back), 'record')} that another feed has found bad")
        self.copy.share()

    @property
    def decided(self) -> bool:
        """Whether its verdict is known without reading any more of it."""
        return bool(self.decision.duplicate_of or self.findings.fatal or self.trouble)

    @property
    def stored_line_sum(self) -> int:
        """Arrow's sums wrap around, so only the low bits count."""
        return self.line_sum % (1 << 62)

    @property
    def line_name(self) -> str:
        """The name under which it holds a place in line. Rows set aside from one file hold one place."""
        owner = self.decision.joins
        return rejects_line_name(owner.name, owner.digest) if owner else self.name


def loads_for(incoming: IncomingFile, project: Project) -> list[FileLoad]:
    """One load for each feed that takes records from the file."""
    feeds = [project.feeds[name] for name in incoming.route.feed.sharers] or [incoming.route.feed]
    router, copy = router_for(incoming.path, feeds), WorkingCopy(incoming.path)
    loads = [FileLoad(incoming, feed, router, copy) for feed in feeds]
    copy.file_scans += loads
    return loads


def rejects_line_name(name: str, digest: str) -> str:
    return f"{name}.rejects-{digest}"
