"""`eltkit retry`: resubmit failed files, then go on as `run` does."""

import shlex
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from eltkit.errors import UsageError, plural, suggest
from eltkit.flow.loading.arrivals import Arrival, failed_in
from eltkit.flow.loading.fail_folders import FailFolders, unmended
from eltkit.flow.loading.feed_tables import receipts_of
from eltkit.flow.pipeline import Pipeline
from eltkit.flow.run import run_project
from eltkit.flow.selection import Selectors
from eltkit.flow.session import reporting
from eltkit.inboxes.inlets import as_pulled
from eltkit.project.feeds import Feed
from eltkit.project.project import read_project
from eltkit.project.routing import is_corrected_by_resend
from eltkit.project.text import shown
from eltkit.results import Observer, Report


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
    """With no `files`, every file in the fail folders. With `force`, a file may undo what later ones wrote."""
    names = [files] if isinstance(files, str) else list(files)
    with reporting() as report:
        project = read_project(project_dir, target, vars)
        command = ["retry", *names, *["--force"] * force]
        run_project(project, command, report, observer, select, None, first=lambda p: _resubmit(p, names, force))
    return report


def _resubmit(pipeline: Pipeline, names: list[str], force: bool) -> None:
    session = pipeline.session
    root, sharing = session.project.root, defaultdict[Path, list[Feed]](list)
    for feed in session.project.feeds.values():
        sharing[(root / feed.fail).resolve()].append(feed)
    paths = [(root / name).resolve() for name in names]
    failed = []
    for folder, feeds in sharing.items():
        # An older file of the same name lies in a subfolder, and is retried only by its path.
        for place in dict.fromkeys([folder, *(path.parent for path in paths if path.parent.parent == folder)]):
            found = failed_in(place, feeds, strays := Report())
            session.report.warn("not_retried", *(() if names else map(str, strays.problems)))
            chosen = (arrival for arrival in found if arrival.route.feed.name in pipeline.selection.chosen)
            failed += [replace(arrival, force=force) for arrival in chosen]
    if names:
        wanted = {
            arrival.path
            for name, path in zip(names, paths, strict=True)
            for arrival in _named(name, path, failed, sharing)
        }
        pipeline.put_first([arrival for arrival in failed if arrival.path in wanted])
        return
    feeds_with_files = {arrival.route.feed.name: arrival.route.feed for arrival in failed}
    failures = {name: receipts_of(session, feed).failures() for name, feed in feeds_with_files.items()}
    for arrival in failed:
        failure = failures[arrival.route.feed.name].get(arrival.route.name)
        if failure and not failure.open and is_corrected_by_resend(as_pulled(arrival.route.feed), arrival.route.name):
            session.report.notes.append(f"{arrival.path.name} was not retried: a later file of that name has loaded.")
            failed = [other for other in failed if other is not arrival]
    if older := [file.path for file in unmended(session.journal, FailFolders(session.project).earlier())]:
        session.report.warn(
            "not_retried",
            f"Not retried: {plural(len(older), 'earlier file')} whose name has failed again since. "
            f"To load one, give its path: eltkit retry {shlex.quote(shown(older[0], root))}",
        )
    pipeline.put_first(failed)


def _named(name: str, path: Path, failed: list[Arrival], folders: Iterable[Path]) -> list[Arrival]:
    on_top = [arrival for arrival in failed if arrival.path.parent in folders]
    found = [arrival for arrival in failed if arrival.path == path]
    found = found or [arrival for arrival in on_top if Path(name).name in (arrival.path.name, arrival.route.name)]
    if not found:
        known = [arrival.path.name for arrival in on_top]
        raise UsageError(f'no failed file is named "{name}".{suggest(name, known) or " The fail folder has none."}')
    return found
