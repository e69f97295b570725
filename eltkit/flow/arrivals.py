"""Finding the files that wait for each feed."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from eltkit.errors import DataError, EltkitError
from eltkit.inboxes.base import Inbox, open_inbox
from eltkit.project.feeds import Feed
from eltkit.project.project import Project
from eltkit.project.routing import Route, Router, ignored, natural_order
from eltkit.project.text import storable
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
        """`a.zip` has the canonical name of what it holds: `a.csv`, say."""
        if (self.route.original or self.route.name).lower().endswith(".zip"):
            from eltkit.readers.containers import zip_members

            with suppress(DataError, OSError):
                members = zip_members(self.path, self.route.feed.layout)[0]
                object.__setattr__(self, "route", self.route.holding(members))


def find_arrivals(
    project: Project, feeds: Collection[str], engine: Path | None, report: Report
) -> dict[str, list[Arrival]]:
    """The waiting files of these feeds, in order. Their inboxes must serve `engine`, if it is given.

    They are listed under each feed's `queue`, and include the files of its team.
    """
    feeds = {mate for name in feeds if name in project.feeds for mate in project.feeds[name].team or [name]}
    sharing: dict[str, list[Feed]] = defaultdict(list)
    for feed in project.feeds.values():
        sharing[feed.inbox if "://" in feed.inbox else str((project.root / feed.inbox).resolve())].append(feed)
    arrivals: dict[str, list[Arrival]] = defaultdict(list)
    for address, group in sharing.items():
        if any(feed.name in feeds and feed.active for feed in group):
            inbox = open_inbox(address, project.root)
            routes = route_all(inbox.names(), group, group[0].inbox, report)
            _take(inbox, {name: route for name, route in routes.items() if route.feed.name in feeds}, engine, arrivals)
    return arrivals


def _take(inbox: Inbox, routes: dict[str, Route], engine: Path | None, arrivals: dict[str, list[Arrival]]) -> None:
    if engine:
        inbox.claim(engine, keep=bool(routes))
    for name, route in routes.items():
        arrivals[route.feed.queue].append(Arrival(inbox.fetch(name), route))


def route_all(names: Iterable[str], feeds: list[Feed], folder: str, report: Report) -> dict[str, Route]:
    """The files that an active feed takes, in natural order. The others are named in the report."""
    router, routes, strays = Router(feeds), {}, []
    for name in sorted((name for name in names if not ignored(name)), key=natural_order):
        try:
            route = router.route(storable(name))
        except EltkitError as error:
            report.errors.append(str(error))
            continue
        if route and route.feed.active:
            routes[name] = route
        else:
            why = f"its feed, {route.feed.name}, is not active" if route else "no feed takes it"
            strays.append(f"{storable(name)} stays in {folder}: {why}.")
    report.warnings += strays[:_NAMED_STRAYS]
    if len(strays) > _NAMED_STRAYS:
        report.warnings.append(f"{len(strays) - _NAMED_STRAYS:,} more files stay in {folder}.")
    return routes
