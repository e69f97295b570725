"""Taking loaded files out again."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path

from eltkit.engine.key_index import KeyIndex
from eltkit.engine.pending import drop_post_scripts
from eltkit.engine.receipts import Receipt, Receipts, receipts_of
from eltkit.engine.released import ReleasedFiles
from eltkit.errors import ReplayError, UsageError, plural, suggest
from eltkit.inboxes.kept import name_of
from eltkit.load.archive import archive_stranded
from eltkit.load.feed_tables import prepare_table
from eltkit.load.file_load import rejects_line_name
from eltkit.load.recall import Recall, needs_whole_rows
from eltkit.load.recovery import recover_table
from eltkit.load.reload import untried
from eltkit.load.replay import Replay, blaming, in_one_transaction
from eltkit.load.rereading import units
from eltkit.project.addresses import scheme_of
from eltkit.project.feeds import Feed
from eltkit.project.names import FILE_ID
from eltkit.project.project import Project
from eltkit.project.routing import unpacked
from eltkit.readers.content import Content
from eltkit.results import Difference, FileResult, TableChange
from eltkit.session import Session
from eltkit.sql.text import among, qualified


@dataclass
class Unloads:
    """The loads to take out, by feed and then by `file_id`. Those `picked` were named singly, and not by their name."""

    loads: dict[str, dict[int, Receipt]] = field(default_factory=lambda: defaultdict(dict))
    picked: set[int] = field(default_factory=set)


def find_loads(session: Session, chosen: Collection[str], names: Sequence[str]) -> Unloads:
    """The loads that `names` stand for among those of the `chosen` feeds. Raises UsageError."""
    feeds = [feed for name, feed in session.project.feeds.items() if name in chosen]
    found = Unloads()
    for name in names:
        for feed, loads in _find(session, feeds, name, found.picked):
            found.loads[feed.name] |= {load.file_id: load for load in loads}
    return found


def unload_files(session: Session, wanted: Unloads, *, force: bool) -> None:
    """Take the loads out of their tables, in one transaction. Raises ReplayError."""
    unloads = wanted.loads
    replays = [Replay(session, session.project.feeds[name]) for name in unloads]
    for replay in replays:
        loads = list(unloads[replay.feed.name].values())
        if not force:
            with blaming(replay.feed):
                _require_way_back(replay, loads)
        # Left in the inbox, a file would load again as soon as its receipt was withdrawn.
        stranded = [own for own in replay.receipts.unarchived() if own.file_id in unloads[replay.feed.name]]
        archive_stranded(session, replay.feed, stranded if session.engine_path else ())
        if replay.table.released and needs_whole_rows(replay.table):
            _take_back(replay, unloads[replay.feed.name], force=force)

    def work() -> list[TableChange]:
        return [_take_out(replay, unloads[replay.feed.name].keys(), wanted.picked, force=force) for replay in replays]

    rows = {name: _row_counts(session, name, loads) for name, loads in unloads.items()}
    session.report.tables += in_one_transaction(session, [replay.feed for replay in replays], work)
    for feed, by_id in unloads.items():
        named = defaultdict[str, list[Receipt]](list)
        for _, load in sorted(by_id.items()):
            named[load.name].append(load)
        results = [
            FileResult(file=own[-1].file, feed=feed, canonical=name, status="unloaded", file_id=own[-1].file_id)
            for name, own in named.items()
        ]
        for result, own in zip(results, named.values(), strict=True):
            result.deleted = sum(rows[feed].get(load.file_id, 0) for load in own)
            if len(own) > 1:
                session.report.notes.append(f"{len(own)} loads of {result.canonical} were taken out of {feed}.")
        session.journal.note_unloaded(feed, by_id.keys())
        session.finished(results)


def _row_counts(session: Session, feed: str, file_ids: Collection[int]) -> dict[int, int]:
    table, own = session.project.table(session.project.feeds[feed]), among(FILE_ID, file_ids)
    query = f"SELECT {FILE_ID}, count(*) FROM {qualified(table)} WHERE {own} GROUP BY 1"
    held = dict(session.engine.rows(query)) if session.engine.kind(table) else {}
    return held | {file.file_id: file.rows for file in ReleasedFiles(session.engine, table).files(file_ids)}


def _take_back(replay: Replay, file_ids: Collection[int], *, force: bool) -> None:
    try:
        with blaming(replay.feed):
            Recall(replay.session, replay.feed).take_back(file_ids)
    except ReplayError:
        if not force:
            raise
        cause = "its rows can't be read again, so a target keeps them if rows that it adopted have the same file_id."
        replay.session.report.warn("kept", cause, node=replay.feed.name)


def _require_way_back(replay: Replay, loads: Sequence[Receipt]) -> None:
    found = replay.reader.files.find(loads, proved=True)
    if lost := [load.file for load in loads if load.serial not in found]:
        more = f" and {plural(len(lost) - 1, 'other file')}" if lost[1:] else ""
        cause = f"the archive no longer holds {lost[0]}{more}, so its rows could never be loaded again."
        raise ReplayError(cause, advice="To unload it all the same, add --force.")


def _revived(replay: Replay, gone: Sequence[Receipt], *, force: bool) -> list[Receipt]:
    """Make live again, and return, the appended loads whose place these had taken."""
    loads, back = replay.receipts.all(), list[Receipt]()
    for load in (load for load in gone if not load.original):
        earlier = [own for own in loads if own.name == load.name and own.serial < load.serial]
        if (
            last := next((own for own in reversed(earlier) if own.state != "unloaded"), None)
        ) and last.state == "replaced":
            back += (own for own in loads if own.file_id == last.file_id and own.state == "replaced")
    if force and len(replay.reader.files.find(back, proved=True)) < len(back):
        return []
    replay.receipts.amend("restore", [(load, {"state": "live"}) for load in back])
    return back


def _take_out(replay: Replay, file_ids: Collection[int], picked: Collection[int], *, force: bool) -> TableChange:
    session, receipts, feed = replay.session, replay.receipts, replay.feed
    with blaming(feed):
        gone = [load for load in receipts.live() if load.file_id in file_ids]
        earlier = replay.ordered()
        receipts.withdraw(file_ids, "unloaded")
        drop_post_scripts(session.engine, feed.name, file_ids)
        back = _revived(replay, [load for load in gone if load.file_id in picked], force=force)
        left = {(load.name, load.digest) for load in receipts.live()}
        receipts.set_failures({rejects_line_name(*own): None for own in {(a.name, a.digest) for a in gone} - left})
        if session.engine.state(receipts.table).load.applied is not None:
            session.engine.state(receipts.table, change=True).load.applied = 0
            found = recover_table(replay)
            replay.note_replay()
            return TableChange(name=feed.name, status="unloaded", files=replay.files_read, diff=found)
        index = KeyIndex(table := prepare_table(session, feed))
        only_removes = feed.strategy.mode == "append" and (replay.rows_stand_alone or not feed.keep_rows)
        if replay.lacks_scripts and (back or not only_removes):
            replay.refuse_if_edited()
            return untried(replay, "unloaded")
        if only_removes and min(file_ids) <= session.engine.state(receipts.table).load.overwrote_to and not force:
            cause = (
                "the file was loaded in another mode than append, so the rows that it overwrote would not come back."
            )
            raise ReplayError(cause, advice=f"To append them all, first run: eltkit reload --select {feed.name}")
        if only_removes:
            found = Difference(rows_removed=table.remove_files(sorted(file_ids)))
            found.rows_added = replay.restore(back) if back else 0
            if replay.rows_stand_alone and not force:
                replay.require_same_shaping(back)
        elif feed.strategy.deletes and not feed.strategy.unique_key and _is_replaced(replay, file_ids, earlier):
            found = Difference()
        else:
            steady = [load for load in earlier if load.file_id not in file_ids] == replay.ordered()
            found = replay.rebuild(earlier, chosen_keys=steady and index.choose_files(gone), trust_hooks=force)
            index.remove(file_ids)
    return TableChange(name=feed.name, status="unloaded", files=replay.files_read, diff=found)


def _is_replaced(replay: Replay, file_ids: Collection[int], loads: Sequence[Receipt]) -> bool:
    """Whether a later one of the loads has taken the files' rows away, as it has not if it came in another mode."""
    is_last = any(load.file_id in file_ids for load in units(loads, replay.feed)[-1])
    return not is_last and not _row_counts(replay.session, replay.feed.name, file_ids)


