"""`eltkit watch`: an ordinary run whenever there is something to do, and no hold on the engine in between."""

import os
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from eltkit.errors import EltkitError, ProjectError
from eltkit.history import heartbeat, problems
from eltkit.history.journal import Journal
from eltkit.history.retention import apply_retention
from eltkit.history.store import journal_path
from eltkit.history.views import run_of_process
from eltkit.ingest.discovery import WatchState
from eltkit.ingest.readiness import StabilityTracker
from eltkit.notify.alerts import raise_late, raise_open
from eltkit.notify.dispatcher import deliver
from eltkit.project.destinations import has_listeners
from eltkit.project.masking import mask_for
from eltkit.project.project import Project
from eltkit.publish.destinations import find_destinations
from eltkit.results import Check, Observer, Problem, Report
from eltkit.runner.finalize import changed_by_hooks
from eltkit.runner.plan import RunPlan
from eltkit.runner.preflight import check_project_rules
from eltkit.runner.run import run_project
from eltkit.runner.selection import Selectors, choose
from eltkit.runner.sessions import is_idle
from eltkit.scheduler.retries import BACKOFF, Retries
from eltkit.scheduler.schedule import Scheduler
from eltkit.scheduler.sensors import fingerprint
from eltkit.session import FAULTS, explain, reporting

_TICK = 0.05
_RELOAD_TICK = 0.5
_CHORE_TICK = 0.5


