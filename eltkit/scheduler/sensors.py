"""Noticing new input, and edits to the project, without opening the engine."""

import os
import threading
import time
from collections.abc import Collection, Hashable, Iterator
from contextlib import closing, suppress
from pathlib import Path

from eltkit.errors import EltkitError
from eltkit.history.freshness import unpublished_versions
from eltkit.history.store import Store, journal_path
from eltkit.inboxes.inbox import Inbox
from eltkit.inboxes.incoming import route_inbox
from eltkit.inboxes.remote import Entry, connected
from eltkit.inboxes.tree import Disk, Listing
from eltkit.ingest.readiness import StabilityTracker, check_readiness, settle_time, usual_on
from eltkit.project.addresses import ONE_FILE, scheme_of
from eltkit.project.profiles import DBT_PROJECT, PROFILES, PROFILES_DIR
from eltkit.project.project import Project
from eltkit.project.routing import Route
from eltkit.project.text import storable
from eltkit.project.yaml_file import read_yaml
from eltkit.results import Problem, Report
from eltkit.session import explain

_POLL = 10.0
_WEB_POLL = 60.0
_RECONNECT = 2.0
_LAG_POLL = 1.0


class FolderSensor:
    """Notices whole files in a local inbox.

    Polling, since it works on every file system, and a look at a folder takes some microseconds a file.
    """

    def __init__(self, inbox: Inbox, tracker: StabilityTracker) -> None:
        self.inbox, self.tracker = inbox, tracker
        self._listing = Listing({})
        self._looked, self._existed = -_POLL, inbox.folder.is_dir()
        self._routes: dict[str, Route] = {}
        self._offered: dict[str, Hashable] = {}
        self.remarks: list[Problem] = []

    def feeds_with_news(self) -> set[str]:
        """Those with a complete file that it has not yet told of."""
        inbox, listing = self.inbox, self._listing
        with suppress(OSError):
            listing = self.tracker.tree.poll(inbox, Disk(inbox), {})
        names = listing.files.keys()
        # Now and then in any case, since the names don't show what has come to a subfolder that no feed reads.
        if names != self._listing.files.keys() or time.monotonic() > self._looked + _POLL:
            report, self._listing = Report(), listing
            self._routes, self._looked = route_inbox(inbox, listing, report), time.monotonic()
            self.remarks = report.problems
            self.tracker.keep_only(names)
        ready = check_readiness(inbox, self._routes, names, self.tracker).ready
        news = {self._routes[name].feed.name for name, version in ready.items() if self._offered.get(name) != version}
        self._offered = ready
        if (exists := bool(names) or inbox.folder.is_dir()) != self._existed:
            # A run puts the loss of the folder, and its return, on the list of problems.
            self._existed, news = exists, {feed.name for feed in inbox.feeds}
        return news


class ServerSensor(threading.Thread):
    """Lists a remote inbox now and then, or takes a queue's messages as they come. `news` is set when a run is due."""

    def __init__(self, project: Project, inbox: Inbox, tracker: StabilityTracker) -> None:
        super().__init__(daemon=True)
        self.project, self.inbox, self.tracker = project, inbox, tracker
        self.news, self.stop = threading.Event(), threading.Event()
        self.outage: str | None = None
        self._known: dict[str, Entry] = {}
        self._first = True

    def run(self) -> None:
        usual = _WEB_POLL if scheme_of(self.inbox.shown) in ONE_FILE else _POLL
        poll = min((feed.operations.poll or usual for feed in self.inbox.feeds), default=usual)
        while not self.stop.is_set():
            try:
                if self.inbox.kind == "remote":
                    self._list()
                else:
                    self._listen()
            except Exception as error:
                self._note(explain(error))
            self.stop.wait(poll if self.inbox.kind == "remote" else _RECONNECT)

    def _note(self, outage: str | None) -> None:
        """An outage's start and its end each call for a run, which puts them in the history."""
        changed, self.outage = bool(outage) != bool(self.outage), outage
        if changed:
            self.news.set()

    def _list(self) -> None:
        with connected(self.inbox.address(self.project), self.project.root) as server:
            listing, usual = self.tracker.tree.poll(self.inbox, server, self._known).files, usual_on(server)
        self._note(None)
        changed = {name: entry for name, entry in listing.items() if entry != self._known.get(name)}
        removed, self._known = self._known.keys() - listing.keys(), listing
        # At first there may be files in the spool, from before a crash.
        if changed or self._first:
            self._first = False
            for name, entry in changed.items():
                self.tracker.quiet_for(storable(name), entry.version)
            self.stop.wait(max(settle_time(feed.operations, usual) for feed in self.inbox.feeds))
            self.news.set()
        # A file that has gone may have been a problem, or have held up others.
        elif removed or self.tracker.take_due_look():
            self.news.set()

    def _listen(self) -> None:
        from eltkit.inboxes.messages import MessageSpool

        def enough(_: int) -> bool:
            self._note(None)
            return self.stop.is_set()

        spool = MessageSpool(self.inbox.folder, self.inbox.feeds[0])
        spool.collect(self.inbox.address(self.project), self.project.root, enough)


class LagSensor:
    """Notices tables that another command, such as `retry` with no `--target`, has changed and not published."""

    def __init__(self, project: Project, engine: Path) -> None:
        self.project, self.engine = project, engine
        self._offered: dict[str, int] = {}
        self._look_at = 0.0

    def tables_with_news(self) -> set[str]:
        """Each version is named once, so a table that a failed test holds back is not tried without end."""
        if time.monotonic() < self._look_at:
            return set()
        start = time.thread_time()
        before, self._offered = self._offered, self._versions()
        self._look_at = time.monotonic() + max(_LAG_POLL, 100 * (time.thread_time() - start))
        return {name for name, _ in self._offered.items() - before.items()}

    def note_tried(self, names: Collection[str]) -> None:
        """What a run of `watch` itself has left unpublished is no news."""
        self._offered |= {name: version for name, version in self._versions().items() if name in names}

    def _versions(self) -> dict[str, int]:
        with closing(Store(journal_path(self.engine))) as store:
            return unpublished_versions(store, self.project)


_FOLDERS = (
    "controlfiles",
    "models",
    "macros",
    "seeds",
    "snapshots",
    "tests",
    "hooks",
    "templates",
    "queries",
    "functions",
    "analyses",
)
_FILES = ("rules.csv", PROFILES, DBT_PROJECT)


def fingerprint(root: Path) -> Hashable:
    """It differs after any of them is edited, added or removed."""
    marks = []
    for path in _paths(root):
        with suppress(OSError):
            status = os.stat(path)  # noqa: PTH116 - pathlib would cost more than the rest.
            marks.append((path, status.st_size, status.st_mtime_ns, status.st_ctime_ns))
    return frozenset(marks)


def _paths(root: Path) -> Iterator[str]:
    yield from (str(root / name) for name in _FILES)
    folders = set(_FOLDERS)
    if (root / DBT_PROJECT).exists():
        yield from (
            str(Path(folder, PROFILES).expanduser())
            for folder in (os.environ.get(PROFILES_DIR, ""), "~/.dbt")
            if folder
        )
        with suppress(EltkitError):
            named = [value for key, value in read_yaml(root / DBT_PROJECT, root).items() if str(key).endswith("-paths")]
            folders |= {str(folder) for value in named if isinstance(value, list) for folder in value}
    for top in folders:
        for folder, inner, names in os.walk(root / top):
            inner[:] = [name for name in inner if not name.startswith((".", "__pycache__"))]
            yield from (f"{folder}{os.sep}{name}" for name in names if not name.startswith("."))
