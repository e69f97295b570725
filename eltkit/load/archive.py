"""Moving a file to the archive or the fail folder once it has its verdict."""

import filecmp
import io
import shlex
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Literal

from eltkit.engine.receipts import Receipt, Receipts, mark_archived
from eltkit.errors import DataError
from eltkit.history.file_report import describe_errors
from eltkit.inboxes import folders
from eltkit.inboxes.companions import checksum_beside, companion_names
from eltkit.inboxes.inbox import folder_of, kind_of
from eltkit.inboxes.kept import is_displaced, kept_path, remove_empty_folders
from eltkit.load.checksums import remove_checksums
from eltkit.load.file_load import FileLoad
from eltkit.project.decryption import MissingKeyError
from eltkit.project.feeds import Feed
from eltkit.project.layout import Layout
from eltkit.project.text import shown
from eltkit.readers.content import Content
from eltkit.readers.encrypting import encrypt, encrypted_name
from eltkit.results import FileResult
from eltkit.session import Session

_UPLOADED_AT_ONCE = 8


def keep_rejects(file_loads: Sequence[FileLoad], root: Path) -> None:
    """Write out one file's bad rows. Call it before the commit: after a crash, the file is a duplicate."""
    file_loads = [file_load for file_load in file_loads if file_load.result.rejected]
    if not file_loads:
        return
    first = file_loads[0]
    name, decryption = str(first.rejects), first.original.decryption
    path = root / first.feed.fail / kept_path(name := encrypted_name(name, decryption) if decryption else name)
    fresh = path.with_name(f".{path.name}.part")
    lines = {line for file_load in file_loads for line in file_load.findings.bad_lines}
    with folders.writing(fresh) as out:
        first.reader.excerpt(first.content, first.layout, lines, plain := io.BytesIO() if decryption else out)
        if decryption:
            plain.seek(0)
            encrypt(str(first.rejects), plain, out, decryption)
    if path.exists() and _are_alike(path, fresh, first.layout):
        fresh.unlink()
    else:
        folders.set_aside(fresh, path)
    results = [file_load.conclude() for file_load in file_loads]
    for result in results:
        result.rejects = shown(path, root)
        result.next_step = f"Correct them in {result.rejects}, then: {_retry(name)}"
    _write_report(results, path)


def _are_alike(one: Path, other: Path, layout: Layout) -> bool:
    """Encrypting the same rows twice gives different bytes."""
    if layout.decrypt:
        with suppress(DataError, MissingKeyError):
            return Content(one, layout).digest == Content(other, layout).digest
    return filecmp.cmp(one, other, shallow=False)


def key_for(session: Session, file_load: FileLoad) -> str | None:
    """Where a file is to go in the archive. None if no file is to move."""
    if session.engine_path and not file_load.copy.archive_key:
        file_load.copy.archive_key = _new_key(session, file_load.feed, file_load.incoming.name, file_load.original)
    return file_load.copy.archive_key


def _new_key(session: Session, feed: Feed, name: str, content: Content) -> str:
    digest = content.digest
    packs = feed.compress and not content.packed and not name.lower().endswith(".gz")
    return session.ledgers.of(feed).archive.key_for(f"{name}.gz" if packs else name, digest)


def upload(session: Session, file_loads: Sequence[FileLoad]) -> None:
    """Copy the accepted files to a remote archive, before its ledger tells of them."""
    accepted = [own for own in file_loads if own.result.status == "loaded" and own.copy.archive_key]
    archives = {own.path: (session.ledgers.of(own.feed).archive, own.copy.archive_key or "") for own in accepted}
    if remote := [(archive, path, key) for path, (archive, key) in archives.items() if archive.remote]:
        with ThreadPoolExecutor(_UPLOADED_AT_ONCE) as pool:
            list(pool.map(lambda job: job[0].store(job[1], job[2]), remote))


def _archive(session: Session, file_load: FileLoad) -> str | None:
    """Take an accepted or duplicate file out of its folder. Returns where its content is now, if that is known."""
    archive, source, same = session.ledgers.of(file_load.feed).archive, file_load.path, file_load.decision.duplicate_of
    if same and (same.rewritten or (archive.remote and same.archived)):
        # Another copy would bring back the rows that were erased, or be the same bytes under the same key.
        source.unlink()
        return same.path and archive.shown(same.path)
    key = file_load.copy.archive_key or _new_key(session, file_load.feed, file_load.incoming.name, file_load.original)
    if archive.remote and file_load.result.status != "loaded":
        archive.store(source, key)
    archive.take(source, key)
    return archive.shown(key)