def _find(session: Session, feeds: list[Feed], given: str, picked: set[int]) -> list[tuple[Feed, list[Receipt]]]:
    """The loads that `given` names: one feed's, or those of each feed that shares the file. It adds to `picked`."""
    file, _, number = given.rpartition("@")
    file, only = (file, int(number)) if file and number.isdecimal() else (given, None)
    receipts = [receipts_of(session.project, session.engine, feed) for feed in feeds]
    for name in _names_meant(session.project, feeds, file):
        if found := [(feed, loads) for feed, own in zip(feeds, receipts, strict=True) if (loads := own.of_file(name))]:
            break
        if matching := _matching(feeds, receipts, name):
            return matching
    if not found:
        known = [other for own in receipts for other in own.live_names()[-1000:]]
        raise UsageError(f'no loaded file is named "{file}".{suggest(name, known)}')
    ids = sorted({receipt.file_id for _, loaded in found for receipt in loaded})
    if only is not None:
        found = [(feed, own) for feed, loaded in found if (own := [r for r in loaded if r.file_id == only])]
        picked.add(only)
    elif len(Path(file).parts) > 1 and (path := session.project.root / file).is_file():
        found = [(feed, own) for feed, loaded in found if (own := _loads_of(path, feed, loaded))]
        picked.update(load.file_id for _, loaded in found for load in loaded)
    if not found:
        choices = ", ".join(f"{name}@{file_id}" for file_id in ids[-10:])
        raise UsageError(f"{given} is not among the loads of {name}. By file_id, choose from: {choices}.")
    if any(feed.name not in found[0][0].sharers for feed, _ in found[1:]):
        raise UsageError(f"{' and '.join(feed.name for feed, _ in found)} each loaded a {name}. Choose with --select.")
    return found


