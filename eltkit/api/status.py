"""`eltkit status`: late feeds and lagging targets."""

import time
from dataclasses import dataclass, field
from pathlib import Path

from eltkit.history.failed_files import FailFolders
from eltkit.history.freshness import FeedStatus, TargetStatus
from eltkit.history.heartbeat import Heartbeat
from eltkit.history.overview import nodes_of, overview
from eltkit.history.search import Run, reading
from eltkit.inboxes.kept import name_of
from eltkit.notify.outbox import Outbox
from eltkit.project.project import read_project
from eltkit.project.text import storable
from eltkit.results import Problem


@dataclass
class Status:
    """The state of a project's feeds and targets, and its `open` problems.

    `failed_files` and `problems` give those by feed or model: its files in the fail folder, and any other cause.
    `unsent` counts the alerts and replies that wait in the outbox.
    """

    feeds: list[FeedStatus] = field(default_factory=list)
    targets: list[TargetStatus] = field(default_factory=list)
    last_run: Run | None = None
    unsent: int = 0
    failed_files: dict[str, list[str]] = field(default_factory=dict)
    problems: dict[str, str] = field(default_factory=dict)
    watch: Heartbeat | None = None
    open: list[Problem] = field(default_factory=list)

    @property
    def ok(self) -> bool:
        """Whether the command exits 0."""
        return not self.open

    def has_failed(self, name: str) -> bool:
        return name in self.failed_files or name in self.problems

    def prometheus(self) -> str:
        """In Prometheus's text format."""
        feeds = {_label("feed", feed.feed): feed for feed in self.feeds}
        targets = {_label("target", target.target): target for target in self.targets}
        failed = self.last_run is not None and self.last_run.status in ("failed", "killed")
        gauges: list[tuple[str, str, dict[str, float | None]]] = [
            ("feed_late", "Whether the feed has missed its SLA.", {k: f.late for k, f in feeds.items()}),
            ("feed_late_seconds", "Time since its file was due.", {k: f.late_seconds for k, f in feeds.items()}),
            ("feed_age_seconds", "Time since its last file loaded.", {k: f.age_seconds for k, f in feeds.items()}),
            ("feed_failed", "Whether a failure is not mended.", {k: self.has_failed(f.feed) for k, f in feeds.items()}),
            ("target_late", "Whether a publish to it has failed.", {k: t.late for k, t in targets.items()}),
            (
                "target_lag_seconds",
                "Age of the oldest change it lacks.",
                {k: t.lag_seconds for k, t in targets.items()},
            ),
            (
                "target_tables_behind",
                "Tables that it lacks changes of.",
                {k: len(t.behind) for k, t in targets.items()},
            ),
            ("open_problems", "Problems that need a person.", {"": len(self.open)}),
            ("last_run_failed", "Whether the last run failed or was killed.", {"": failed}),
            ("watch_up", "Whether eltkit watch is running.", {"": bool(self.watch and self.watch.alive)}),
            ("unsent_letters", "Alerts and replies that are not yet sent.", {"": self.unsent}),
        ]
        lines = []
        for name, meaning, samples in gauges:
            lines += [f"# HELP eltkit_{name} {meaning}", f"# TYPE eltkit_{name} gauge"]
            lines += [f"eltkit_{name}{label} {value + 0}" for label, value in samples.items() if value is not None]
        return "\n".join(lines) + "\n"


def status(project_dir: str | Path = ".", *, target: str | None = None, now: float | None = None) -> Status:
    """Report the project's state from the run history and the fail folders, with no engine or target connection."""
    project, now = read_project(project_dir, target), now or time.time()
    with reading(project.profile.engine_path(project.root)) as store:
        view, unsent = overview(project, store, FailFolders(project), now), len(Outbox(store).unsent())
    failed: dict[str, list[str]] = {}
    causes: dict[str, str] = {}
    for problem in view.problems:
        if problem.node and problem.code == "file":
            failed.setdefault(problem.node, []).append(
                storable(name_of(project.root / (problem.file or ""), project.feeds[problem.node], project))
            )
        elif problem.node and problem.code not in ("late", "publish"):
            # A failed test says more than the failure of its model does.
            own = [other for other in view.problems if other.node == problem.node and other.code == "test"]
            for name in nodes_of(problem, project):
                causes.setdefault(name, (own or [problem])[0].cause.splitlines()[0])
    last_run = next(iter(view.runs), None)
    return Status(view.feeds, view.targets, last_run, unsent, failed, causes, view.watch, view.problems)


def _label(name: str, value: str) -> str:
    escaped = value.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")
    return f'{{{name}="{escaped}"}}'
