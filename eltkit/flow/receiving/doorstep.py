"""Getting a feed's input when its turn comes: pulling it into a folder, and taking the files that are complete."""

from collections.abc import Collection
from dataclasses import dataclass
from itertools import islice
from time import monotonic, sleep

from eltkit.engine.dues import Due, open_dues
from eltkit.errors import EltkitError
from eltkit.flow.loading.arrivals import Arrival, list_inlet, with_teams
from eltkit.flow.receiving.settling import NAMED_FILES, survey
from eltkit.flow.selection import Selection
from eltkit.flow.session import FAULTS, Session, explain
from eltkit.history.standings import jobs_done
from eltkit.inboxes.folders import copy_file
from eltkit.inboxes.inlets import Inlet, inlets_of
from eltkit.inboxes.local import claim
from eltkit.project.feeds import Feed
from eltkit.project.hooks import looks_like_job
from eltkit.project.routing import Route
from eltkit.project.text import shown, storable
from eltkit.results import Check, FileResult

# A run stops taking messages here, so that a busy queue can't keep it from ever loading.
_MOST_MESSAGES = 10_000
_MOST_SECONDS = 30.0


@dataclass(frozen=True)
class _Listing:
    """`routes` are by each feed's `queue`. With a `fault`, new input could not be pulled."""

    names: Collection[str]
    routes: dict[str, dict[str, Route]]
    fault: bool


def open_inboxes(session: Session, selection: Selection) -> set[str]:
    """First of all, since it refuses an inbox that serves another engine.

    Returns the nodes that run in any case: a chosen feed that is another's `next` runs only if that one succeeds.
    """
    intake, feeds = session.intake, session.project.feeds
    intake.wanted.update(with_teams(session.project, selection.possible))
    due = set(selection.chosen)
    for caller, following in selection.next.items():
        for name in following & feeds.keys() if feeds[caller].active else ():
            if intake.resting or not (intake.watching and name in selection.chosen):
                intake.callers.setdefault(name, set()).add(caller)
                due.discard(name)
    for inlet in inlets_of(session.project):
        intake.inlets.update({feed.name: inlet for feed in inlet.feeds})
        if session.engine_path and any(feed.active and feed.name in intake.wanted for feed in inlet.feeds):
            claim(inlet, session.project.root, session.engine_path, keep=inlet.kind in ("remote", "queue"))
    return due


def take_files(session: Session, feed: Feed) -> tuple[list[Arrival], bool]:
    """The feed's complete files, in order, and whether that is all its input. The others are reported as waiting."""
    intake, inlet, root = session.intake, session.intake.inlets[feed.name], session.project.root
    intake.looked_at.update(feed.team or [feed.name])
    session.checks.update(Check(code, name) for code in ("feed", "waiting") for name in feed.team or [feed.name])
    if inlet.kind == "database" and (intake.read_locally or session.dry_run):
        return _last_extract(session, inlet), True
    if inlet.folder not in intake.listings:
        pulled = _pull(session, inlet, feed)
        if pulled and (inlet.kind == "folder" or not intake.read_locally):
            session.checks.add(Check("stray", subject=inlet.shown))
        intake.listings[inlet.folder] = _Listing(*list_inlet(inlet, session.report), fault=not pulled)
    listing: _Listing = intake.listings[inlet.folder]
    # Each is taken once, though a team's feeds all ask.
    if not (routes := listing.routes.pop(feed.queue, {})):
        return [], not listing.fault
    if session.engine_path:
        claim(inlet, session.project.root, session.engine_path, keep=True)
    found = survey(inlet, routes, listing.names, intake.sightings[inlet.folder])
    if found.pause and not intake.watching:
        sleep(found.pause)
        found = survey(inlet, routes, listing.names, intake.sightings[inlet.folder])
    for name, why in islice(found.waiting.items(), NAMED_FILES):
        if name in found.stalled or not intake.watching:
            cause, path = f"{storable(name)} waits in {inlet.shown}: {why}.", shown(inlet.folder / name, root)
            session.report.warn("waiting" if name in found.stalled else "unready", cause, node=feed.name, file=path)
    if not intake.watching:
        session.finished([FileResult(file=storable(name), feed=routes[name].feed.name) for name in found.waiting])
    arrivals = [Arrival(inlet.folder / name, routes[name]) for name in found.ready]
    return arrivals, not listing.fault and (intake.watching or not found.waiting)


