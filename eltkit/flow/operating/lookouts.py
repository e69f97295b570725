"""Keeping an eye on inboxes for `watch`, without the engine."""

import threading
import time
from collections.abc import Hashable
from contextlib import suppress

from eltkit.flow.loading.arrivals import route_inbox
from eltkit.flow.receiving.settling import survey
from eltkit.flow.session import explain
from eltkit.inboxes.inlets import Inlet
from eltkit.inboxes.local import file_names
from eltkit.inboxes.readiness import REMOTE_SETTLE, Sightings
from eltkit.inboxes.remote import Entry, connected
from eltkit.project.project import Project
from eltkit.project.routing import Route
from eltkit.results import Problem, Report

_POLL = 10.0
_WEB_POLL = 60.0
_RECONNECT = 2.0


class FolderLookout:
    """Polling, since it works on every file system, and a look at a folder takes some microseconds a file."""

    def __init__(self, inlet: Inlet, sightings: Sightings) -> None:
        self.inlet, self.sightings = inlet, sightings
        self._names: set[str] = set()
        self._looked, self._existed = -_POLL, inlet.folder.is_dir()
        self._routes: dict[str, Route] = {}
        self._offered: dict[str, Hashable] = {}
        self.remarks: list[Problem] = []

    def feeds_with_news(self) -> set[str]:
        """Those with a complete file that it has not yet told of."""
        inlet, names = self.inlet, self._names
        with suppress(OSError):
            names = set(file_names(inlet.folder))
        # Now and then in any case, since the names don't show what has come to a subfolder.
        if names != self._names or time.monotonic() > self._looked + _POLL:
            report, self._names = Report(), names
            self._routes, self._looked = route_inbox(inlet, names, report), time.monotonic()
            self.remarks = report.problems
            self.sightings.keep_only(names)
        ready = survey(inlet, self._routes, names, self.sightings).ready
        news = {self._routes[name].feed.name for name, version in ready.items() if self._offered.get(name) != version}
        self._offered = ready
        if (exists := bool(names) or inlet.folder.is_dir()) != self._existed:
            # A run puts the loss of the folder, and its return, on the list of problems.
            self._existed, news = exists, {feed.name for feed in inlet.feeds}
        return news


class ServerLookout(threading.Thread):
    """Lists a remote inbox now and then, or takes a queue's messages as they come. `news` is set when a run is due."""

    def __init__(self, project: Project, inlet: Inlet, sightings: Sightings) -> None:
        super().__init__(daemon=True)
        self.project, self.inlet, self.sightings = project, inlet, sightings
        self.news, self.stop = threading.Event(), threading.Event()
        self.outage: str | None = None
        self._known: dict[str, Entry] = {}
        self._first = True

    def run(self) -> None:
        usual = _WEB_POLL if self.inlet.shown.lower().startswith("http") else _POLL
        poll = min((feed.operations.poll or usual for feed in self.inlet.feeds), default=usual)
        while not self.stop.is_set():
            try:
                self._list() if self.inlet.kind == "remote" else self._listen()
            except Exception as error:
                self._note(explain(error))
            self.stop.wait(poll if self.inlet.kind == "remote" else _RECONNECT)

    def _note(self, outage: str | None) -> None:
        """An outage's start and its end each call for a run, which puts them in the history."""
        changed, self.outage = bool(outage) != bool(self.outage), outage
        if changed:
            self.news.set()

    def _list(self) -> None:
        with connected(self.inlet.address(self.project), self.project.root) as inbox:
            listing, usual = inbox.list(self._known), 0 if inbox.atomic else REMOTE_SETTLE
        self._note(None)
        changed = {name: entry for name, entry in listing.items() if entry != self._known.get(name)}
        self._known = listing
        # At first there may be files in the spool, from before a crash.
        if changed or self._first:
            self._first = False
            for name, entry in changed.items():
                self.sightings.quiet_for(name, entry.version)
            settles = [feed.operations.settle for feed in self.inlet.feeds]
            self.stop.wait(max(usual if settle is None else settle for settle in settles))
            self.news.set()

    def _listen(self) -> None:
        from eltkit.inboxes.messages import MessageSpool

        def enough(_: int) -> bool:
            self._note(None)
            return self.stop.is_set()

        spool = MessageSpool(self.inlet.folder, self.inlet.feeds[0])
        spool.collect(self.inlet.address(self.project), self.project.root, enough)
