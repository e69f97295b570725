"""Telling whether a file is whole, and keeping back those that may be half written."""

import os
import re
import sys
import time
from collections.abc import Collection, Hashable, Mapping
from dataclasses import dataclass, field
from functools import cache
from math import inf
from pathlib import Path

from eltkit.inboxes.companions import checksum_names, companion_names, read_checksums
from eltkit.inboxes.inbox import Inbox
from eltkit.inboxes.incoming import COMPANION_PATIENCE
from eltkit.inboxes.remote import RemoteInbox
from eltkit.inboxes.tree import Tree
from eltkit.project.feeds import Feed
from eltkit.project.operations import Operations
from eltkit.project.routing import Route
from eltkit.project.text import storable

# Seconds that a file must stay as it is. A server's times may have whole seconds only, and it can't say who is writing.
LOCAL_SETTLE = 0.6
REMOTE_SETTLE = 2.0
# For a file that shows a sign of being unfinished.
DOUBTFUL_SETTLE = 3.0
# Text that stops short of a line end or a closing bracket. Packed and binary files have control codes near their ends.
_CUT_SHORT = re.compile(rb"|[^\0-\x08\x0e-\x1f]*[^\0-\x08\n-\x1f}\]>]")


class StabilityTracker:
    """How long each file of one inbox has stayed as it is, and the `tree` of its folders."""

    def __init__(self) -> None:
        self.tree = Tree()
        self._seen: dict[str, tuple[Hashable, float]] = {}
        self._closed: dict[str, tuple[int, int]] = {}
        self._look_at = inf

    def look_again_in(self, seconds: float) -> None:
        """Ask for another run by then, even if the inbox stays as it is."""
        self._look_at = min(self._look_at, time.monotonic() + seconds)

    def take_due_look(self) -> bool:
        """Whether such a run is due. It is true once for each time."""
        if due := self._look_at <= time.monotonic():
            self._look_at = inf
        return due

    def quiet_for(self, name: str, version: Hashable, age: float = 0.0) -> float:
        """`age` is what the file's own time claims. It counts only at first sight."""
        now, seen = time.monotonic(), self._seen.get(name)
        if not seen or seen[0] != version:
            seen = self._seen[name] = version, now - (0 if seen else max(age, 0))
        return now - seen[1]

    def was_reopened(self, name: str, status: os.stat_result) -> bool:
        """Ask when no writer has the file open. Whether it has grown since that was first so."""
        inode, size = self._closed.get(name, (None, 0))
        if inode != status.st_ino:
            self._closed[name] = status.st_ino, status.st_size
        return inode == status.st_ino and size != status.st_size

    def keep_only(self, names: Collection[str]) -> None:
        self._closed = {name: closed for name, closed in self._closed.items() if name in names}
        self._seen = {name: seen for name, seen in self._seen.copy().items() if name in names}


def awaited_companion(name: str, feed: Feed, names: Collection[str]) -> str | None:
    """Why a file must wait, if its feed has a `done_marker` or a `checksum` that is not among the inbox's `names`."""
    if (marker := feed.operations.done_marker) and not any(own in names for own in companion_names(name, marker)):
        return f"its marker, {name}{marker}, has not come"
    if feed.operations.checksum and not listed_checksum(name, feed, names):
        return f"its checksum, {name}{feed.operations.checksum}, has not come"
    return None


def listed_checksum(name: str, feed: Feed, names: Collection[str]) -> str | None:
    return next((own for own in checksum_names(name, feed) if own in names), None)


def _unfinished_checksum(path: Path, now: float) -> str | None:
    """A shell makes the companion empty, and fills it only once all of the file has been read."""
    try:
        status = path.stat()
        fresh = now - status.st_mtime < DOUBTFUL_SETTLE
        if status.st_size and not open_for_writing(str(path)) and (not fresh or read_checksums(path)):
            return None
    except FileNotFoundError:
        pass
    return f"its checksum, {path.name}, is not complete"


def settle_time(operations: Operations, usual: float, *, doubtful: bool = False) -> float:
    """How long a file must stay as it is: the feed's own time, or the `usual` one unless the file looks unfinished."""
    if operations.settle is not None:
        return operations.settle
    return DOUBTFUL_SETTLE if doubtful and not operations.done_marker else usual


def usual_on(server: RemoteInbox) -> float:
    """The usual settling time for a server's files."""
    return 0 if server.atomic else REMOTE_SETTLE


