"""How a project stands, from its history and its fail folders alone. The engine is never opened."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from eltkit.errors import EltkitError
from eltkit.history import problems, views
from eltkit.history.edits import Trail, trails_of
from eltkit.history.failed_files import FailedFile, FailFolders, unmended
from eltkit.history.freshness import FeedStatus, TargetStatus, feed_statuses, target_statuses
from eltkit.history.heartbeat import Heartbeat, heartbeat
from eltkit.history.journal import stamp
from eltkit.history.search import Filter, Run, Step, find_runs
from eltkit.history.store import Store
from eltkit.inboxes.inbox import inboxes_of
from eltkit.inboxes.kept import kept_path
from eltkit.project.feeds import Feed
from eltkit.project.project import Project
from eltkit.project.routing import Router
from eltkit.project.text import shown
from eltkit.project.times import format_duration
from eltkit.results import WHOLE_INBOX, Problem

CHART_DAYS = 30
STORY_LENGTH = 200


@dataclass(frozen=True)
class Overview:
    """What the browser's first page shows.

    `statuses` has a word for each feed and model that has run, and for each target as `target:<name>`.

    `failed` has the failed files that can be mended in the browser, by the `file` of their problems. `failed_runs`
    counts those of the last 24 hours.
    """

    feeds: list[FeedStatus]
    targets: list[TargetStatus]
    failed: dict[str | None, FailedFile]
    statuses: dict[str, str]
    runs: list[Run]
    problems: list[Problem]
    failed_runs: int
    watch: Heartbeat | None

    def foremost(self, most: int) -> list[FeedStatus]:
        """The feeds or, of more than `most`, those that need attention and then the first."""
        if len(self.feeds) <= most:
            return self.feeds
        return sorted(self.feeds, key=lambda feed: self.statuses.get(feed.feed) not in ("failed", "late"))[:most]

    @property
    def other_problems(self) -> list[list[Problem]]:
        """The problems that are not among `failed`. Those of one cause in a target, as in an outage, go together."""
        others = dict[object, list[Problem]]()
        for problem in (own for own in self.problems if not (own.code == "file" and own.file in self.failed)):
            others.setdefault((problem.target, problem.cause) if problem.target else problem, []).append(problem)
        return list(others.values())

    @property
    def well(self) -> bool:
        return not self.problems


def overview(project: Project, store: Store, folders: FailFolders, now: float) -> Overview:
    feeds, failed = feed_statuses(store, project, now), unmended(store, folders.files())
    problems = open_problems(project, store, [*failed, *unmended(store, folders.earlier())], feeds, now)
    targets, statuses = target_statuses(store, project, problems, now), views.last_statuses(store, project.graph.nodes)
    # A failure that has been mended or dismissed is no longer how things stand.
    statuses |= {name: "ok" for name, status in statuses.items() if status == "failed"}
    statuses |= {problem.node: "late" for problem in problems if problem.node and problem.code == "late"}
    statuses |= {name: "failed" for p in problems if not p.target and p.code != "late" for name in nodes_of(p, project)}
    differing = {problem.target for problem in problems if problem.code in ("verify", "behind")}
    for target in targets:
        well = "different" if target.target in differing else "published" if target.last_published else "new"
        statuses[f"target:{target.target}"] = "failed" if target.late else "behind" if target.behind else well
    return Overview(
        feeds,
        targets,
        {problem.file: file for problem, file in zip(problems, failed, strict=False)},
        statuses,
        find_runs(store, Filter(), 8, steps=False),
        problems,
        views.failed_runs_since(store, stamp(now - 86400)),
        heartbeat(store, now),
    )


def nodes_of(problem: Problem, project: Project) -> list[str]:
    """The feeds or the model that it stops. An inbox's fault is recorded once, though it stops all that read there."""
    if (problem.code, problem.subject) != ("feed", WHOLE_INBOX):
        return [problem.node] if problem.node else []
    inboxes = (own for own in inboxes_of(project) if any(feed.name == problem.node for feed in own.feeds))
    return [feed.name for inbox in inboxes for feed in inbox.feeds if feed.active]


def recent_days(store: Store, feeds: list[str]) -> dict[str | None, list[views.Day]]:
    return views.days(store, feeds, datetime.now(UTC).date(), CHART_DAYS)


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
    def is_plain(part: str) -> bool:
        return Path(part).name == part and part not in ("", "..") and "\0" not in part and len(part.encode()) <= 255

    plain = (name for name in names if all(map(is_plain, name.split("/"))) and len(name.encode()) < 2000)
    trails = [trail for name in plain for trail in trails_of(folder / kept_path(name))]
    return sorted(trails, key=lambda trail: trail.folder.name, reverse=True)


def open_problems(
    project: Project, store: Store, failed: Sequence[FailedFile], feeds: Sequence[FeedStatus], now: float
) -> list[Problem]:
    """The `failed` files, the problems that runs have recorded, and those that only the passing of time shows."""
    files = [problem_of(file, project.root) for file in failed]
    dismissed = {entry.problem.check for entry in problems.entries(store) if entry.dismissed}
    timed = [problem for problem in _of_the_moment(store, feeds, now) if problem.check not in dismissed]
    return [*files, *(entry.problem for entry in problems.still_open(store, project)), *timed]


def problem_of(file: FailedFile, root: Path) -> Problem:
    return Problem("file", f"{file.name} is in the fail folder.", file.feed.name, file=shown(file.path, root))


def _of_the_moment(store: Store, feeds: Sequence[FeedStatus], now: float) -> Iterator[Problem]:
    """The subject of each names the occasion, so that dismissing one does not hide the next."""
    for feed in (feed for feed in feeds if feed.late):
        yield Problem("late", f"it is {format_duration(feed.late_seconds)} late (sla {feed.sla}).", feed.feed, feed.due)
    for number, status in store.rows("SELECT id, status FROM runs WHERE status != 'running' ORDER BY id DESC LIMIT 1"):
        if status == "killed":
            yield Problem("killed", f"Run #{number} was killed. The next run goes on from there.", subject=str(number))
    if (watch := heartbeat(store, now)) and not watch.alive:
        cause = f"eltkit watch was killed, or its machine stopped. It was last seen at {watch.seen} UTC."
        yield Problem("watch", cause, subject=watch.seen)
