"""`eltkit watch`: an ordinary run whenever there is something to do."""

import threading
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from eltkit.project.project import read_project
from eltkit.results import Observer, Report
from eltkit.runner.selection import Selectors
from eltkit.scheduler.service import Watcher


def watch(
    project_dir: str | Path = ".",
    *,
    select: Selectors = None,
    exclude: Selectors = None,
    target: str | None = None,
    vars: Mapping[str, Any] | None = None,
    stop: threading.Event | None = None,
    on_report: Callable[[Report], None] = lambda _: None,
    observer: Observer | None = None,
) -> None:
    """Run whenever there is something to do, until `stop` is set.

    `on_report` receives each run that did something, and other news, from any thread. Raises ProjectError if the
    project is wrong at the start.
    """
    root = Path(project_dir).resolve()
    watcher = Watcher(root, lambda: read_project(root, target, vars), select, exclude, on_report, observer)
    stop, done = stop or threading.Event(), threading.Event()
    chores = threading.Thread(target=watcher.do_chores, args=[done], daemon=True)
    chores.start()
    try:
        while not stop.is_set():
            # A folder that takes long to look at gets no more than a tenth of a core.
            stop.wait(watcher.step())
    finally:
        done.set()
        watcher.scheduler.close()
        chores.join(2)
