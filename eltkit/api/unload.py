"""`eltkit unload`: take loaded files out again, then go on as `run` does."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from eltkit.project.project import read_project
from eltkit.results import Observer, Report
from eltkit.runner.plan import RunPlan
from eltkit.runner.run import run_project
from eltkit.runner.selection import Selectors
from eltkit.session import reporting


def unload(
    files: str | Iterable[str],
    project_dir: str | Path = ".",
    *,
    force: bool = False,
    dry_run: bool = False,
    select: Selectors = None,
    target: str | None = None,
    vars: Mapping[str, Any] | None = None,
    observer: Observer | None = None,
) -> Report:
    """Remove the rows of loaded files, which stay in the archive and can be loaded again.

    A name means every load under it. `name@file_id`, or the path of an archived copy, means one.
    A glob means all that it matches. A file that has left the archive needs `force`.
    """
    names = [files] if isinstance(files, str) else list(files)
    with reporting() as report:
        project = read_project(project_dir, target, vars)
        command = ["unload", *names, "--force"] if force else ["unload", *names]
        plan = RunPlan(command=command, select=select, unload=names, force=force, dry_run=dry_run)
        run_project(project, plan, report, observer)
    return report
