"""Bringing a remote inbox's files to its spool, and moving or deleting them there once they have their verdicts."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import replace
from time import gmtime, sleep, strftime

from eltkit.engine.fetched import Fetched, FetchedFiles
from eltkit.errors import EltkitError
from eltkit.inboxes.folders import writing
from eltkit.inboxes.inbox import Inbox, marker_names, without_markers
from eltkit.inboxes.incoming import route_all
from eltkit.inboxes.remote import Entry, RemoteError, RemoteInbox, connected, explained
from eltkit.ingest.readiness import (
    NAMED_FILES,
    StabilityTracker,
    awaited_marker,
    ends_mid_line,
    held_back,
    settle_time,
    usual_on,
)
from eltkit.project.routing import Route, Router, extension
from eltkit.results import FileResult, Report
from eltkit.session import Session

_FAILURES_IN_A_ROW = 3


class Downloads:
    """One remote inbox, as a run sees it. Under `watch`, a file that may still change is left for a later run."""

    def __init__(
        self, session: Session, inbox: Inbox, wanted: Collection[str], tracker: StabilityTracker, *, watching: bool
    ) -> None:
        self.session, self.inbox, self.wanted, self.tracker, self.watching = session, inbox, wanted, tracker, watching
        self.ledger = FetchedFiles(session.engine, inbox.folder.name)
        self.address = inbox.address(session.project)

    def fetch(self) -> None:
        """The new and changed files of the feeds that this run wants."""
        session, known = self.session, self.ledger.all()
        # One that has gone from the spool with no verdict is fetched again.
        known = {n: f for n, f in known.items() if f.state != "spooled" or (self.inbox.folder / f.local).exists()}
        with connected(self.address, session.project.root) as server:
            listing = server.list({name: Entry(file.version, file.size, file.hint) for name, file in known.items()})
            self._refresh(known, listing)
            new = {
                name: route
                for name, route in self._routes(listing, session.report).items()
                if route.feed.name in self.wanted and _is_new(known.get(name), listing[name])
            }
            unready = self._unready(server, new, listing)
            taken = list(self._download(server, new, listing, unready))
            if not server.atomic:
                self._await_the_rest(new, listing, taken)
            after = server.list({}) if taken else {}
            unready |= {
                name: "it changed while it was being fetched" for name in taken if after.get(name) != listing[name]
            }
            self._keep(new, listing, taken, held_back(new, unready))
            if any(file.state != "spooled" for file in known.values()):
                self._tidy(server, known)

    def _refresh(self, known: dict[str, Fetched], listing: Mapping[str, Entry]) -> None:
        gone = [name for name, file in known.items() if name not in listing and file.state != "spooled"]
        hints = {n: e.hint for n, e in listing.items() if n in known and e.version == known[n].version}
        self.ledger.change([replace(known[n], hint=h) for n, h in hints.items() if h != known[n].hint], gone=gone)

    def _routes(self, listing: Mapping[str, Entry], report: Report) -> dict[str, Route]:
        """By remote name. A route's name is the one that the file gets here."""
        feeds = self.inbox.feeds
        if self.address.scheme in ("http", "https") and len(feeds) == 1:
            # The address is that feed's alone, whatever the server calls the file.
            router = Router(feeds)
            own = {name: name if router.route(name) else f"{feeds[0].name}.{extension(name)}" for name in listing}
            return {name: Route(feeds[0], local) for name, local in own.items()}
        # A server's names must not reach outside the spool.
        names = [name for name in listing if name and name.isprintable() and not {"/", "\\"} & set(name)]
        for name in sorted(listing.keys() - {*names, ""}):
            report.warn(
                "stray", f"{name!r} stays in {self.inbox.shown}: its name can't be used.", subject=self.inbox.shown
            )
        routes = route_all(without_markers(names, feeds), feeds, self.inbox.shown, report)
        return {name: Route(route.feed, name) for name, route in routes.items()}

    def _unready(self, server: RemoteInbox, new: Mapping[str, Route], listing: Mapping[str, Entry]) -> dict[str, str]:
        """Waits until each file is past its settling time. A second listing then shows those that have changed."""
        unready, pause = {}, 0.0
        self.tracker.keep_only(listing)
        for name, route in new.items():
            operations = route.feed.operations
            left = settle_time(operations, usual_on(server)) - self.tracker.quiet_for(name, listing[name].version)
            if reason := awaited_marker(name, operations, listing):
                unready[name] = reason
            elif left > 0 and self.watching:
                unready[name] = "it may still be changing"
            else:
                pause = max(pause, left)
        sleep(pause)
        return unready

    def _download(
        self, server: RemoteInbox, new: Mapping[str, Route], listing: Mapping[str, Entry], unready: dict[str, str]
    ) -> Iterator[str]:
        """Under names that no feed takes, until they are known to be whole."""
        held, failures = held_back(new, unready), 0
        parts = {name: self.inbox.folder / f".{number}.part" for number, name in enumerate(new) if name not in held}

        def download(name: str) -> None:
            with writing(parts[name]) as out:
                server.download(name, out)

        with self._each(server, download, parts) as outcomes:
            for number, (name, error) in enumerate(outcomes):
                self.session.observer.progress(f"Fetching from {self.inbox.shown}", number, len(parts))
                failures = failures + 1 if error else 0
                if error and failures == _FAILURES_IN_A_ROW:
                    raise error
                if error:
                    self.session.report.fail("feed", f"{name}: {error}", node=new[name].feed.name)
                    unready[name] = "it could not be fetched"
                    continue
                if parts[name].stat().st_size != listing[name].size:
                    unready[name] = "it changed while it was being fetched"
                yield name

    @contextmanager
    def _each(
        self, server: RemoteInbox, work: Callable[[str], None], names: Iterable[str]
    ) -> Iterator[Iterator[tuple[str, RemoteError | None]]]:
        """Each name with its fault, in order. Several are under way if the inbox allows, since most time is waiting."""

        def attempt(name: str) -> tuple[str, RemoteError | None]:
            try:
                with explained(self.address, server.faults):
                    work(name)
            except RemoteError as error:
                return name, error
            return name, None

        pool = ThreadPoolExecutor(at_once := getattr(server, "at_once", 1))
        try:
            yield (pool.map if at_once > 1 else map)(attempt, names)
        finally:
            pool.shutdown(cancel_futures=True)

    def _await_the_rest(self, new: Mapping[str, Route], listing: Mapping[str, Entry], taken: list[str]) -> None:
        """An upload that has stalled nearly always stops within a line, so such a file gets longer to change."""
        pause, fetched = 0.0, set(taken)
        for number, (name, route) in enumerate(new.items()):
            if name in fetched and ends_mid_line(self.inbox.folder / f".{number}.part"):
                settle = settle_time(route.feed.operations, 0, doubtful=True)
                pause = max(pause, settle - self.tracker.quiet_for(name, listing[name].version))
        sleep(pause)

    def _keep(
        self, new: Mapping[str, Route], listing: Mapping[str, Entry], taken: list[str], held: Mapping[str, str]
    ) -> None:
        folder, kept, whole = self.inbox.folder, [], set(taken) - held.keys()
        for number, (name, route) in enumerate(new.items()):
            if name in whole:
                (folder / f".{number}.part").replace(folder / route.name)
                kept.append(Fetched(name, route.name, **vars(listing[name]), state="spooled"))
        for leftover in folder.glob(".*.part"):
            leftover.unlink()
        self.ledger.change(kept)
        reasons = [f"{name} waits in {self.inbox.shown}: {why}." for name, why in held.items()]
        self.session.report.warn("unready", *reasons[:NAMED_FILES])
        self.session.finished([FileResult(file=new[name].name, feed=new[name].feed.name) for name in held])

    def finish(self) -> None:
        """After a feed's files have loaded."""
        if any(feed.operations.after_load != "leave" for feed in self.inbox.feeds):
            with connected(self.address, self.session.project.root) as server:
                self._tidy(server, self.ledger.all())

    def _tidy(self, server: RemoteInbox, known: Mapping[str, Fetched]) -> None:
        router, due = Router(self.inbox.feeds), {}
        for name, file in known.items():
            with suppress(EltkitError):
                action = route.feed.operations.after_load if (route := router.route(file.local)) else "leave"
                # The server keeps a file that failed: it may be the only good copy.
                if route and file.state in {"move": ("accepted", "failed"), "delete": ("accepted",)}.get(action, ()):
                    due[name] = route.feed.operations
        # Listed afresh, since a file that has been sent again must stay.
        listing = server.list({}) if due else {}
        stamp = strftime("%Y%m%dT%H%M%S", gmtime())
        ready = [name for name in due if name in listing and listing[name].version == known[name].version]

        def clear(name: str) -> None:
            if due[name].after_load == "move":
                server.move(name, "archive" if known[name].state == "accepted" else "fail", f"{stamp}_{name}")
            else:
                server.delete(name)
            for marker in marker_names(name, due[name].done_marker or "/"):
                if listing.pop(marker, None):
                    server.delete(marker)

        gone = []
        with self._each(server, clear, ready) as outcomes:
            for name, error in outcomes:
                if error:
                    self.session.report.warn(
                        "not_cleared", f"{name} has its verdict, and for now stays in its inbox: {error}"
                    )
                    break
                gone.append(name)
        # After a crash before this, the next listing shows that they have gone.
        self.ledger.change(gone=gone)


def _is_new(known: Fetched | None, entry: Entry) -> bool:
    """A version that still waits in the spool goes first."""
    return not known or (known.state != "spooled" and known.version != entry.version)