def _pull(session: Session, inlet: Inlet, feed: Feed) -> bool:
    """Returns whether it went well. What is in the spool already loads either way."""
    if inlet.kind == "folder":
        return _exists(session, inlet, feed)
    if session.intake.read_locally:
        return True
    if not session.engine_path and (session.dry_run or inlet.kind != "database"):
        why = "a dry run connects to nothing" if session.dry_run else "an engine in memory can't keep what it takes"
        session.report.warn("not_read", f"{inlet.shown} was not read: {why}.")
        return True
    try:
        if outage := session.intake.outages.get(inlet.folder):
            raise EltkitError(outage)
        if inlet.kind == "remote":
            from eltkit.flow.receiving.downloads import Downloads

            Downloads(session, inlet).fetch()
        elif inlet.kind == "database":
            from eltkit.flow.receiving.extracts import extract

            extract(session, inlet)
        elif not session.intake.watching or feed.operations.schedule:
            _drain(session, inlet)
    except FAULTS as error:
        # Even a missing credential: other feeds may have loaded by now.
        session.fail_feed(feed.name, explain(error))
        return False
    return True


def _exists(session: Session, inlet: Inlet, feed: Feed) -> bool:
    """A mistyped or unmounted inbox would look like a quiet day for ever. The default one may simply be unused."""
    if inlet.folder.is_dir() or all(own.inbox == Feed.inbox for own in inlet.feeds):
        return True
    cause = f"its inbox, {inlet.shown}, does not exist. Create or mount that folder, or correct {feed.place}."
    if session.dry_run:
        # A fresh checkout has none of the folders.
        session.report.warn("not_read", cause, node=feed.name)
    else:
        session.fail_feed(feed.name, cause)
    return session.dry_run


def _drain(session: Session, inlet: Inlet) -> None:
    from eltkit.inboxes.messages import MessageSpool

    deadline, counts = monotonic() + _MOST_SECONDS, list[int]()

    def enough(count: int) -> bool:
        counts.append(count)
        return not count or sum(counts) >= _MOST_MESSAGES or monotonic() > deadline

    MessageSpool(inlet.folder, inlet.feeds[0]).collect(inlet.address(session.project), session.project.root, enough)


def _last_extract(session: Session, inlet: Inlet) -> list[Arrival]:
    from eltkit.flow.receiving.extracts import last_extract

    (feed,) = inlet.feeds
    if not (path := last_extract(session.project.root, feed)):
        if session.dry_run:
            session.report.warn("not_read", f"{inlet.shown} was not read: a dry run connects to nothing.")
            return []
        raise EltkitError("there is no extract to read again. Run once without --read-locally.")
    if session.engine_path:
        copy_file(path, inlet.folder / path.name)
        path = inlet.folder / path.name
    return [Arrival(path, Route(feed, path.name))]


def clear_server(session: Session, feed: Feed) -> None:
    """Move or delete remote files that now have their verdicts. If that fails, the next run does it."""
    if feed.operations.after_load != "leave" and session.engine_path and not session.intake.read_locally:
        from eltkit.flow.receiving.downloads import Downloads

        try:
            Downloads(session, session.intake.inlets[feed.name]).finish()
        except EltkitError as error:
            session.report.warn("not_cleared", f"its files stay on the server for now: {error}", node=feed.name)


def jobs_after(session: Session, caller: str) -> list[str]:
    """The jobs and scheduled feeds that a feed's `next` names in this run. They run only if it has loaded a file."""
    project = session.project
    called = (project.feeds[name] for name, callers in session.intake.callers.items() if caller in callers)
    return [
        feed.name
        for feed in called
        if looks_like_job(feed, project.hooks.get(feed.name, ()))
        or (session.intake.watching and feed.operations.schedule)
    ]


def calls_for(session: Session, feed: Feed) -> list[Due]:
    return [due for due in open_dues(session.engine, "next") if due.feed == feed.name]


def is_called(session: Session, feed: Feed) -> bool:
    """Whether it is selected itself, or is the `next` of a job that is done, or of files that the targets now have."""
    if not (callers := session.intake.callers.get(feed.name)):
        return True
    if calls := calls_for(session, feed):
        return not any(call.waits for call in calls)
    return not callers.isdisjoint(jobs_done(session.project, session.report))
