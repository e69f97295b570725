"""`eltkit retry`: resubmit failed files, then go on as `run` does."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from eltkit.project.project import read_project
from eltkit.results import Observer, Report
from eltkit.runner.plan import RunPlan
from eltkit.runner.run import run_project
from eltkit.runner.selection import Selectors
from eltkit.session import reporting


def retry(
    files: str | Iterable[str] = (),
    project_dir: str | Path = ".",
    *,
    force: bool = False,
    select: Selectors = None,
    target: str | None = None,
    vars: Mapping[str, Any] | None = None,
    observer: Observer | None = None,
) -> Report:
    """Load failed files again: `files`, or all of them. With `force`, a file may undo what later ones wrote."""
    names = [files] if isinstance(files, str) else list(files)
    with reporting() as report:
        project = read_project(project_dir, target, vars)
        command = ["retry", *names, "--force"] if force else ["retry", *names]
        run_project(project, RunPlan(command=command, select=select, retry=names, force=force), report, observer)
    return report
