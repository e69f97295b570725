"""One command's hold on a project: the engine, the history, and the report that it builds up."""

import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

import duckdb

from eltkit.engine.connection import brief, connect
from eltkit.engine.engine import Engine
from eltkit.engine.lock import run_lock
from eltkit.errors import EltkitError, ProjectError
from eltkit.history.journal import Journal, journal_path
from eltkit.project.project import Project
from eltkit.results import Observer, Report, Result

# Whatever can go wrong through no fault of eltkit's own code.
FAULTS = (EltkitError, duckdb.Error, OSError, MemoryError)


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

    def finished(self, results: Sequence[Result]) -> None:
        for result in results:
            self.report.add(result)
            self.observer.finished(result)
        self.journal.record(results)


def explain(error: BaseException) -> str:
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename2 or error.filename or 'a file'} can't be read or written: {error.strerror}."
    if isinstance(error, MemoryError | duckdb.OutOfMemoryException):
        return f"out of memory. Raise memory_limit under settings in profiles.yml. {brief(error)[:200]}".strip()
    return f"the engine failed: {brief(error)}" if isinstance(error, duckdb.Error) else str(error)


@contextmanager
def reporting() -> Iterator[Report]:
    """Time a command. A mistake in the project is raised, and any other fault goes in the report."""
    report, start = Report(), time.perf_counter()
    try:
        with _recording(report):
            yield report
    finally:
        report.seconds = time.perf_counter() - start


@contextmanager
def _recording(report: Report) -> Iterator[None]:
    try:
        yield
    except ProjectError:
        raise
    except FAULTS as error:
        report.errors.append(explain(error))


@contextmanager
def open_session(
    project: Project, command: str, report: Report, observer: Observer | None, *, dry_run: bool = False
) -> Iterator[Session]:
    """A dry run gets an empty engine of its own. Any other waits its turn for the real one."""
    observer, start = observer or Observer(), time.perf_counter()
    path = None if dry_run else project.profile.engine_path(project.root)
    with ExitStack() as stack:
        if path:
            stack.enter_context(run_lock(path, command, observer.waiting))
        file = (
            Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="eltkit-")), "dry.duckdb") if dry_run else path
        )
        connection = stack.enter_context(
            closing(connect(project.profile.engine, project.root, file, throwaway=dry_run))
        )
        engine = Engine(connection)
        journal = stack.enter_context(closing(Journal(path and journal_path(path))))
        journal.start(command)
        try:
            with _recording(report):
                yield Session(project, engine, path, journal, report, observer, dry_run)
        except ProjectError as error:
            report.errors.append(str(error))
            raise
        finally:
            report.seconds = time.perf_counter() - start
            with _recording(report):
                journal.finish(report)


@contextmanager
def scratch_engine(project: Project | None, root: Path) -> Iterator[Engine]:
    """An empty engine in memory, with the project's settings."""
    with closing(connect(project.profile.engine if project else None, root, None, throwaway=True)) as connection:
        yield Engine(connection)
