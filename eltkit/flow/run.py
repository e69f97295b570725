"""`eltkit run`, and the frame that `retry` and `unload` share with it."""

import shlex
from collections.abc import Callable, Mapping
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from eltkit.errors import EltkitError
from eltkit.flow.controlfiles import check_project_rules
from eltkit.flow.pipeline import Pipeline, Selectors, choose
from eltkit.flow.publish import find_destinations, publish
from eltkit.flow.session import open_session, reporting
from eltkit.project.names import TableName
from eltkit.project.profiles import read_profile
from eltkit.project.project import Project, read_project
from eltkit.project.strategy import KeyMissingError
from eltkit.results import Observer, Report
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
    adopt: bool = False,
    observer: Observer | None = None,
) -> Report:
    """Load waiting files, build the models, and publish. Raises ProjectError where the command exits 2."""
    with reporting() as report:
        project = _read(Path(project_dir), target, vars, dry_run)
        words = ["run", *["--full-refresh"] * full_refresh, *["--adopt"] * adopt]
        run_project(
            project, words, report, observer, select, exclude, full_refresh=full_refresh, dry_run=dry_run, adopt=adopt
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
    full_refresh: bool = False,
    dry_run: bool = False,
    adopt: bool = False,
    first: Callable[[Pipeline], None] | None = None,
) -> None:
    """`first` does a command's own work, once the engine is held."""
    select, exclude = ([words] if isinstance(words, str) else list(words or ()) for words in (select, exclude))
    selection = choose(project, select, exclude)
    check_project_rules(project)
    destinations = find_destinations(project, project.graph.with_ancestors(selection.possible), dry_run=dry_run)
    options = {"--select": select, "--exclude": exclude, "--target": [t.name for t in [project.profile.target] if t]}
    line = shlex.join(
        [*command, *(word for option, given in options.items() for value in given for word in (option, value))]
    )
    with open_session(project, line, report, observer, dry_run=dry_run) as session:
        pipeline = Pipeline(session, selection, full_refresh)
        pipeline.find_files()
        if first:
            first(pipeline)
        publish(session, destinations, pipeline.run(), adopt=adopt)
    if dry_run:
        report.notes.append("This was a dry run, on an empty engine: no file moved, and nothing was stored or sent.")


def _read(root: Path, target: str | None, vars: Mapping[str, Any] | None, dry_run: bool) -> Project:
    try:
        return read_project(root, target, vars)
    except KeyMissingError as error:
        if not dry_run and (output := read_profile(root, target).target):
            with suppress(EltkitError), closing(open_target(output, root)) as opened:
                key = opened.inspect(TableName(error.schema or opened.schema, error.table)).primary_key
                error.args = (f"{error} The primary key in {output.name} is: {';'.join(key)}",) if key else error.args
        raise
