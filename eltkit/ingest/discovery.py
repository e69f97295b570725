"""Getting a feed's input when its turn comes: pulling it into a folder, and taking the files that are whole."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from time import monotonic, sleep
from typing import TYPE_CHECKING

from eltkit.errors import EltkitError
from eltkit.inboxes.companions import companion_names
from eltkit.inboxes.folders import copy_file
from eltkit.inboxes.inbox import Inbox, claim, inboxes_of
from eltkit.inboxes.incoming import IncomingFile, queues_in
from eltkit.inboxes.tree import Disk, Tree
from eltkit.ingest.readiness import NAMED_FILES, Readiness, StabilityTracker, check_readiness
from eltkit.project.feeds import Feed
from eltkit.project.routing import Route, Router, base_name
from eltkit.project.text import shown, storable
from eltkit.results import WHOLE_INBOX, Check, FileResult, Report
from eltkit.session import FAULTS, Session, explain

if TYPE_CHECKING:
    from eltkit.ingest.downloads import Downloads

# A run stops taking messages here, so that a busy queue can't keep it from ever loading.
_MOST_MESSAGES = 10_000
_MOST_SECONDS = 30.0
_NOTHING_NEW = {
    "folder": "No file{} is waiting in {}.",
    "remote": "No new file{} is in {}.",
    "queue": "No message{} is waiting in {}.",
    "database": "No new rows{} are in {}.",
}


@dataclass(frozen=True)
class WatchState:
    """What `watch` knows as a run starts: how long each folder's files have been still, and what is down."""

    trackers: Mapping[Path, StabilityTracker] = field(default_factory=lambda: defaultdict(StabilityTracker))
    outages: Mapping[Path, str] = field(default_factory=dict)


@dataclass(frozen=True)
class _Listing:
    """The names in an inbox's folder, and the routes of its files by each feed's `queue`."""

    names: Collection[str]
    routes: dict[str, dict[str, Route]]
    # Why new input could not be pulled.
    fault: str | None = None
    # For each marker that has come, the files that it may stand for.
    marked: dict[str, list[str]] = field(init=False, default_factory=lambda: defaultdict(list))

    def __post_init__(self) -> None:
        for name, route in (item for routes in self.routes.values() for item in routes.items()):
            for marker in companion_names(name, route.feed.operations.done_marker):
                self.marked[marker].append(name)

    def file(self, folder: Path, name: str, route: Route) -> IncomingFile:
        markers = companion_names(name, route.feed.operations.done_marker)
        others = tuple(folder / other for marker in markers for other in self.marked[marker] if other != name)
        return IncomingFile(folder / name, route, marked_with=others)


