"""What `watch` should run next: feeds with complete files or news from a server, and whatever its time has come for."""

import time
from collections.abc import Collection
from contextlib import closing
from pathlib import Path

from eltkit.history.store import Store, journal_path
from eltkit.inboxes.inbox import claim, inboxes_of
from eltkit.ingest.readiness import StabilityTracker
from eltkit.project.feeds import Feed
from eltkit.project.hooks import looks_like_job
from eltkit.project.project import Project
from eltkit.results import Check, Problem
from eltkit.scheduler.sensors import FolderSensor, LagSensor, ServerSensor

_DATABASE_POLL = 60.0


class Scheduler:
    """Works out what is due among the `chosen` nodes, for one reading of the project."""

    def __init__(
        self, project: Project, engine: Path, chosen: Collection[str], trackers: dict[Path, StabilityTracker]
    ) -> None:
        self.project, self.engine = project, engine
        self.chosen = {name for name in chosen if getattr(project.graph.nodes[name], "active", True)}
        self.folders, self.servers = list[FolderSensor](), list[ServerSensor]()
        self.lag = LagSensor(project, engine)
        self._schedules = {
            name: schedule for name in self.chosen if (schedule := project.graph.nodes[name].operations.schedule)
        }
        self._polls: dict[str, float] = {}
        # The feeds whose first run waits for a server's files to settle.
        self.starting: set[str] = set()
        for inbox in inboxes_of(project):
            feeds = [feed for feed in inbox.feeds if feed.name in self.chosen and feed.name not in self._schedules]
            if feeds and inbox.kind == "database":
                self._polls[feeds[0].name] = feeds[0].operations.poll or _DATABASE_POLL
            elif feeds:
                claim(inbox, project.root, engine, keep=inbox.kind != "folder")
                if inbox.kind != "remote":
                    self.folders.append(FolderSensor(inbox, trackers[inbox.folder]))
                if inbox.kind != "folder":
                    self.servers.append(ServerSensor(project, inbox, trackers[inbox.folder / "remote"]))
        self._times = {name: time.time() + poll for name, poll in self._polls.items()}

    def start(self) -> set[str]:
        """Returns what is to run at once, to catch up."""
        now = time.time()
        self.engine.parent.mkdir(parents=True, exist_ok=True)
        with closing(Store(journal_path(self.engine))) as store:
            for name, schedule in self._schedules.items():
                # A time that passed while the service was down is made up for, once.
                if (last := store.clock(f"schedule {name}")) is None:
                    store.set_clock(f"schedule {name}", now)
                self._times[name] = schedule.after(last or now)
        for server in self.servers:
            server.start()
        # A remote inbox waits for its sensor, which has to see its files settle.
        later = {feed.name for server in self.servers if server.inbox.kind == "remote" for feed in server.inbox.feeds}
        self.starting = later & self.chosen - self._schedules.keys()
        return self.chosen - self.by_appointment - later

    @property
    def by_appointment(self) -> set[str]:
        """The feeds that run only when they are due themselves, or through `next`."""
        feeds, hooks = self.project.feeds, self.project.hooks
        jobs = {name for name in hooks.keys() & feeds.keys() if looks_like_job(feeds[name], hooks[name])}
        return jobs | self._schedules.keys() & feeds.keys()

    def due(self, now: float) -> set[str]:
        names = {name for sensor in self.folders for name in sensor.feeds_with_news()} - self._schedules.keys()
        for server in (server for server in self.servers if server.news.is_set()):
            server.news.clear()
            names |= {feed.name for feed in server.inbox.feeds} - self._schedules.keys()
        return (names | {name for name, moment in self._times.items() if moment <= now}) & self.chosen

    def with_dependents(self, names: set[str]) -> set[str]:
        nodes = self.project.graph.nodes
        following = self.project.graph.with_descendants(names) & self.chosen
        return names | {name for name in following if not isinstance(nodes[name], Feed)}

    def done(self, names: Collection[str], started: float) -> None:
        """Ticks that fell during the run are not made up for."""
        now, self.starting = time.time(), self.starting.difference(names)
        for name in (name for name in names if self._times.get(name, now + 1) <= started):
            if name in self._polls:
                self._times[name] = now + self._polls[name]
            else:
                self._times[name] = self._schedules[name].after(now)
                with closing(Store(journal_path(self.engine))) as store:
                    store.set_clock(f"schedule {name}", now)

    @property
    def outages(self) -> dict[Path, str]:
        return {server.inbox.folder: outage for server in self.servers if (outage := server.outage)}

    @property
    def checks(self) -> set[Check]:
        """The checks that `remarks` are the outcome of."""
        return {Check("stray", subject=own.inbox.shown) for own in self.folders if own.inbox.kind == "folder"}

    @property
    def remarks(self) -> list[Problem]:
        return [remark for sensor in self.folders for remark in sensor.remarks]

    def close(self) -> None:
        for server in self.servers:
            server.stop.set()
