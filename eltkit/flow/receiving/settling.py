"""Keeping back files that may be half written."""

import os
import time
from collections.abc import Collection, Hashable, Iterable, Mapping
from dataclasses import dataclass, field

from eltkit.inboxes.inlets import Inlet
from eltkit.inboxes.readiness import (
    DOUBTFUL_SETTLE,
    LOCAL_SETTLE,
    Sightings,
    ends_mid_line,
    marker_names,
    open_for_writing,
)
from eltkit.project.feeds import Feed
from eltkit.project.routing import Route

# How many waiting files a report gives the reason for.
NAMED_FILES = 50
_MARKER_PATIENCE = 3600.0


@dataclass
class Survey:
    """`ready` gives each finished file's version, and `waiting` the reason for each other one.

    Another look may find more ready after `pause` seconds. Those that are `stalled` have long waited for a marker.
    """

    ready: dict[str, Hashable] = field(default_factory=dict)
    waiting: dict[str, str] = field(default_factory=dict)
    stalled: set[str] = field(default_factory=set)
    pause: float = 0.0


def survey(inlet: Inlet, routes: Mapping[str, Route], names: Collection[str], sightings: Sightings) -> Survey:
    """`routes` are some files of a folder, in order, and `names` all that it holds. A spool has only whole files."""
    found, now, folder = Survey(), time.time(), f"{inlet.folder}{os.sep}"
    for name, route in routes.items():
        try:
            status = os.stat(folder + name)  # noqa: PTH116 - pathlib would cost more than the rest.
        except FileNotFoundError:
            continue
        operations, version = route.feed.operations, (status.st_ino, status.st_size, status.st_mtime_ns)
        if inlet.kind != "folder":
            found.ready[name] = version
            continue
        quiet, marker = sightings.quiet_for(name, version, now - status.st_mtime), operations.done_marker
        if marker and not any(own in names for own in marker_names(name, marker)):
            found.waiting[name] = f"its marker, {name}{marker}, has not come"
            found.stalled.update([name] if now - status.st_mtime >= _MARKER_PATIENCE else ())
            continue
        writing, settle = open_for_writing(folder + name), operations.settle
        if settle is None:
            unproven = quiet < DOUBTFUL_SETTLE and not (marker or writing)
            doubtful = unproven and (
                writing is None or sightings.was_reopened(name, status) or ends_mid_line(folder + name)
            )
            settle = DOUBTFUL_SETTLE if doubtful else LOCAL_SETTLE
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


def without_markers(names: Iterable[str], feeds: Iterable[Feed]) -> list[str]:
    suffixes = tuple({marker for feed in feeds if (marker := feed.operations.done_marker)})
    return [name for name in names if not name.endswith(suffixes)]
