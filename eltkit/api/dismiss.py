"""`eltkit dismiss`: take problems off the list without fixing them."""

import time
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path

from eltkit.engine.lock import run_lock
from eltkit.errors import UsageError, suggest
from eltkit.history import dismissals
from eltkit.history.failed_files import FailFolders
from eltkit.history.overview import nodes_of, overview
from eltkit.history.search import reading
from eltkit.project.project import Project, read_project
from eltkit.results import Observer, Problem, Report
from eltkit.session import reporting


def dismiss(
    names: str | Iterable[str] = (),
    project_dir: str | Path = ".",
    *,
    all: bool = False,
    target: str | None = None,
    observer: Observer | None = None,
) -> Report:
    """Dismiss the open problems that have one of `names` as their file, feed, model, test, hook, target or code."""
    wanted = [names] if isinstance(names, str) else list(names)
    with reporting() as report, ExitStack() as stack:
        if bool(wanted) == all:
            raise UsageError("name what to dismiss, or give --all. eltkit status lists the open problems.")
        project, now = read_project(project_dir, target), time.time()
        path, folders = project.profile.engine_path(project.root), FailFolders(project)
        store = stack.enter_context(reading(path))
        if path:
            stack.enter_context(run_lock(path, "dismiss", (observer or Observer()).waiting))
        found = overview(project, store, folders, now).problems
        known = [name for problem in found for name in _names(problem, project)]
        for name in (name for name in wanted if name not in known):
            raise UsageError(f'no open problem is named "{name}".{suggest(name, known)}')
        chosen = [problem for problem in found if all or not set(wanted).isdisjoint(_names(problem, project))]
        dismissals.dismiss(store, project.root, folders, chosen, now)
        report.notes += [f"{'dismissed':<10} {str(problem).splitlines()[0]}" for problem in chosen]
        if not chosen:
            report.notes.append("No problem is open.")
    return report


def _names(problem: Problem, project: Project) -> list[str]:
    """A file goes by any end of its path."""
    parts = (problem.file or "").rstrip("/").split("/")
    ends = ("/".join(parts[start:]) for start in reversed(range(len(parts))))
    return list(
        filter(None, [*ends, problem.file, *nodes_of(problem, project), problem.subject, problem.target, problem.code])
    )