class Discovery:
    """The inboxes of the `wanted` feeds, for one run. With `read_locally`, no server is asked for input."""

    def __init__(
        self, session: Session, wanted: Collection[str], *, read_locally: bool, watch: WatchState | None
    ) -> None:
        self.session, self.wanted, self.read_locally = session, wanted, read_locally
        self.watching, self.known = bool(watch), watch or WatchState()
        self._polls = self.watching
        self._inboxes: dict[str, Inbox] = {}
        self._listings: dict[Path, _Listing] = {}
        self._glimpses: dict[Path, _Listing] = {}
        self._had_input: set[Path] = set()
        self._told: set[tuple[Path, tuple[str, ...]]] = set()
        for inbox in inboxes_of(session.project):
            self._inboxes |= {feed.name: inbox for feed in inbox.feeds}
            if session.engine_path and any(feed.active and feed.name in wanted for feed in inbox.feeds):
                claim(inbox, session.project.root, session.engine_path, keep=inbox.kind in ("remote", "queue"))

    def forget_listings(self) -> None:
        """Call it when a script may have brought files, to any folder."""
        self._listings.clear()
        self._glimpses.clear()
        self._polls = False

    def describe_idle(self, feeds: Collection[str]) -> Iterator[str]:
        """A sentence for each inbox that was read, and had no input for these feeds or for any other that looked."""
        for inbox in {self._inboxes[name].folder: self._inboxes[name] for name in feeds}.values():
            listing = self._listings.get(inbox.folder)
            was_read = inbox.kind == "folder" or (self.session.engine_path and not self.read_locally)
            if listing and not listing.fault and was_read and inbox.folder not in self._had_input:
                names = ", ".join(feed.name for feed in inbox.feeds if feed.name in feeds)
                yield _NOTHING_NEW[inbox.kind].format(f" for {names}" if listing.routes else "", inbox.shown)

    def take_files(self, feed: Feed) -> tuple[list[IncomingFile], bool]:
        """The feed's whole files, in order, and whether that is all its input. The others are reported as waiting."""
        session, inbox = self.session, self._inboxes[feed.name]
        for name in feed.team or [feed.name]:
            session.report.checks.update(
                [Check("feed", name), Check("feed", name, WHOLE_INBOX), Check("waiting", name)]
            )
        if inbox.kind == "database" and (self.read_locally or session.dry_run):
            return self._last_extract(inbox), True
        listing = self._listing(inbox, feed)
        # An inbox may serve a thousand feeds, so its fault is told once to each set of people.
        if listing.fault and (audience := (inbox.folder, feed.operations.notify)) not in self._told:
            self._told.add(audience)
            session.report.fail("feed", listing.fault, node=feed.name, subject=WHOLE_INBOX)
        # Each is taken once, though the feeds that load together all ask.
        if not (routes := listing.routes.pop(feed.queue, {})):
            return [], not listing.fault
        self._had_input.add(inbox.folder)
        if session.engine_path:
            claim(inbox, session.project.root, session.engine_path, keep=True)
        found = check_readiness(inbox, routes, listing.names, self.known.trackers[inbox.folder])
        if found.pause and (not self.watching or feed.operations.schedule):
            sleep(found.pause)
            found = check_readiness(inbox, routes, listing.names, self.known.trackers[inbox.folder])
        self._report_waiting(inbox, feed, routes, found)
        files = [listing.file(inbox.folder, name, routes[name]) for name in found.ready]
        return files, not listing.fault and (self.watching or not found.waiting)

    def glimpse(self, feed: Feed) -> list[IncomingFile]:
        """The files that `take_files` is likely to give for a feed of a local folder. Nothing is taken or reported."""
        inbox = self._inboxes[feed.name]
        if not (listing := self._listings.get(inbox.folder) or self._glimpses.get(inbox.folder)):
            found = Tree().whole(inbox, Disk(inbox), {})
            listing = self._glimpses[inbox.folder] = _Listing(found.files, queues_in(inbox, found, Report()))
        return [listing.file(inbox.folder, name, route) for name, route in listing.routes.get(feed.queue, {}).items()]

    def _listing(self, inbox: Inbox, feed: Feed) -> _Listing:
        if inbox.folder not in self._listings:
            fault = self._absence(inbox, feed) if inbox.kind == "folder" else self._pull(inbox, feed)
            if not fault and (inbox.kind == "folder" or not self.read_locally):
                self.session.report.checks.add(Check("stray", subject=inbox.shown))
                self.session.report.checks.update(Check("feed", own.name, WHOLE_INBOX) for own in inbox.feeds)
            tree = self.known.trackers[inbox.folder].tree
            found = (tree.poll if self._polls and inbox.kind == "folder" else tree.whole)(inbox, Disk(inbox), {})
            queues = queues_in(inbox, found, self.session.report)
            if inbox.kind == "queue":
                for queue, routes in self._left_messages(inbox).items():
                    queues[queue] = routes | queues.get(queue, {})
            self._listings[inbox.folder] = _Listing(found.files, queues, fault)
        return self._listings[inbox.folder]

    def _left_messages(self, inbox: Inbox) -> dict[str, dict[str, Route]]:
        """Those that were taken, and not loaded, before the queue's URL was changed. They have no other copy."""
        from eltkit.inboxes.messages import MessageSpool

        queues, router = defaultdict[str, dict[str, Route]](dict), Router(inbox.feeds)
        if engine := self.session.engine_path:
            inbox.folder.mkdir(parents=True, exist_ok=True)
            in_use = {own.folder for own in self._inboxes.values()}
            for path in MessageSpool(inbox.folder, inbox.feeds[0]).left_elsewhere(in_use, engine):
                if route := router.route(base_name(path)):
                    queues[route.feed.queue][path] = route
        return queues

    def _report_waiting(self, inbox: Inbox, feed: Feed, routes: Mapping[str, Route], found: Readiness) -> None:
        """`watch` sees every file half written, so it tells only of those that have stalled."""
        session = self.session
        for name, why in islice(found.waiting.items(), NAMED_FILES):
            if name in found.stalled or not self.watching:
                code = "waiting" if name in found.stalled else "unready"
                path = shown(inbox.folder / name, session.project.root)
                session.report.warn(code, f"{storable(name)} waits in {inbox.shown}: {why}.", node=feed.name, file=path)
        if not self.watching:
            session.finished([FileResult(file=storable(name), feed=routes[name].feed.name) for name in found.waiting])

    def _absence(self, inbox: Inbox, feed: Feed) -> str | None:
        """A mistyped or unmounted inbox would look like a quiet day for ever. The default one may simply be unused."""
        if inbox.folder.is_dir() or all(own.inbox == Feed.inbox for own in inbox.feeds):
            return None
        cause = f"its inbox, {inbox.shown}, does not exist. Create or mount that folder, or correct {feed.place}."
        if self.session.dry_run:
            # A fresh checkout has none of the folders.
            self.session.report.warn("not_read", cause, node=feed.name)
            return None
        return cause

    def _pull(self, inbox: Inbox, feed: Feed) -> str | None:
        """Bring new input to the spool, and return what went wrong. What is there already loads either way."""
        session = self.session
        if self.read_locally:
            return None
        if not session.engine_path and (session.dry_run or inbox.kind != "database"):
            why = "a dry run connects to nothing" if session.dry_run else "an engine in memory can't keep what it takes"
            session.report.warn("not_read", f"{inbox.shown} was not read: {why}.")
            return None
        try:
            if outage := self.known.outages.get(inbox.folder):
                raise EltkitError(outage)
            if inbox.kind == "remote":
                if self._downloads(inbox).fetch():
                    self._had_input.add(inbox.folder)
            elif inbox.kind == "database":
                from eltkit.ingest.extracts import extract

                extract(session, inbox)
            elif not self.watching or feed.operations.schedule:
                self._drain(inbox)
        except FAULTS as error:
            # Even a missing credential: other feeds may have loaded by now.
            return explain(error)
        return None

    def _downloads(self, inbox: Inbox) -> "Downloads":
        from eltkit.ingest.downloads import Downloads

        tracker = self.known.trackers[inbox.folder / "remote"]
        return Downloads(self.session, inbox, self.wanted, tracker, watching=self.watching)

    def _drain(self, inbox: Inbox) -> None:
        from eltkit.inboxes.messages import MessageSpool

        project, deadline, counts = self.session.project, monotonic() + _MOST_SECONDS, list[int]()

        def enough(count: int) -> bool:
            counts.append(count)
            return not count or sum(counts) >= _MOST_MESSAGES or monotonic() > deadline

        MessageSpool(inbox.folder, inbox.feeds[0]).collect(inbox.address(project), project.root, enough)

    def _last_extract(self, inbox: Inbox) -> list[IncomingFile]:
        from eltkit.ingest.extracts import last_extract

        session, (feed,) = self.session, inbox.feeds
        if not (path := last_extract(session.project.root, feed)):
            if not session.dry_run:
                raise EltkitError("there is no extract to read again. Run once without --read-locally.")
            session.report.warn("not_read", f"{inbox.shown} was not read: a dry run connects to nothing.")
            return []
        if session.engine_path:
            copy_file(path, inbox.folder / path.name)
            path = inbox.folder / path.name
        return [IncomingFile(path, Route(feed, path.name))]

    def clear_server(self, feed: Feed) -> None:
        """Move or delete remote files that now have their verdicts. If that fails, the next run does it."""
        if feed.operations.after_load != "leave" and self.session.engine_path and not self.read_locally:
            try:
                self._downloads(self._inboxes[feed.name]).finish()
            except EltkitError as error:
                self.session.report.warn(
                    "not_cleared", f"its files stay on the server for now: {error}", node=feed.name
                )