def ends_mid_line(path: str | Path) -> bool:
    """An empty file counts too."""
    try:
        with open(path, "rb") as file:  # noqa: PTH123
            file.seek(max(file.seek(0, os.SEEK_END) - 64, 0))
            return bool(_CUT_SHORT.fullmatch(file.read(64)))
    except OSError:
        return False


if sys.platform == "linux":
    import fcntl
    import signal

    def open_for_writing(path: str) -> bool | None:
        """Linux refuses a read lease on such a file. It tells only the owner or a holder of CAP_LEASE: else None."""
        try:
            descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
        except OSError:
            return None
        try:
            # A writer that comes while the lease is held raises a signal. The usual one would end this process.
            fcntl.fcntl(descriptor, fcntl.F_SETSIG, signal.SIGURG)
            fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_RDLCK)
        except BlockingIOError:
            # NFS and SMB give the same answer whenever the server has not delegated the file.
            return None if _is_shared(os.fstat(descriptor).st_dev) else True
        except OSError:
            return None
        finally:
            os.close(descriptor)
        return False

    @cache
    def _is_shared(device: int) -> bool:
        number = f"{os.major(device)}:{os.minor(device)}"
        mounts = Path("/proc/self/mountinfo").read_text(errors="replace").splitlines()
        kinds = [line.partition(" - ")[2] for line in mounts if line.split()[2] == number]
        return any(kind.startswith(("nfs", "cifs", "smb")) for kind in kinds)

else:

    def open_for_writing(path: str) -> bool | None:
        return None


# How many waiting files a report gives the reason for.
NAMED_FILES = 50


@dataclass
class Readiness:
    """Which files of an inbox are whole.

    `ready` gives each finished file's version, and `waiting` the reason for each other one.

    Another look may find more ready after `pause` seconds. Those that are `stalled` have long waited for a companion.
    """

    ready: dict[str, Hashable] = field(default_factory=dict)
    waiting: dict[str, str] = field(default_factory=dict)
    stalled: set[str] = field(default_factory=set)
    pause: float = 0.0


def check_readiness(
    inbox: Inbox, routes: Mapping[str, Route], names: Collection[str], tracker: StabilityTracker
) -> Readiness:
    """`routes` are some files of a folder, in order, and `names` all that it holds. A spool has only whole files."""
    found, now, folder = Readiness(), time.time(), f"{inbox.folder}{os.sep}"
    for name, route in routes.items():
        try:
            status = os.stat(folder + name)  # noqa: PTH116 - pathlib would cost more than the rest.
        except FileNotFoundError:
            continue
        operations, version = route.feed.operations, (status.st_ino, status.st_size, status.st_mtime_ns)
        if inbox.kind != "folder":
            found.ready[name] = version
            continue
        quiet = tracker.quiet_for(name, version, now - status.st_mtime)
        reason = awaited_companion(name, route.feed, names)
        if not reason and (checksum := listed_checksum(name, route.feed, names)):
            reason = _unfinished_checksum(inbox.folder / checksum, now)
        if reason:
            found.waiting[name] = storable(reason)
            if now - status.st_mtime >= COMPANION_PATIENCE:
                found.stalled.add(name)
            continue
        writing, settle = open_for_writing(folder + name), settle_time(operations, LOCAL_SETTLE)
        if quiet < DOUBTFUL_SETTLE and not writing:
            doubtful = writing is None or tracker.was_reopened(name, status) or ends_mid_line(folder + name)
            settle = settle_time(operations, LOCAL_SETTLE, doubtful=doubtful)
        if quiet < settle:
            found.waiting[name], found.pause = "it is still changing", max(found.pause, settle - quiet)
        elif writing:
            found.waiting[name] = "it is still open for writing"
        else:
            found.ready[name] = version
    if found.waiting:
        found.waiting = held_back(routes, found.waiting)
        found.ready = {name: version for name, version in found.ready.items() if name not in found.waiting}
    return found


def held_back(routes: Mapping[str, Route], unready: Mapping[str, str]) -> dict[str, str]:
    """The unready files and, where the order or the company of files matters, those that must wait for them."""
    held, blockers = dict(unready), dict[str, str]()
    for name, route in routes.items():
        if name in unready and (route.feed.strategy.mode != "append" or route.feed.team or route.feed.delivery):
            blockers.setdefault(route.feed.queue if not route.feed.is_default_rule else name, name)
        elif route.feed.queue in blockers:
            held.setdefault(name, f"it comes after {blockers[route.feed.queue]}, which is not complete")
    for name, route in routes.items():
        if route.feed.delivery and route.feed.queue in blockers:
            held.setdefault(name, f"it may belong with {blockers[route.feed.queue]}, which is not complete")
    return held
