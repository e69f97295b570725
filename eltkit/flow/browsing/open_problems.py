"""Everything that needs a person, as one list. `status`, the overview, metrics and `dismiss` all read it."""

from collections.abc import Iterator, Sequence

from eltkit.flow.loading.fail_folders import FailedFile
from eltkit.history import problems
from eltkit.history.pulse import pulse
from eltkit.history.standings import FeedStatus
from eltkit.history.store import Store
from eltkit.project.project import Project
from eltkit.project.text import shown
from eltkit.project.times import spelt
from eltkit.results import Problem


def open_problems(
    project: Project, store: Store, failed: Sequence[FailedFile], feeds: Sequence[FeedStatus], now: float
) -> list[Problem]:
    """The `failed` files, the problems that runs have recorded, and those that only the passing of time shows."""
    files = [
        Problem("file", f"{file.name} is in the fail folder.", file.feed.name, file=shown(file.path, project.root))
        for file in failed
    ]
    dismissed = {entry.problem.check for entry in problems.entries(store) if entry.dismissed}
    timed = [problem for problem in _of_the_moment(store, feeds, now) if problem.check not in dismissed]
    return [*files, *(entry.problem for entry in problems.still_open(store, project)), *timed]


def _of_the_moment(store: Store, feeds: Sequence[FeedStatus], now: float) -> Iterator[Problem]:
    """The subject of each names the occasion, so that dismissing one does not hide the next."""
    for feed in (feed for feed in feeds if feed.late):
        yield Problem("late", f"it is {spelt(feed.late_seconds)} late (sla {feed.sla}).", feed.feed, feed.due)
    for number, status in store.rows("SELECT id, status FROM runs WHERE status != 'running' ORDER BY id DESC LIMIT 1"):
        if status == "killed":
            yield Problem("killed", f"Run #{number} was killed. The next run goes on from there.", subject=str(number))
    if (watch := pulse(store, now)) and not watch.alive:
        cause = f"eltkit watch was killed, or its machine stopped. It was last seen at {watch.seen} UTC."
        yield Problem("watch", cause, subject=watch.seen)
