"""One command's hold on a project: the engine, the history, and the report that it builds up."""

import shutil
import tempfile
import time
import traceback
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

import duckdb

from eltkit.engine.connection import brief, connect
from eltkit.engine.engine import Engine
from eltkit.engine.lock import run_lock
from eltkit.engine.width import make_room
from eltkit.errors import EltkitError, ProjectError, UsageError, full_disk
from eltkit.flow.receiving.intake import Intake
from eltkit.history import problems
from eltkit.history.journal import Journal
from eltkit.history.store import journal_path
from eltkit.project.masking import Mask, mask_for
from eltkit.project.project import Project
from eltkit.results import Check, Observer, Report, Result, masked

# Whatever can go wrong through no fault of eltkit's own code.
FAULTS = (EltkitError, duckdb.Error, OSError, MemoryError)


class StartOver(Exception):
    """An error has aborted the transaction, and DuckDB has no savepoints. The work is to be done again."""


@dataclass(frozen=True)
class Session:
    """`engine_path` is None if the engine won't outlast the command. Then no file moves and no history is kept."""

    project: Project
    engine: Engine
    engine_path: Path | None
    journal: Journal
    report: Report
    observer: Observer
    dry_run: bool
    intake: Intake
    # The file that is open, which in a dry run is a temporary one.
    engine_file: Path | None
    # The version of each table that each target has confirmed in this session, by the table's id and the target.
    delivered: dict[tuple[str, str], int] = field(default_factory=dict)

    # The checks for problems that it has made, beyond those that its results stand for.
    checks: set[Check] = field(default_factory=set)

    def fail_feed(self, feed: str, cause: str) -> None:
        """Report that a feed could not take its input, which stays where it is for the next try."""
        self.report.fail("feed", cause, node=feed)
        self.intake.unfinished.add(feed)

    def finished(self, results: Sequence[Result]) -> None:
        for result in results:
            self.report.add(result)
            self.observer.finished(result)
        self.journal.record(results)


def explain(error: BaseException) -> str:
    if not isinstance(error, EltkitError) and (advice := full_disk(error)):
        return advice
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename2 or error.filename or 'a file'} can't be read or written: {error.strerror}."
    if isinstance(error, MemoryError | duckdb.OutOfMemoryException):
        cause = brief(error).partition("Possible solutions")[0][:200]
        return f"out of memory. Raise memory_limit under settings in profiles.yml. {cause}".strip()
    if not isinstance(error, FAULTS):
        place = traceback.extract_tb(error.__traceback__)[-1:]
        where = "".join(f" at {Path(frame.filename).name}:{frame.lineno}" for frame in place)
        return f"eltkit itself failed{where} ({type(error).__name__}: {error}). Please report this."
    return f"the engine failed: {brief(error)}" if isinstance(error, duckdb.Error) else str(error)


@contextmanager
def reporting() -> Iterator[Report]:
    """Time a command. A mistake in the project is raised, and any other fault goes in the report."""
    report, start = Report(mask=Mask()), time.perf_counter()
    try:
        with recording(report):
            yield report
    except ProjectError as error:
        error.args = (report.mask(str(error)),)
        raise
    finally:
        report.notes = masked(report.notes, report.mask)
        report.seconds = time.perf_counter() - start


@contextmanager
def recording(report: Report) -> Iterator[None]:
    """Put any fault but a mistake in the project in the report."""
    try:
        yield
    except ProjectError:
        raise
    except Exception as error:
        report.fail("run", explain(error))


@contextmanager
def open_session(
    project: Project,
    command: str,
    report: Report,
    observer: Observer | None,
    *,
    dry_run: bool = False,
    intake: Intake | None = None,
    start_from: Path | None = None,
) -> Iterator[Session]:
    """A dry run gets an engine of its own, empty or copied from `start_from`. Any other waits for the real one."""
    observer, intake = observer or Observer(), intake or Intake()
    path = None if dry_run else project.profile.engine_path(project.root)
    report.mask, checks = mask_for(project), set[Check]()
    with ExitStack() as stack:
        journal = stack.enter_context(journalled(project, path, command, report, observer, checks, intake.watching))
        file = (
            Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="eltkit-")), "dry.duckdb") if dry_run else path
        )
        if start_from and dry_run and file:
            shutil.copyfile(start_from, file)
        connection = stack.enter_context(
            closing(connect(project.profile.engine, project.root, file, throwaway=dry_run))
        )
        make_room(engine := Engine(connection), file)
        session = Session(project, engine, path, journal, report, observer, dry_run, intake, file, checks=checks)
        with recording(report):
            yield session
        if path:
            from eltkit.flow.operating.follow_up import follow_up

            with recording(report):
                follow_up(session)


@contextmanager
def journalled(
    project: Project,
    path: Path | None,
    command: str,
    report: Report,
    observer: Observer,
    checks: set[Check],
    watching: bool = False,
) -> Iterator[Journal]:
    """Hold the run lock, and tell the history and those to be notified how it went, even if the engine won't open."""
    start, unsent = time.perf_counter(), False
    try:
        with ExitStack() as stack:
            if path:
                stack.enter_context(run_lock(path, command, observer.waiting))
            journal = stack.enter_context(closing(Journal(path and journal_path(path))))
            journal.start(command)
            outcome, mistyped = report, False
            try:
                yield journal
            except BaseException as error:
                outcome, mistyped = replace(report, problems=list(report.problems)), isinstance(error, UsageError)
                cause = explain(error) if isinstance(error, Exception) else f"stopped by {type(error).__name__}."
                outcome.fail("run", cause)
                raise
            finally:
                outcome.seconds = report.seconds = time.perf_counter() - start
                with recording(report):
                    journal.discard() if watching and is_idle(outcome) else journal.finish(outcome)
                    if path and not mistyped:
                        problems.record_report(journal, project, outcome, checks, time.time())
                    if path and has_listeners(project):
                        from eltkit.history.troubles import raise_alerts

                        raise_alerts(journal, project, outcome)
                    unsent = journal.has_unsent()
    finally:
        if path and unsent and not watching:
            from eltkit.history.courier import deliver

            with recording(report):
                report.warn("unsent", *deliver(project, path, eager=True))


def has_listeners(project: Project) -> bool:
    operations = (node.operations for node in project.graph.nodes.values())
    return "notify" in project.profile.settings.raw or any(own.notify or own.escalate for own in operations)


def is_idle(report: Report) -> bool:
    """Whether a run found nothing to do."""
    results: list[Result] = [*report.files, *report.models, *report.published, *report.hooks]
    return report.ok and all(result.status in ("unchanged", "waiting", "skipped") for result in results)


@contextmanager
def scratch_engine(project: Project | None, root: Path) -> Iterator[Engine]:
    """An empty engine in memory, with the project's settings."""
    with closing(connect(project.profile.engine if project else None, root, None, throwaway=True)) as connection:
        yield Engine(connection)
