"""`eltkit unload`: take appended files' rows out again, then go on as `run` does."""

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
    select: Selectors = None,
    target: str | None = None,
    vars: Mapping[str, Any] | None = None,
    observer: Observer | None = None,
) -> Report:
    """Remove the rows of loaded files, which stay in the archive and can be loaded again.

    A name means every load under it. `name@file_id`, or the path of an archived copy, means one.
    """
    names = [files] if isinstance(files, str) else list(files)
    with reporting() as report:
        project = read_project(project_dir, target, vars)
        run_project(project, RunPlan(command=["unload", *names], select=select, unload=names), report, observer)
    return report
