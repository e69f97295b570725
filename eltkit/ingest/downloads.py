"""Bringing a remote inbox's new and changed files to its spool."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from time import sleep, time

from eltkit.engine.fetched import Fetched, FetchedFiles
from eltkit.engine.receipts import receipts_of
from eltkit.inboxes.companions import companion_names, without_companions
from eltkit.inboxes.folders import writing
from eltkit.inboxes.inbox import Inbox, inboxes_of
from eltkit.inboxes.incoming import COMPANION_PATIENCE, report_unread, route_all
from eltkit.inboxes.remote import Entry, RefusedError, RemoteError, RemoteInbox
from eltkit.inboxes.tree import Listing
from eltkit.ingest.clearing import clear_decided
from eltkit.ingest.readiness import (
    NAMED_FILES,
    StabilityTracker,
    awaited_companion,
    ends_mid_line,
    held_back,
    listed_checksum,
    settle_time,
    usual_on,
)
from eltkit.ingest.server_files import ServerFiles, is_usable, on_server, server_files, usable
from eltkit.project.addresses import ONE_FILE
from eltkit.project.feeds import Feed
from eltkit.project.routing import Route, Router, extension, ignored
from eltkit.project.text import shown, storable
from eltkit.results import FileResult, Report
from eltkit.session import Session

_FAILURES_IN_A_ROW = 3
_CHANGED = "it changed while it was being fetched"
_NOT_FETCHED = "it could not be fetched"


class Downloads:
    """One remote inbox, as a run sees it. Under `watch`, a file that may still change is left for a later run."""

    def __init__(
        self, session: Session, inbox: Inbox, wanted: Collection[str], tracker: StabilityTracker, *, watching: bool
    ) -> None:
        self.session, self.inbox, self.wanted, self.tracker, self.watching = session, inbox, wanted, tracker, watching
        self.ledger = FetchedFiles(session.engine, inbox.folder.name)
        self.address, self._failed = inbox.address(session.project), 0
        # The last fault of the server itself, after which the connection may be lost.
        self._broken: RemoteError | None = None
        # The files that have long waited for a companion.
        self._stalled: set[str] = set()

    def fetch(self) -> bool:
        """Fetch the new and changed files of the feeds that this run wants. Returns whether there were any."""
        session, known = self.session, self.ledger.all()
        # One that has gone from the spool with no verdict is fetched again.
        known = {n: f for n, f in known.items() if f.state != "spooled" or (self.inbox.folder / f.local).exists()}
        with server_files(self.inbox, self.tracker.tree) as files:
            found = self._list(files.server, known)
            listing = usable(found)
            routes = self._routes(listing, session.report)
            known |= self._under_former_address(self._new(routes, known, listing), known, listing)
            new = self._new(routes, known, listing)
            if new and self.watching and self.inbox.reach:
                # A poll has left most folders as they were last seen.
                listing = files.list_again(new)
                new = self._new({name: route for name, route in new.items() if name in listing}, known, listing)
            self._forget_gone(files.server, known, listing, found.unread)
            self._refresh_hints(known, listing, routes)
            unready = self._unready(files.server, new, known, listing)
            taken = list(self._download(files, new, listing, unready))
            if not files.server.atomic:
                self._await_the_rest(new, listing, taken)
            # The files that came whole are kept, or a server that ends each session early would never be emptied.
            with server_files(self.inbox, files.tree) if self._broken and taken else nullcontext(files) as fresh:
                after = fresh.list_again(taken)
            for name in taken:
                if any(after.get(own) != listing[own] for own in _with_checksum(name, new[name].feed, listing)):
                    unready[name] = _CHANGED
            self._keep(new, listing, taken, held_back(new, unready))
            if self._clears and not self._broken:
                clear_decided(files, self.ledger, self.ledger.all(), session.report)
        return bool(new)

    def finish(self) -> None:
        """After a feed's files have loaded."""
        if self._clears:
            with server_files(self.inbox, self.tracker.tree) as files:
                clear_decided(files, self.ledger, self.ledger.all(), self.session.report)

    @property
    def _clears(self) -> bool:
        return any(feed.operations.after_load != "leave" for feed in self.inbox.feeds)

    def _list(self, server: RemoteInbox, known: Mapping[str, Fetched]) -> Listing:
        inbox, tree, report = self.inbox, self.tracker.tree, self.session.report
        earlier = {name: Entry(file.version, file.size, file.hint) for name, file in known.items()}
        found = (tree.poll if self.watching else tree.whole)(inbox, server, earlier)
        report_unread(inbox, found, report, inbox.shown)
        for name in sorted(name for name in found.files if not is_usable(name) and not ignored(name))[:NAMED_FILES]:
            if name:
                cause = f"{name!r} stays in {inbox.shown}: its name can't be used."
                report.warn("stray", cause, subject=inbox.shown, file=f"{inbox.shown}/{repr(name)[1:-1]}")
        return found

    def _new(
        self, routes: Mapping[str, Route], known: Mapping[str, Fetched], listing: Mapping[str, Entry]
    ) -> dict[str, Route]:
        """A failed file gets another try with a new checksum."""

        def is_new(name: str, feed: Feed) -> bool:
            if not (file := known.get(name)):
                return True
            if file.state == "failed" and listed_checksum(name, feed, listing):
                return (file.version, file.hint) != (listing[name].version, _hint(name, feed, listing))
            return file.version != listing[name].version

        return {
            name: route for name, route in routes.items() if route.feed.name in self.wanted and is_new(name, route.feed)
        }

    def _under_former_address(
        self, new: Mapping[str, Route], known: Mapping[str, Fetched], listing: Mapping[str, Entry]
    ) -> dict[str, Fetched]:
        """Take over the records of the files that their feeds had, just as they are, before the URL was changed."""
        project, engine = self.session.project, self.session.engine
        if not (alike := self.ledger.elsewhere({name: listing[name].version for name in new.keys() - known.keys()})):
            return {}
        in_use, feeds = {own.folder.name for own in inboxes_of(project)}, {own.feed.name for own in new.values()}
        had = {name: {own.file for own in receipts_of(project, engine, project.feeds[name]).all()} for name in feeds}
        taken_over = {
            file.name: file
            for inbox, file in alike
            if inbox not in in_use and file.local in had[new[file.name].feed.name]
        }
        self.ledger.change(taken_over.values())
        return taken_over

    def _forget_gone(
        self, server: RemoteInbox, known: Mapping[str, Fetched], listing: Collection[str], unread: Collection[str]
    ) -> None:
        """A file server's folder can seem empty for a while, so the files that were left there are never forgotten.

        An object store's listing is sure, and only its absence tells an object from a later one with the same content.
        """
        if server.atomic or all(feed.operations.after_load != "leave" for feed in self.inbox.feeds):
            unseen, absent = tuple(map(storable, unread)), (name for name in known if name not in listing)
            self.ledger.change(gone=[n for n in absent if known[n].state != "spooled" and not n.startswith(unseen)])

    def _refresh_hints(
        self, known: Mapping[str, Fetched], listing: Mapping[str, Entry], routes: Mapping[str, Route]
    ) -> None:
        same = (
            name for name in routes if name in known and name in listing and not routes[name].feed.operations.checksum
        )
        hints = {name: listing[name].hint for name in same if listing[name].version == known[name].version}
        self.ledger.change([replace(known[n], hint=h) for n, h in hints.items() if h != known[n].hint])

    def _routes(self, listing: Mapping[str, Entry], report: Report) -> dict[str, Route]:
        """By remote name. A route's name is the one that the file gets here."""
        feeds = self.inbox.feeds
        if self.address.scheme in ONE_FILE and len(feeds) == 1:
            # The address is that feed's alone, whatever the server calls the file.
            router = Router(feeds)
            own = {name: name if router.route(name) else f"{feeds[0].name}.{extension(name)}" for name in listing}
            return {name: Route(feeds[0], local) for name, local in own.items()}
        routes = route_all(without_companions(listing, feeds), feeds, self.inbox.shown, report)
        return {name: Route(route.feed, name) for name, route in routes.items()}

    def _unready(
        self, server: RemoteInbox, new: Mapping[str, Route], known: Mapping[str, Fetched], listing: Mapping[str, Entry]
    ) -> dict[str, str]:
        """Waits until each file is past its settling time. A second listing then shows those that have changed."""
        unready, pause, tracker = {}, 0.0, self.tracker
        tracker.keep_only(listing)
        for name, route in new.items():
            entry, feed, spooled = listing[name], route.feed, self.inbox.folder / route.name
            quiet, own = tracker.quiet_for(name, entry.version), _with_checksum(name, feed, listing)
            age = max(quiet, time() - entry.modified if entry.modified else 0)
            left = settle_time(feed.operations, usual_on(server)) - quiet
            if reason := awaited_companion(name, feed, listing) or _old_marker(name, feed, known.get(name), listing):
                unready[name] = reason
                if age < COMPANION_PATIENCE:
                    tracker.look_again_in(COMPANION_PATIENCE - age)
                else:
                    self._stalled.add(name)
            elif fault := next(filter(None, (listing[each].fault for each in own)), None):
                self._fail(name, route, fault, unready)
            elif own[1:] and not listing[own[1]].size:
                unready[name] = f"its checksum, {own[1]}, is not complete"
            # A part that waits for the rest of its delivery gives way to its correction.
            elif name in known and spooled.exists() and not (feed.delivery and known[name].state == "spooled"):
                earlier = shown(spooled, self.session.project.root)
                unready[name] = f"an earlier version, {earlier}, has yet to load. If it never will, delete that copy"
                tracker.look_again_in(0)
            # A feed with a schedule would have no other run until its next time.
            elif left > 0 and self.watching and not feed.operations.schedule:
                unready[name] = "it may still be changing"
            else:
                # Where times have whole seconds, a later file of the same size and second would pass for this one.
                pause = max(pause, left, 1 - age if entry.modified and not server.atomic else 0)
        sleep(pause)
        return unready

    def _fail(self, name: str, route: Route, cause: object, unready: dict[str, str]) -> None:
        unready[name], self._failed = _NOT_FETCHED, self._failed + 1
        if self._failed <= NAMED_FILES:
            self.session.report.fail("feed", f"{name}: {cause}", node=route.feed.name)

    def _parts(self, number: int) -> tuple[Path, Path]:
        """Where a file and its checksum lie until they are known to be whole. No feed takes these names."""
        return self.inbox.folder / f".{number}.part", self.inbox.folder / f".{number}-checksum.part"

    def _download(
        self, files: ServerFiles, new: Mapping[str, Route], listing: Mapping[str, Entry], unready: dict[str, str]
    ) -> Iterator[str]:
        """Yields those that came. It gives up when the server itself seems to be failing."""
        held, failures = held_back(new, unready), 0
        parts = {
            name: dict(zip(_with_checksum(name, route.feed, listing), self._parts(number), strict=False))
            for number, (name, route) in enumerate(new.items())
            if name not in held
        }

        def download(name: str) -> None:
            for own, part in parts[name].items():
                with writing(part) as out:
                    files.server.download(on_server(own), out)

        with files.each(download, parts) as outcomes:
            for number, (name, error) in enumerate(outcomes):
                self.session.observer.progress(f"Fetching from {self.inbox.shown}", number, len(parts))
                failures = failures + 1 if error and not isinstance(error, RefusedError) else 0
                self._broken = error if failures else self._broken
                if failures == _FAILURES_IN_A_ROW:
                    rest = list(parts)[number:]
                    for own in {new[own].feed.name: own for own in reversed(rest)}.values():
                        self._fail(own, new[own], error, unready)
                    unready |= dict.fromkeys(rest, _NOT_FETCHED)
                    return
                if error:
                    self._fail(name, new[name], error, unready)
                    continue
                if any(part.stat().st_size != listing[own].size for own, part in parts[name].items()):
                    unready[name] = _CHANGED
                yield name

    def _await_the_rest(self, new: Mapping[str, Route], listing: Mapping[str, Entry], taken: list[str]) -> None:
        """An upload that has stalled nearly always stops within a line, so such a file gets longer to change."""
        pause, fetched = 0.0, set(taken)
        for number, (name, route) in enumerate(new.items()):
            if name in fetched and ends_mid_line(self._parts(number)[0]):
                settle = settle_time(route.feed.operations, 0, doubtful=True)
                pause = max(pause, settle - self.tracker.quiet_for(name, listing[name].version))
        sleep(pause)

    def _keep(
        self, new: Mapping[str, Route], listing: Mapping[str, Entry], taken: list[str], held: Mapping[str, str]
    ) -> None:
        folder, kept, whole = self.inbox.folder, [], set(taken) - held.keys()
        for number, (name, route) in enumerate(new.items()):
            if name in whole:
                entry, (part, checksum), path = listing[name], self._parts(number), folder / route.name
                try:
                    path.parent.mkdir(parents=True, exist_ok=True)
                    if suffix := route.feed.operations.checksum:
                        checksum.replace(folder / (route.name + suffix))
                    part.replace(path)
                except OSError as error:
                    self._fail(name, route, f"it can't be put in the spool: {error.strerror}.", {})
                    continue
                hint = _hint(name, route.feed, listing)
                kept.append(Fetched(name, route.name, entry.version, entry.size, hint, "spooled"))
        for leftover in folder.glob(".*.part"):
            leftover.unlink()
        self.ledger.change(kept)
        self._report_waiting(new, held)

    def _report_waiting(self, new: Mapping[str, Route], held: Mapping[str, str]) -> None:
        report, inbox = self.session.report, self.inbox.shown
        for name in sorted(held, key=lambda name: name not in self._stalled)[:NAMED_FILES]:
            cause = f"{name} waits in {inbox}: {held[name]}."
            if name in self._stalled:
                report.warn("waiting", cause, node=new[name].feed.name, file=f"{inbox}/{name}")
            else:
                report.warn("unready", cause)
        self.session.finished([FileResult(file=new[name].name, feed=new[name].feed.name) for name in held])


def _old_marker(name: str, feed: Feed, earlier: Fetched | None, listing: Mapping[str, Entry]) -> str | None:
    """Why a file that has been sent again must wait, if the marker beside it is still that of the last one."""
    markers = [own for own in companion_names(name, feed.operations.done_marker) if own in listing]
    if markers and earlier and earlier.version != listing[name].version:
        times = [listing[own].modified for own in markers]
        if all(times) and max(times) < listing[name].modified:
            return f"it has been sent again, and its marker, {markers[0]}, has not"
    return None


def _with_checksum(name: str, feed: Feed, listing: Collection[str]) -> list[str]:
    return [name, checksum] if (checksum := listed_checksum(name, feed, listing)) else [name]


def _hint(name: str, feed: Feed, listing: Mapping[str, Entry]) -> str:
    """What else to remember of a download: the version of its checksum, if it has one."""
    checksum = listed_checksum(name, feed, listing)
    return listing[checksum].version if checksum else listing[name].hint
