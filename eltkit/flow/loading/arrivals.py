"""Finding the files that wait for each feed."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from eltkit.errors import EltkitError
from eltkit.flow.receiving.settling import without_markers
from eltkit.inboxes.folders import is_report
from eltkit.inboxes.inlets import Inlet, inlets_of
from eltkit.inboxes.local import buried_files, file_names
from eltkit.project.feeds import Feed
from eltkit.project.project import Project
from eltkit.project.routing import Route, Router, ignored, natural_order
from eltkit.project.text import shown, storable
from eltkit.readers.containers import named_for_content
from eltkit.results import Report

_NAMED_STRAYS = 50


@dataclass(frozen=True)
class Arrival:
    """`retried` files are in the fail folder. With `force`, one may undo what later files wrote."""

    path: Path
    route: Route
    retried: bool = False
    force: bool = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "route", named_for_content(self.path, self.route))


def find_arrivals(project: Project, feeds: Collection[str], report: Report) -> dict[str, list[Arrival]]:
    """The files of these feeds that are on this machine, complete or not, in order and under each feed's `queue`."""
    wanted, arrivals = with_teams(project, feeds), defaultdict[str, list[Arrival]](list)
    for inlet in inlets_of(project):
        if any(feed.name in wanted and feed.active for feed in inlet.feeds):
            for queue, routes in list_inlet(inlet, report)[1].items():
                arrivals[queue] += [Arrival(inlet.folder / n, r) for n, r in routes.items() if r.feed.name in wanted]
    return arrivals


def with_teams(project: Project, names: Collection[str]) -> set[str]:
    """The feeds among `names`, and those that load with them."""
    return {mate for name in names if name in project.feeds for mate in project.feeds[name].team or [name]}


def list_inlet(inlet: Inlet, report: Report) -> tuple[set[str], dict[str, dict[str, Route]]]:
    """The names in its folder, and the routes of its files, by each feed's `queue`."""
    names, queues = file_names(inlet.folder), defaultdict[str, dict[str, Route]](dict)
    for name, route in route_inbox(inlet, names, report).items():
        queues[route.feed.queue][name] = route
    return set(names), queues


def route_inbox(inlet: Inlet, names: Iterable[str], report: Report) -> dict[str, Route]:
    """The routes of the files in an inbox's folder. Those that nothing will load are named in the report."""
    root = inlet.project.root
    for path in islice(buried_files(inlet), _NAMED_STRAYS):
        cause = f"{storable(str(path.relative_to(inlet.folder)))} stays in {inlet.shown}: subfolders are not read."
        advice = "Move its folder's files up, or give that folder to a feed as its inbox."
        report.warn("stray", cause, subject=inlet.shown, file=shown(path, root), advice=advice)
    local = shown(inlet.folder, root)
    return route_all(without_markers(names, inlet.feeds), inlet.feeds, inlet.shown, report, local)


def failed_in(folder: Path, feeds: list[Feed], report: Report) -> list[Arrival]:
    """The files of a fail folder, as they would be retried."""
    names = [path.name for path in folder.glob("*") if path.is_file() and not is_report(path.name)]
    routes = route_all(names, feeds, feeds[0].fail, report, feeds[0].fail)
    return [Arrival(folder / name, route, retried=True) for name, route in routes.items()]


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