def _names_meant(project: Project, feeds: Sequence[Feed], file: str) -> Iterator[str]:
    """What was typed may be a name with its folders in the inbox, or a path to where the file lies now."""
    yield unpacked(Path(file).as_posix())
    path, nested = project.root / file, [feed for feed in feeds if feed.reads_subfolders]
    for feed in nested:
        if file.startswith(top := f"{feed.archive.rstrip('/')}/") and scheme_of(top):
            yield unpacked(file[len(top) :].partition("/")[2])
            return
        if (name := name_of(path, feed, project)) != path.name:
            yield unpacked(name)
            return
    # The folders of 2026/01/* must not be dropped, to leave a glob that takes every file.
    if not nested or path.parent.is_dir() or scheme_of(file):
        yield unpacked(path.name)


def _matching(feeds: list[Feed], receipts: list[Receipts], glob: str) -> list[tuple[Feed, list[Receipt]]]:
    def matches(load: Receipt) -> bool:
        return not load.original and any(fnmatchcase(name, glob) for name in (load.name, unpacked(load.file)))

    loads = (own.named(set(own.live_names())) for own in receipts)
    return [(feed, own) for feed, all in zip(feeds, loads, strict=True) if (own := list(filter(matches, all)))]


def _loads_of(path: Path, feed: Feed, loaded: list[Receipt]) -> list[Receipt]:
    """Of several loads under one name, the last that had this file's content."""
    if len(loaded) == 1:
        return loaded
    digest = Content(path, feed.layout).digest
    return [receipt for receipt in loaded if digest in (receipt.digest, receipt.rewritten)][-1:]
