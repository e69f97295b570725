"""How a project stands, from its history and its fail folders alone. The engine is never opened."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from eltkit.errors import EltkitError
from eltkit.flow.loading.fail_folders import FailedFile, FailFolders, still_open
from eltkit.history import views
from eltkit.history.edits import Trail, trails_of
from eltkit.history.journal import stamp
from eltkit.history.pulse import Pulse, pulse
from eltkit.history.search import Filter, Run, Step, find_runs
from eltkit.history.standings import FeedStatus, TargetStatus, faults, feed_statuses, target_statuses
from eltkit.history.store import Store
from eltkit.project.feeds import Feed
from eltkit.project.project import Project
from eltkit.project.routing import Router

CHART_DAYS = 30
STORY_LENGTH = 200


@dataclass(frozen=True)
class Overview:
    """`statuses` has a word for each feed and model that has run, and for each target as `target:<name>`.

    `problems` says what failed at a feed's or model's last turn, other than a file. `failed_runs` counts those of the
    last 24 hours.
    """

    feeds: list[FeedStatus]
    targets: list[TargetStatus]
    failed: list[FailedFile]
    statuses: dict[str, str]
    runs: list[Run]
    problems: dict[str, str]
    failed_runs: int
    watch: Pulse | None

    @property
    def late(self) -> list[FeedStatus]:
        return [feed for feed in self.feeds if feed.late]

    def foremost(self, most: int) -> list[FeedStatus]:
        """The feeds or, of more than `most`, those that need attention and then the first."""
        if len(self.feeds) <= most:
            return self.feeds
        return sorted(self.feeds, key=lambda feed: self.statuses.get(feed.feed) not in ("failed", "late"))[:most]

    @property
    def stuck_targets(self) -> list[TargetStatus]:
        return [target for target in self.targets if target.late]

    @property
    def bad_run(self) -> Run | None:
        """The last run to end, if it did not end well."""
        last = next((run for run in self.runs if run.status != "running"), None)
        return last if last and last.status != "succeeded" else None

    @property
    def unowned_errors(self) -> list[str]:
        """Those of `bad_run` that `problems` does not tell of."""
        errors = self.bad_run.errors if self.bad_run else []
        return [error for error in errors if error.partition(": ")[0] not in self.problems]

    @property
    def well(self) -> bool:
        silent = self.watch and not self.watch.alive
        return not (self.failed or self.late or self.stuck_targets or self.problems or self.bad_run or silent)


def overview(project: Project, store: Store, folders: FailFolders, now: float) -> Overview:
    feeds, targets = feed_statuses(store, project, now), target_statuses(store, project, now)
    failed = still_open(store, folders.files())
    statuses = views.last_statuses(store, project.graph.nodes)
    problems = _problems(project, store, [name for name, status in statuses.items() if status == "failed"])
    statuses |= dict.fromkeys(problems, "failed")
    statuses |= {feed.feed: "late" for feed in feeds if feed.late and statuses.get(feed.feed) != "failed"}
    statuses |= {file.feed.name: "failed" for file in failed}
    for target in targets:
        well = "published" if target.last_published else "new"
        statuses[f"target:{target.target}"] = "failed" if target.late else "behind" if target.behind else well
    return Overview(
        feeds,
        targets,
        failed,
        statuses,
        find_runs(store, Filter(), 8, steps=False),
        problems,
        views.failed_runs_since(store, stamp(now - 86400)),
        pulse(store, now),
    )


def recent_days(store: Store, feeds: list[str]) -> dict[str | None, list[views.Day]]:
    return views.days(store, feeds, datetime.now(UTC).date(), CHART_DAYS)


def _problems(project: Project, store: Store, failed: Iterable[str]) -> dict[str, str]:
    tests = views.failing_tests(store, {test.name for own in project.gates.values() for test in own})
    problems = {name: f"the test {test} failed." for name, test in tests.items()}
    for name in failed:
        for step in views.last_failure(store, name):
            cause = (step.result.get("message") or "it failed.").splitlines()[0]
            problems.setdefault(name, f"{step.name}: {cause}" if step.kind == "hook" else cause)
    problems |= faults(store)
    nodes = project.graph.nodes
    return {name: problems[name] for name, node in nodes.items() if name in problems and getattr(node, "active", True)}


@dataclass(frozen=True)
class Story:
    """Every delivery under one canonical name, with the rows that were set aside from it, newest first."""

    canonical: str
    steps: list[Step]
    trails: list[Trail]


def story_of(project: Project, store: Store, feed: str, name: str) -> Story:
    """The feed may have left the project since."""
    own: Feed | None = project.feeds.get(feed)
    router = Router([own] if own else [])

    def canonical(file: str) -> str:
        with suppress(EltkitError):
            if route := router.route(file):
                return route.original or route.name
        return file

    wanted = canonical(name)
    parts = [wanted, name, f"{wanted.rpartition('.')[0] or wanted}.rejects"]
    steps = views.story(store, feed, parts, lambda file: canonical(file) == wanted, STORY_LENGTH)
    names = {name, *(step.name for step in steps if step.kind == "file")}
    return Story(wanted, steps, _trails(project.root / own.fail, names) if own else [])


def _trails(folder: Path, names: Iterable[str]) -> list[Trail]:
    plain = (name for name in names if Path(name).name == name and name not in ("", "..") and "\0" not in name)
    trails = [trail for name in plain if len(name.encode()) <= 255 for trail in trails_of(folder / name)]
    return sorted(trails, key=lambda trail: trail.folder.name, reverse=True)
