"""Finding the files that wait for each feed."""

import time
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from eltkit.errors import EltkitError
from eltkit.inboxes.companions import checksum_names, without_companions
from eltkit.inboxes.folders import is_report
from eltkit.inboxes.inbox import Inbox, buried_files, inboxes_of
from eltkit.inboxes.kept import kept_files, name_at
from eltkit.inboxes.tree import Disk, Listing, Tree
from eltkit.project.feeds import Feed
from eltkit.project.project import Project
from eltkit.project.routing import Route, Router, ignored, natural_order
from eltkit.project.text import shown, storable
from eltkit.readers.content import named_for_content
from eltkit.results import Report

_NAMED_STRAYS = 50
# How long a file and its companion may wait for each other before someone is told.
COMPANION_PATIENCE = 3600.0


@dataclass(frozen=True)
class IncomingFile:
    """A file matched to a feed. A `retried` one is in the fail folder, and with `force` may undo later files.

    `marked_with` are the other files in its inbox that one of its markers may stand for.
    """

    path: Path
    route: Route
    retried: bool = False
    force: bool = False
    marked_with: tuple[Path, ...] = ()

    def __post_init__(self) -> None:
        object.__setattr__(self, "route", named_for_content(self.path, self.route))

    @property
    def name(self) -> str:
        """The name that it came under, with its folders in the inbox."""
        return self.route.folders + self.path.name


def find_incoming(project: Project, feeds: Collection[str], report: Report) -> dict[str, list[IncomingFile]]:
    """The files of these feeds that are on this machine, complete or not, in order and under each feed's `queue`."""
    wanted, incoming_files = with_teams(project, feeds), defaultdict[str, list[IncomingFile]](list)
    for inbox in inboxes_of(project):
        if any(feed.name in wanted and feed.active for feed in inbox.feeds):
            for queue, routes in queues_in(inbox, Tree().whole(inbox, Disk(inbox), {}), report).items():
                incoming_files[queue] += [
                    IncomingFile(inbox.folder / n, r) for n, r in routes.items() if r.feed.name in wanted
                ]
    return incoming_files


def with_teams(project: Project, names: Collection[str]) -> set[str]:
    """The feeds among `names`, and those that load with them."""
    return {mate for name in names if name in project.feeds for mate in project.feeds[name].team or [name]}


def queues_in(inbox: Inbox, listing: Listing, report: Report) -> dict[str, dict[str, Route]]:
    """The routes of the files in an inbox's folder, by each feed's `queue`."""
    queues = defaultdict[str, dict[str, Route]](dict)
    for name, route in route_inbox(inbox, listing, report).items():
        queues[route.feed.queue][name] = route
    return queues


def route_inbox(inbox: Inbox, listing: Listing, report: Report) -> dict[str, Route]:
    """The routes of the files in an inbox's folder. Those that nothing will load are named in the report."""
    root = inbox.project.root
    for path in islice(buried_files(inbox), _NAMED_STRAYS):
        cause = f"{storable(str(path.relative_to(inbox.folder)))} stays in {inbox.shown}: subfolders are not read."
        advice = "Start a feed's files with **/, or give that folder to a feed as its inbox."
        report.warn("stray", cause, subject=inbox.shown, file=shown(path, root), advice=advice)
    local = shown(inbox.folder, root)
    report_unread(inbox, listing, report, local)
    routes = route_all(without_companions(listing.files, inbox.feeds), inbox.feeds, inbox.shown, report, local)
    for name in islice(_orphans(inbox, listing.files, routes), _NAMED_STRAYS):
        cause = f"{storable(name)} stays in {inbox.shown}: the file that it is the checksum of has not come."
        report.warn("stray", cause, subject=inbox.shown, file=f"{local}/{storable(name)}")
    return routes


def report_unread(inbox: Inbox, listing: Listing, report: Report, place: str) -> None:
    for path, why in islice(listing.unread.items(), _NAMED_STRAYS):
        cause = f"the folder {storable(path)} in {inbox.shown} is not read: {why}."
        report.warn("stray", cause, subject=inbox.shown, file=f"{place}/{storable(path)}")


def _orphans(inbox: Inbox, names: Collection[str], routes: dict[str, Route]) -> Iterator[str]:
    """The checksum files that have long been alone. Each tells of a delivery that may be lost."""
    if inbox.kind == "folder" and (suffixes := tuple(filter(None, {f.operations.checksum for f in inbox.feeds}))):
        awaited = {own for name, route in routes.items() for own in checksum_names(name, route.feed)}
        for name in sorted(name for name in names if name.endswith(suffixes) and name not in awaited):
            with suppress(FileNotFoundError):
                if not ignored(name) and (inbox.folder / name).stat().st_mtime < time.time() - COMPANION_PATIENCE:
                    yield name


def failed_in(
    project: Project, folder: Path, feeds: list[Feed], report: Report, displaced: str | None = None
) -> list[IncomingFile]:
    """The files of a fail folder, as they would be retried. `displaced` chooses those of one dated subfolder."""
    kept = kept_files(folder, feeds, project, displaced=bool(displaced))
    paths = {name_at(path): path for path in kept if not displaced or path.rpartition("/")[0] == displaced}
    names = without_companions((name for name in paths if not is_report(name)), feeds)
    routes = route_all(names, feeds, feeds[0].fail, report, feeds[0].fail)
    return [IncomingFile(folder / paths[name], route, retried=True) for name, route in routes.items()]


def route_all(
    names: Iterable[str], feeds: list[Feed], folder: str, report: Report, local: str | None = None
) -> dict[str, Route]:
    """The files that an active feed takes, in natural order. The others are named in the report.

    `local` is the folder's path, if it is on this machine.
    """
    router, routes, strays = Router(feeds), {}, []
    for name in sorted((name for name in names if not ignored(name)), key=natural_order):
        file = f"{local or folder}/{storable(name)}"
        try:
            route = router.route(storable(name))
        except EltkitError as error:
            report.fail("stray", str(error), subject=folder, file=file)
            continue
        if route and route.feed.active:
            routes[name] = route
        else:
            why = f"its feed, {route.feed.name}, is not active" if route else "no feed takes it"
            strays.append(("inactive" if route else "stray", f"{storable(name)} stays in {folder}: {why}.", file))
    if len(strays) > _NAMED_STRAYS:
        # The files of an inactive feed must not crowd out those that need a person.
        strays.sort(key=lambda stray: stray[0] != "stray")
    for code, cause, file in strays[:_NAMED_STRAYS]:
        report.warn(code, cause, subject=folder, file=file)
    if len(strays) > _NAMED_STRAYS:
        report.warn("more_strays", f"{len(strays) - _NAMED_STRAYS:,} more files stay in {folder}.")
    return routes
