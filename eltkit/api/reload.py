"""`eltkit reload`: make feeds' tables again from the archive, then build and publish."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from eltkit.project.project import read_project
from eltkit.results import Observer, Report
from eltkit.runner.plan import RunPlan
from eltkit.runner.run import run_project
from eltkit.runner.selection import Selectors
from eltkit.session import reporting


def reload(
    project_dir: str | Path = ".",
    *,
    select: Selectors = None,
    exclude: Selectors = None,
    force: bool = False,
    dry_run: bool = False,
    target: str | None = None,
    vars: Mapping[str, Any] | None = None,
    observer: Observer | None = None,
) -> Report:
    """Replay the selected feeds, or all of them, under today's rules. With `force`, that may undo others' edits."""
    with reporting() as report:
        command = ["reload", "--force"] if force else ["reload"]
        plan = RunPlan(command=command, select=select, exclude=exclude, reload=True, force=force, dry_run=dry_run)
        run_project(read_project(project_dir, target, vars), plan, report, observer)
    return report
