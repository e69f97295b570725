"""`eltkit forget`: erase rows from everything that eltkit keeps."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from eltkit.errors import UsageError
from eltkit.project.project import read_project
from eltkit.results import Observer, Report
from eltkit.runner.plan import RunPlan
from eltkit.runner.run import run_project
from eltkit.runner.selection import Selectors, words
from eltkit.session import reporting


def forget(
    where: str,
    project_dir: str | Path = ".",
    *,
    select: Selectors,
    exclude: Selectors = None,
    dry_run: bool = False,
    target: str | None = None,
    vars: Mapping[str, Any] | None = None,
    observer: Observer | None = None,
) -> Report:
    """Erase the selected feeds' rows that meet the SQL condition `where`. It asks nothing, and can't be undone."""
    with reporting() as report:
        if not (chosen := words(select)) or not where.strip():
            raise UsageError('forget needs a feed and a condition, like: --select customers --where "id = 17"')
        # The condition is left out of the history, since it may name the very person.
        plan = RunPlan(command=["forget"], select=chosen, exclude=exclude, forget=where, dry_run=dry_run)
        run_project(read_project(project_dir, target, vars), plan, report, observer)
    return report