def file_away(session: Session, file_loads: Sequence[FileLoad]) -> None:
    """Move a file that has its verdict. `file_loads` are its own, one for each feed that shares it."""
    root = session.project.root
    first, source, feed = file_loads[0], file_loads[0].path, file_loads[0].feed
    if first.original.changed:
        # Another delivery has taken its name. That one gets its own verdict next time.
        if first.receipt and not session.ledgers.of(feed).archive.remote:
            _warn_of_loss(session, feed, first.receipt)
        return
    in_fail = source if first.incoming.retried else root / feed.fail / kept_path(first.incoming.name)
    if any(file_load.result.status == "failed" for file_load in file_loads):
        _fail(file_loads, in_fail, root)
        now_at: str | None = shown(in_fail, root)
    else:
        now_at = _archive(session, first)
        if first.incoming.retried or first.decision.joins:
            _clear_report(in_fail)
    if not source.exists() or first.matches_checksum:
        remove_checksums(source, feed)
    if first.incoming.retried:
        remove_empty_folders(source.parent, root / feed.fail)
    else:
        _remove_markers(source, feed, filter(Path.exists, first.incoming.marked_with))
        # The folders of a local inbox are the sender's, and stay.
        if kind_of(feed) == "remote":
            remove_empty_folders(source.parent, folder_of(session.project, feed))
    for file_load in file_loads:
        file_load.result.path = now_at


def _remove_markers(path: Path, feed: Feed, waiting: Iterable[Path]) -> None:
    """Delete the markers of a file that has left `path`, but for those that also stand for one that is `waiting`."""
    suffix = feed.operations.done_marker
    needed = {name for other in waiting for name in companion_names(other.name, suffix)}
    for name in set(companion_names(path.name, suffix)) - needed:
        path.with_name(name).unlink(missing_ok=True)


def _remove_left_companions(path: Path, feed: Feed) -> None:
    """After a crash. A marker that stayed would vouch for the next file of that name while it was half written."""
    if path.parent.is_dir() and not path.exists():
        remove_checksums(path, feed)
        marker = feed.operations.done_marker
        if marker and any(path.with_name(name).exists() for name in companion_names(path.name, marker)):
            suffixes = (marker, feed.operations.checksum or marker)
            _remove_markers(path, feed, (own for own in path.parent.iterdir() if not own.name.endswith(suffixes)))


def _fail(file_loads: Sequence[FileLoad], path: Path, root: Path) -> None:
    """Put a file at `path` with its report. A checksum that it has not matched goes too, so that `retry` checks it."""
    first, suffix = file_loads[0], file_loads[0].feed.operations.checksum
    failed = [file_load.result for file_load in file_loads if file_load.result.status == "failed"]
    for result in (result for result in failed if result.error_count):
        result.code = result.code or _code_of(file_loads)
        result.next_step = _next_step(file_loads, result, path, root)
    if path != first.path:
        folders.make_room(path, suffix)
        if not first.matches_checksum and (companion := checksum_beside(first.path, first.feed)):
            folders.copy_file(companion, path.with_name(f"{path.name}{suffix}"))
        else:
            remove_checksums(path, first.feed)
    # The report first, so that no failed file ever lies there without one.
    _write_report(failed, path)
    folders.set_aside(first.path, path)