class Watcher:
    """The loop behind `eltkit watch`."""

    def __init__(
        self,
        root: Path,
        read: Callable[[], Project],
        select: Selectors,
        exclude: Selectors,
        tell: Callable[[Report], None],
        observer: Observer | None,
    ) -> None:
        self.root, self.read, self.select, self.exclude = root, read, select, exclude
        self.tell, self.observer = tell, observer
        self.trackers: dict[Path, StabilityTracker] = defaultdict(StabilityTracker)
        self.files: Hashable | None = fingerprint(root)
        self.reload_at = 0.0
        self.scheduler = self._scheduler()
        self.pending = self.scheduler.start()
        # Feeds whose input met an outage, and tables that a target lacks.
        self.unloaded, self.unpublished = Retries(), Retries(set(self.scheduler.chosen))
        # Until then, a file that is waiting would be taken for one that is late.
        self.caught_up = False
        # Each feed that on_error=die has stopped, with the file in the fail folder that stops it.
        self.stopped: dict[str, Path] = {}
        self.said: set[str] = set()
        self.remarks: list[Problem] | None = None
        self._record({Check("project")}, [])
        tell(Report(notes=[f"Watching {root}."]))

    def _scheduler(self) -> Scheduler:
        project = self.read()
        chosen = choose(project, self.select, self.exclude)
        check_project_rules(project)
        find_destinations(project, project.graph.with_ancestors(chosen.possible))
        if not (engine := project.profile.engine_path(project.root)):
            raise ProjectError("watch needs an engine file: one in memory would forget each file as it was loaded.")
        return Scheduler(
            project,
            engine,
            chosen.possible if self.select else project.graph.nodes.keys() - chosen.excluded,
            self.trackers,
        )

    def step(self) -> float:
        """Do what is due. Returns how long to rest."""
        try:
            if time.monotonic() > self.reload_at:
                self._reload()
            start = time.perf_counter()
            now = time.time()
            self.pending |= self.scheduler.due(now)
            self.stopped = {name: path for name, path in self.stopped.items() if path.exists()}
            if due := (self.pending | self.unloaded.due) - self.stopped.keys():
                # An edit that was made for these very files must not be missed.
                if self._reload():
                    return 0
                self.pending -= due
                self._run(due, publish_only=False)
                self.scheduler.done(due, now)
            self.caught_up = True
            self.unpublished.names |= self.scheduler.lag.tables_with_news() & self.scheduler.chosen
            if unsent := self.unpublished.due:
                self._run(unsent, publish_only=True)
            if due or unsent:
                return 0
            if self.remarks != self.scheduler.remarks:
                self.remarks = self.scheduler.remarks
                self._record(self.scheduler.checks, self.remarks)
                self._say(self._report([replace(remark, severity="warning") for remark in self.remarks]))
        except FAULTS as error:
            self._say(self._report([Problem("run", explain(error))]))
            self.caught_up = True
            return BACKOFF.first
        return max(_TICK, 9 * (time.perf_counter() - start))

    def _reload(self) -> bool:
        """Returns whether the project has changed."""
        start, files = time.thread_time(), fingerprint(self.root)
        # However large the project, looking at it takes about a hundredth of a core.
        self.reload_at = time.monotonic() + max(_RELOAD_TICK, 100 * (time.thread_time() - start))
        if files == self.files:
            return False
        # An editor that empties a file and then writes it must have finished.
        time.sleep(0.1)
        if fingerprint(self.root) != files:
            return True
        self.files, refusal = files, Report()
        try:
            scheduler = self._scheduler()
        except FAULTS as error:
            refusal = self._report([Problem("project", explain(error))])
            refusal.notes.append("Going on with the project as it was before this change.")
            self.tell(refusal)
        else:
            self.scheduler.close()
            self.scheduler = scheduler
            self.unloaded, self.unpublished = (
                Retries(self.unloaded.names & scheduler.chosen),
                Retries(set(scheduler.chosen)),
            )
            self.pending = self.pending & scheduler.chosen | scheduler.start()
            self.tell(Report(notes=["Reloaded the project."]))
        self._record({Check("project")}, refusal.problems)
        return True

    def _report(self, found: Iterable[Problem] = ()) -> Report:
        report = Report(mask=mask_for(self.scheduler.project))
        for problem in found:
            report.add(problem)
        return report

    def _record(self, checks: set[Check], found: list[Problem]) -> None:
        """Put on the list of open problems what was found outside any run."""
        with closing(Journal(journal_path(self.scheduler.engine))) as journal:
            problems.update(journal, checks, found, time.time())

    def _run(self, due: set[str], *, publish_only: bool) -> None:
        project, names = self.scheduler.project, set(due) if publish_only else self.scheduler.with_dependents(due)
        state = WatchState(self.trackers, self.scheduler.outages)
        plan = RunPlan(
            command=["watch"], select=sorted(names), exclude=self.exclude, watch=state, publish_only=publish_only
        )
        with reporting() as report:
            try:
                run_project(project, plan, report, self.observer)
            except ProjectError as error:
                report.fail("run", str(error))
        for file in (file for file in report.files if file.status == "failed" and file.path):
            if (feed := project.feeds.get(file.feed or "")) and feed.on_error == "die":
                self.stopped[feed.name] = project.root / str(file.path)
                report.notes.append(f"{feed.name} is stopped until {file.path} is retried or removed.")
        retries = self.unpublished if publish_only else self.unloaded
        repeated = retries.is_repeated_by(report)
        self._plan_retry(report, names, publish_only=publish_only)
        if not report.ok:
            self.scheduler.lag.note_tried(names)
        # A hook may have changed a table that this run did not select.
        if touched := (changed_by_hooks(report) & self.scheduler.chosen) - names:
            self.unpublished.names |= touched
            self.pending |= self.scheduler.with_dependents(touched) - touched - names
        # The default rule's tables are named as the project is read. A new one is published once it is read again.
        if any(file.status == "loaded" and file.feed not in project.feeds for file in report.files):
            self.files, self.reload_at = None, 0.0
        if repeated:
            self._forget_repeat(retries)
        if repeated or is_idle(report):
            self._say(Report(problems=[problem for problem in report.problems if problem.severity == "warning"]))
        else:
            fresh = self._unsaid([problem for problem in report.problems if problem.severity == "warning"])
            report.problems = [problem for problem in report.problems if problem.severity == "error"] + fresh
            self.tell(report)

    def _plan_retry(self, report: Report, names: set[str], *, publish_only: bool) -> None:
        """A bad file, model or job stays bad until someone acts. An outage ends by itself."""
        nodes, failed = self.scheduler.project.graph.nodes, {t.table for t in report.published if t.status == "failed"}
        unfinished = {problem.node for problem in report.problems if problem.node and problem.code in ("feed", "held")}
        looked_at = {check.node for check in report.checks if check.code == "feed" and not check.subject}
        # An error that no feed owns, such as a locked engine, may have stopped anything.
        stopped = names if report.errors and not unfinished else set()
        unloaded = unfinished | (set() if publish_only else stopped - looked_at)
        unpublished = stopped | {name for name, node in nodes.items() if node.table in failed}
        self.unloaded.record(() if publish_only else names, unloaded & self.scheduler.chosen)
        self.unpublished.record(names, unpublished)

    def _forget_repeat(self, retries: Retries) -> None:
        """The history keeps an outage's first try and its latest. A night of them would hide all else."""
        with closing(Journal(journal_path(self.scheduler.engine))) as journal:
            earlier, retries.repeat = retries.repeat, run_of_process(journal, os.getpid())
            if earlier and earlier != retries.repeat:
                journal.discard(earlier)

    def _unsaid(self, found: list[Problem]) -> list[Problem]:
        fresh = {text: problem for problem in found if (text := str(problem)) not in self.said}
        self.said = {*fresh, *(self.said if len(self.said) < 10_000 else ())}
        return list(fresh.values())

    def _say(self, report: Report) -> None:
        """Only what it has not said before."""
        report.problems = self._unsaid(report.problems)
        if report.problems or report.notes:
            self.tell(report)

    def do_chores(self, done: threading.Event) -> None:
        """In a thread of their own, so that a long load delays no alert, and a slow receiver no load."""
        last = False
        while not last:
            last = done.wait(_CHORE_TICK)
            project, engine, report = self.scheduler.project, self.scheduler.engine, self._report()
            try:
                with closing(Journal(journal_path(engine))) as journal:
                    if last:
                        heartbeat.rest(journal)
                    else:
                        heartbeat.beat(journal, time.time())
                    if self.caught_up and has_listeners(project):
                        raise_open(journal, project, time.time())
                        raise_late(journal, project, time.time(), self.scheduler.starting)
                    report.notes += apply_retention(journal, project, time.time())
                    unsent = journal.has_unsent()
                report.warn("unsent", *(deliver(project, engine, eager=False) if unsent else []))
            except (EltkitError, OSError) as error:
                report.fail("run", explain(error))
            self._say(report)
