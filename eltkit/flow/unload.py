"""`eltkit unload`: take appended files' rows out again, then go on as `run` does."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from eltkit.engine.receipts import Receipt
from eltkit.errors import ProjectError, suggest
from eltkit.flow.admission import rejects_line_name
from eltkit.flow.feed_tables import prepare_table, receipts_of
from eltkit.flow.pipeline import Pipeline, Selectors
from eltkit.flow.run import run_project
from eltkit.flow.session import Session, reporting
from eltkit.project.feeds import Feed
from eltkit.project.project import read_project
from eltkit.project.routing import unpacked
from eltkit.results import FileResult, Observer, Report


def unload(
    files: str | Iterable[str],
    project_dir: str | Path = ".",
    *,
    select: Selectors = None,
    target: str | None = None,
    vars: Mapping[str, Any] | None = None,
    observer: Observer | None = None,
) -> Report:
    """The files stay in the archive, and can be loaded again."""
    names = [files] if isinstance(files, str) else list(files)
    with reporting() as report:
        project = read_project(project_dir, target, vars)
        run_project(project, ["unload", *names], report, observer, select, None, first=lambda p: _unload(p, names))
    return report


def _unload(pipeline: Pipeline, names: list[str]) -> None:
    session = pipeline.session
    feeds = [feed for name, feed in session.project.feeds.items() if name in pipeline.selection.chosen]
    found = {
        (feed.name, loaded[0].name): (feed, loaded) for feed, loaded in (_find(session, feeds, name) for name in names)
    }
    results = []
    with session.engine.transaction():
        for feed, loaded in found.values():
            ids, receipts = sorted({receipt.file_id for receipt in loaded}), receipts_of(session, feed)
            deleted = prepare_table(session, feed).remove_files(ids)
            receipts.withdraw(ids, "unloaded")
            receipts.set_failures({rejects_line_name(loaded[0].name): None})
            results.append(
                FileResult(file=loaded[-1].file, feed=feed.name, status="unloaded", file_id=ids[-1], deleted=deleted)
            )
    session.finished(results)


def _find(session: Session, feeds: list[Feed], given: str) -> tuple[Feed, list[Receipt]]:
    name = unpacked(Path(given).name)
    found = [(feed, loaded) for feed in feeds if (loaded := receipts_of(session, feed).of_file(name))]
    if not found:
        known = [other for feed in feeds for other in receipts_of(session, feed).live_names()[-1000:]]
        raise ProjectError(f'no loaded file is named "{given}".{suggest(name, known)}')
    if len(found) > 1:
        raise ProjectError(
            f"{' and '.join(feed.name for feed, _ in found)} each loaded a {name}. Choose with --select."
        )
    if (mode := found[0][0].strategy.mode) != "append":
        raise ProjectError(
            f"{name} was loaded in {mode} mode, and only appended files can be unloaded. Load one that corrects it."
        )
    return found[0]