def _next_step(file_loads: Sequence[FileLoad], result: FileResult, path: Path, root: Path) -> str:
    first, folder = file_loads[0], shown(path.parent, root)
    retry = _retry(shown(path, root) if is_displaced(path) else first.incoming.name)
    if first.matches_checksum is False:
        return f"It is in {folder}. To load it as it is, delete its checksum file there, then: {retry}"
    if all(file_load.decision.obsolete for file_load in file_loads):
        return f"It is in {folder}."
    if any(file_load.needs_force for file_load in file_loads):
        step = f"It is in {folder}. To load it: {retry} --force"
    elif any(file_load.stopped_by_hook for file_load in file_loads):
        step = f"It is in {folder}. Correct it or the hook, then: {retry}"
    elif any(group.proposals is not None for group in result.error_groups):
        step = f"It is in {folder}. Change the controlfile, or else the file, then: {retry}"
    elif all(error.advice for error in result.errors):
        others = ", its controlfile or" if any(own.feed.layout.controlfile for own in file_loads) else " or"
        step = f"It is in {folder}. Correct it{others} rules.csv, then: {retry}"
    else:
        step = f"Correct it in {folder}, then: {retry}"
    if first.content is not first.original and any(error.line for error in result.errors):
        return f"The lines are numbered as the pre script leaves them. {step}"
    return step


def _code_of(file_loads: Sequence[FileLoad]) -> Literal["invalid", "refused", "order", "hook"]:
    if any(file_load.needs_force for file_load in file_loads):
        return "order"
    if any(file_load.stopped_by_hook for file_load in file_loads):
        return "hook"
    return "invalid" if any(file_load.invalid for file_load in file_loads) else "refused"


def archive_stranded(session: Session, feed: Feed, loads: Iterable[Receipt], *, only_upload: bool = False) -> None:
    """Finish the move of each file that was committed and then left where it was, as by a crash."""
    archive = session.ledgers.of(feed).archive
    for load in loads:
        for content in _stranded(session, feed, load):
            key = _new_key(session, feed, load.file, content)
            if archive.remote:
                archive.store(content.path, key)
            if not only_upload:
                archive.take(content.path, key)
                _clear_report(content.path)
                _remove_left_companions(content.path, feed)


def note_moved(session: Session, feed: Feed, receipts: Receipts) -> None:
    """Mark the loads whose files were archived just before a crash. A file like one of them is then a new delivery."""
    archive, moved = session.ledgers.of(feed).archive, defaultdict[str, bool](lambda: True)
    for load in receipts.unarchived():
        has_left, has_arrived = not any(_stranded(session, feed, load)), bool(load.path and archive.fetch(load.path))
        moved[load.file] &= has_left and has_arrived
        if has_left and has_arrived:
            _remove_left_companions(folder_of(session.project, feed) / load.file, feed)
        if load.path and has_left and not has_arrived:
            _warn_of_loss(session, feed, load)
    mark_archived(session.engine, {receipts.table: [file for file, surely in moved.items() if surely]})


def _warn_of_loss(session: Session, feed: Feed, load: Receipt) -> None:
    """In a folder, the file that took its name in the inbox takes its place in the archive too."""
    archive, key = session.ledgers.of(feed).archive, load.path or load.file
    place = archive.shown(key if archive.remote else folders.dated(Path(key).parent, Path(key).name).as_posix())
    cause = f"{load.file} was loaded as file {load.file_id}, but was overwritten or removed before it was archived."
    advice = f"Its rows are stored, but a reload or a recovery needs the file. Put a copy of it at {place}."
    session.report.warn("unarchived", f"{cause} {advice}", node=feed.name, subject=load.file)


def _stranded(session: Session, feed: Feed, load: Receipt) -> Iterator[Content]:
    """The load's file, if that is still in the inbox or the fail folder."""
    project = session.project
    for path in (folder_of(project, feed) / load.file, project.root / feed.fail / kept_path(load.file)):
        if path.is_file() and (content := Content(path, feed.layout)).digest == load.digest:
            yield content


def list_table(feed: Feed, root: Path) -> None:
    """Record that the default rule has made the feed's table. Call it before the commit."""
    from eltkit.project.default_rule import list_path, listed_tables

    if feed.name not in (names := listed_tables(feed, root)):
        with folders.writing(list_path(feed, root)) as out:
            out.write("".join(f"{name}\n" for name in [*names, feed.name]).encode())


def _clear_report(failed: Path) -> None:
    if not failed.exists():
        folders.report_of(failed).unlink(missing_ok=True)


def _retry(name: str) -> str:
    return f"eltkit retry {shlex.quote(f'./{name}' if name.startswith('-') else name)}"


def _write_report(results: Sequence[FileResult], beside: Path) -> None:
    with folders.writing(folders.report_of(beside)) as out:
        out.write("".join(f"{describe_errors(result)}\n" for result in results).encode())
