"""Taking the rows of appended files out again."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from pathlib import Path

from eltkit.engine.receipts import Receipt, receipts_of
from eltkit.errors import UsageError, suggest
from eltkit.load.archive import archive_stranded
from eltkit.load.feed_tables import prepare_table
from eltkit.load.file_load import rejects_line_name
from eltkit.project.feeds import Feed
from eltkit.project.routing import unpacked
from eltkit.readers.content import Content
from eltkit.results import FileResult
from eltkit.session import Session


def unload_files(session: Session, chosen: Collection[str], names: Sequence[str]) -> None:
    """Take the loads that `names` stand for out of the `chosen` feeds, in one transaction."""
    feeds = [feed for name, feed in session.project.feeds.items() if name in chosen]
    found = defaultdict[tuple[str, str], dict[int, Receipt]](dict)
    for feed, loaded in (pair for name in names for pair in _find(session, feeds, name)):
        found[feed.name, loaded[0].name] |= {receipt.file_id: receipt for receipt in loaded}
    for (feed_name, _), loads in found.items():
        # Left in the inbox, a file would load again as soon as its receipt was withdrawn.
        feed = session.project.feeds[feed_name]
        stranded = (
            own for own in receipts_of(session.project, session.engine, feed).unarchived() if own.file_id in loads
        )
        archive_stranded(stranded, feed, session.project)
    results = []
    with session.engine.transaction():
        for (feed_name, name), loads in found.items():
            feed, ids = session.project.feeds[feed_name], sorted(loads)
            receipts, last = receipts_of(session.project, session.engine, feed), loads[ids[-1]]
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
    found = [
        (feed, loaded) for feed in feeds if (loaded := receipts_of(session.project, session.engine, feed).of_file(name))
    ]
    if not found:
        known = [
            other for feed in feeds for other in receipts_of(session.project, session.engine, feed).live_names()[-1000:]
        ]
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
            others = " To take it out of the feeds that append, choose them with --select." if len(found) > 1 else ""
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
