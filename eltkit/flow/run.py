"""`eltkit run`, and the frame that `retry` and `unload` share with it."""

import shlex
from collections.abc import Callable, Mapping
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from eltkit.errors import EltkitError, ProjectError
from eltkit.flow.loading.controlfiles import check_project_rules
from eltkit.flow.pipeline import Options, Pipeline
from eltkit.flow.publishing.hand_edits import notice_hand_edits
from eltkit.flow.publishing.publish import find_destinations, publish
from eltkit.flow.receiving.intake import Intake
from eltkit.flow.selection import Selection, Selectors, choose, words
from eltkit.flow.session import Session, open_session, reporting
from eltkit.project.masking import mask_for
from eltkit.project.names import TableName
from eltkit.project.profiles import read_profile
from eltkit.project.project import Project, read_project
from eltkit.project.strategy import KeyMissingError
from eltkit.results import Check, Observer, Report
from eltkit.targets.base import open_target


def run(
    project_dir: str | Path = ".",
    *,
    select: Selectors = None,
    exclude: Selectors = None,
    target: str | None = None,
    vars: Mapping[str, Any] | None = None,
    full_refresh: bool = False,
    dry_run: bool = False,
    against: bool | str | Path = False,
    adopt: bool = False,
    fail_fast: bool = False,
    warn_error: bool = False,
    threads: int | None = None,
    read_locally: bool = False,
    observer: Observer | None = None,
) -> Report:
    """Load waiting files, build the models, and publish. Raises ProjectError where the command exits 2.

    A dry run `against` the real engine starts from a copy of it. That may also name a duckdb output or a file.
    """
    with reporting() as report:
        project = _read(Path(project_dir), target, vars, dry_run)
        if against and not dry_run:
            raise ProjectError("--against is for a dry run. Add --dry-run.")
        command = ["run", *["--full-refresh"] * full_refresh, *["--adopt"] * adopt]
        options = Options(full_refresh, fail_fast, warn_error, threads)
        run_project(
            project,
            command,
            report,
            observer,
            select,
            exclude,
            options=options,
            dry_run=dry_run,
            against=against,
            adopt=adopt,
            intake=Intake(read_locally, adopt),
        )
    return report


def run_project(
    project: Project,
    command: list[str],
    report: Report,
    observer: Observer | None,
    select: Selectors,
    exclude: Selectors,
    *,
    options: Options = Options(),  # noqa: B008
    dry_run: bool = False,
    against: bool | str | Path = False,
    adopt: bool = False,
    intake: Intake | None = None,
    first: Callable[[Pipeline], None] | None = None,
) -> None:
    """`first` does a command's own work, once the engine is held."""
    report.mask = mask_for(project)
    given = {"--select": words(select), "--exclude": words(exclude)}
    given["--target"] = [project.profile.target.name] if project.profile.target else []
    line = shlex.join(
        [*command, *(word for flag, values in given.items() for value in values for word in (flag, value))]
    )
    with ExitStack() as stack:
        before = None
        if against:
            from eltkit.flow.building.against import engine_copy, note_differences

            before = stack.enter_context(engine_copy(project, against, observer))
        selection = choose(project, given["--select"], given["--exclude"], before)
        if dry_run and not against:
            selection = _with_parents(project, selection)
        check_project_rules(project)
        destinations = find_destinations(project, project.graph.with_ancestors(selection.possible), dry_run=dry_run)
        session = stack.enter_context(
            open_session(project, line, report, observer, dry_run=dry_run, intake=intake, start_from=before)
        )
        session.checks.update([Check("run"), Check("project")][: 1 if session.intake.watching else 2])
        pipeline = Pipeline(session, selection, options, destinations, adopt)
        notice_hand_edits(session)
        pipeline.find_files()
        if first:
            first(pipeline)
        held: set[str] = set()

        def send(ready: set[str]) -> set[str]:
            held.update(_run_loose_tests(session, selection.loose_tests, options) if selection.loose_tests else ())
            publish(session, destinations, ready - held, adopt=adopt)
            return ready - held

        ready = pipeline.run(send)
        if dry_run and project.profile.target:
            from eltkit.flow.publishing.target_sql import show_scripts

            show_scripts(pipeline, ready)
        if before:
            note_differences(session, before)
    if dry_run:
        start = "a copy of the engine" if against else "an empty engine"
        report.notes.append(f"This was a dry run, on {start}: no file moved, and nothing was stored or sent.")


def _with_parents(project: Project, selection: Selection) -> Selection:
    """An empty engine has none of the tables that the chosen models read."""
    needed = project.graph.with_ancestors(selection.chosen) & project.models.keys()
    return replace(selection, chosen=selection.chosen | needed)


def _run_loose_tests(session: Session, ids: set[str], options: Options) -> set[str]:
    """Returns the nodes that must not be published."""
    from eltkit.flow.test import run_tests

    project, ran = session.project, {test.name for test in session.report.tests}
    ids = {test.id for test in project.tests if test.id in ids and test.name not in ran}
    results = list(run_tests(project, session.engine, ids, session.report, warn_error=options.warn_error))
    session.finished(results)
    return project.graph.with_descendants(result.model for result in results if result.status == "failed")


def _read(root: Path, target: str | None, vars: Mapping[str, Any] | None, dry_run: bool) -> Project:
    try:
        return read_project(root, target, vars)
    except KeyMissingError as error:
        if not dry_run and (output := read_profile(root, target).target):
            with suppress(EltkitError), closing(open_target(output, root)) as opened:
                key = opened.inspect(TableName(error.schema or opened.schema, error.table)).primary_key
                error.args = (f"{error} The primary key in {output.name} is: {';'.join(key)}",) if key else error.args
        raise
