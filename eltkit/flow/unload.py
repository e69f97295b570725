"""`eltkit unload`: take appended files' rows out again, then go on as `run` does."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from eltkit.engine.receipts import Receipt
from eltkit.errors import UsageError, suggest
from eltkit.flow.loading.admission import rejects_line_name
from eltkit.flow.loading.feed_tables import prepare_table, receipts_of
from eltkit.flow.loading.filing import archive_stranded
from eltkit.flow.pipeline import Pipeline
from eltkit.flow.run import run_project
from eltkit.flow.selection import Selectors
from eltkit.flow.session import Session, reporting
from eltkit.project.feeds import Feed
from eltkit.project.project import read_project
from eltkit.project.routing import unpacked
from eltkit.readers.content import Content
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
    """A name means every load under it. `name@file_id`, or the path of an archived copy, means one.

    The files stay in the archive, and can be loaded again.
    """
    names = [files] if isinstance(files, str) else list(files)
    with reporting() as report:
        project = read_project(project_dir, target, vars)
        run_project(project, ["unload", *names], report, observer, select, None, first=lambda p: _unload(p, names))
    return report


def _unload(pipeline: Pipeline, names: list[str]) -> None:
    session = pipeline.session
    feeds = [feed for name, feed in session.project.feeds.items() if name in pipeline.selection.chosen]
    found = defaultdict[tuple[str, str], dict[int, Receipt]](dict)
    for feed, loaded in (pair for name in names for pair in _find(session, feeds, name)):
        found[feed.name, loaded[0].name] |= {receipt.file_id: receipt for receipt in loaded}
    for (feed_name, _), loads in found.items():
        # Left in the inbox, a file would load again as soon as its receipt was withdrawn.
        feed = session.project.feeds[feed_name]
        stranded = (own for own in receipts_of(session, feed).unarchived() if own.file_id in loads)
        archive_stranded(stranded, feed, session.project)
    results = []
    with session.engine.transaction():
        for (feed_name, name), loads in found.items():
            feed, ids = session.project.feeds[feed_name], sorted(loads)
            receipts, last = receipts_of(session, feed), loads[ids[-1]]
            deleted = prepare_table(session, feed).remove_files(ids)
            receipts.withdraw(ids, "unloaded")
            gone = {load.digest for load in loads.values()} - {receipt.digest for receipt in receipts.named([name])}
            receipts.set_failures({rejects_line_name(name, digest): None for digest in gone})
            results.append(
                FileResult(
                    file=last.file, feed=feed_name, canonical=name, status="unloaded", file_id=ids[-1], deleted=deleted
                )
            )
            if len(ids) > 1:
                session.report.notes.append(f"{len(ids)} loads of {name} were taken out of {feed_name}.")
    session.finished(results)


def _find(session: Session, feeds: list[Feed], given: str) -> list[tuple[Feed, list[Receipt]]]:
    """The loads that `given` names: one feed's, or those of each feed that shares the file."""
    file, _, number = given.rpartition("@")
    file, only = (file, int(number)) if file and number.isdecimal() else (given, None)
    name = unpacked(Path(file).name)
    found = [(feed, loaded) for feed in feeds if (loaded := receipts_of(session, feed).of_file(name))]
    if not found:
        known = [other for feed in feeds for other in receipts_of(session, feed).live_names()[-1000:]]
        raise UsageError(f'no loaded file is named "{file}".{suggest(name, known)}')
    ids = sorted({receipt.file_id for _, loaded in found for receipt in loaded})
    if only is not None:
        found = [(feed, own) for feed, loaded in found if (own := [r for r in loaded if r.file_id == only])]
    elif len(Path(file).parts) > 1 and (path := session.project.root / file).is_file():
        found = [(feed, own) for feed, loaded in found if (own := _loads_of(path, feed, loaded))]
    if not found:
        choices = ", ".join(f"{name}@{file_id}" for file_id in ids[-10:])
        raise UsageError(f"{given} is not among the loads of {name}. By file_id, choose from: {choices}.")
    if any(feed.name not in found[0][0].sharers for feed, _ in found[1:]):
        raise UsageError(f"{' and '.join(feed.name for feed, _ in found)} each loaded a {name}. Choose with --select.")
    for feed, _ in found:
        if (mode := feed.strategy.mode) != "append":
            others = " To take it out of the feeds that append, choose them with --select." * (len(found) > 1)
            raise UsageError(
                f"{feed.name} loaded {name} in {mode} mode, and only appended files can be unloaded. "
                f"Load one that corrects it.{others}"
            )
    return found


def _loads_of(path: Path, feed: Feed, loaded: list[Receipt]) -> list[Receipt]:
    """Of several loads under one name, the last that had this file's content."""
    if len(loaded) == 1:
        return loaded
    digest = Content(path, feed.layout).digest
    return [receipt for receipt in loaded if receipt.digest == digest][-1:]
