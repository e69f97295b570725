"""Opening a session, and recording its outcome when it ends."""

import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from pathlib import Path

from eltkit.engine.connection import connect
from eltkit.engine.digests import Digests, kept_digests
from eltkit.engine.engine import Engine
from eltkit.engine.lock import run_lock
from eltkit.engine.width import make_room
from eltkit.errors import UsageError
from eltkit.history import problems
from eltkit.history.journal import Journal
from eltkit.history.store import journal_path
from eltkit.ledger.ledger import Ledgers
from eltkit.project.destinations import has_listeners
from eltkit.project.masking import mask_for
from eltkit.project.project import Project
from eltkit.readers.unwrapping import drop_copies
from eltkit.results import Observer, Report, Result
from eltkit.runner.finalize import finalize
from eltkit.runner.plan import RunPlan
from eltkit.runner.preflight import check_hooks
from eltkit.runner.releasing import recall
from eltkit.session import Session, explain, recording


@contextmanager
def open_session(
    project: Project,
    plan: RunPlan,
    report: Report,
    observer: Observer | None,
    *,
    start_from: Path | None = None,
) -> Iterator[Session]:
    """A dry run gets an engine of its own, empty or copied from `start_from`. Any other waits for the real one."""
    observer, dry_run, watching = observer or Observer(), plan.dry_run, bool(plan.watch)
    path = None if dry_run else project.profile.engine_path(project.root)
    report.mask, command = mask_for(project), plan.command_line(project)
    with ExitStack() as stack:
        journal = stack.enter_context(journalled(project, path, command, report, observer, watching=watching))
        stack.callback(drop_copies)
        if project.profile.settings.raw.get("hooks"):
            project = _with_remote_hooks(project, plan, report)
        file = (
            Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="eltkit-")), "dry.duckdb") if dry_run else path
        )
        if start_from and dry_run and file:
            shutil.copyfile(start_from, file)
        digests = stack.enter_context(kept_digests(path)) if path else Digests() if start_from else None
        connection = stack.enter_context(
            closing(connect(project.profile.engine, project.root, file, throwaway=dry_run, waiting=observer.waiting))
        )
        several = sum(output.type == "duckdb" for output in project.profile.outputs.values()) > 1
        make_room(engine := Engine(connection, digests, project.profile.engine.name if several else None), file)
        ledgers = stack.enter_context(closing(Ledgers(project, engine, writable=bool(path))))
        session = Session(project, engine, path, journal, report, observer, dry_run, file, ledgers, recall)
        with recording(report):
            yield session
        if path:
            with recording(report):
                finalize(session, watching=watching, takes_input=plan.takes_input)


def _with_remote_hooks(project: Project, plan: RunPlan, report: Report) -> Project:
    if plan.dry_run or plan.read_locally:
        report.notes.append("The hooks on S3 were not fetched: these are the ones that the last run had, if any.")
    else:
        from eltkit.hooks.remote import with_remote_hooks

        project = with_remote_hooks(project, report)
    check_hooks(project, from_s3=True)
    return project


@contextmanager
def journalled(
    project: Project,
    path: Path | None,
    command: str,
    report: Report,
    observer: Observer,
    *,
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
                    if watching and is_idle(outcome):
                        journal.discard()
                    else:
                        journal.finish(outcome)
                    if path and not mistyped:
                        problems.record_report(journal, project, outcome, time.time())
                    if path and has_listeners(project):
                        from eltkit.notify.alerts import raise_alerts

                        raise_alerts(journal, project, outcome, watching=watching)
                    unsent = journal.has_unsent()
    finally:
        if path and unsent and not watching:
            from eltkit.notify.dispatcher import deliver

            with recording(report):
                report.warn("unsent", *deliver(project, path, eager=True))


def is_idle(report: Report) -> bool:
    """Whether a run found nothing to do."""
    results: list[Result] = [*report.files, *report.models, *report.published, *report.hooks]
    return report.ok and all(result.status in ("unchanged", "waiting", "skipped") for result in results)
