"""Writing a feed's archived and failed files again without the records that are to be erased.

A new copy is made beside each file before the commit, and takes its place afterwards, so a crash loses nothing.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path

from eltkit.engine.receipts import Receipt, Receipts, receipts_of
from eltkit.erase.records import UnreadableError, matching_records, positions_in, without_lines
from eltkit.erase.rows import Subjects
from eltkit.erase.sharing import without_records
from eltkit.erase.traces import DRAFT
from eltkit.errors import DataError, ReplayError
from eltkit.inboxes import folders
from eltkit.inboxes.companions import checksum_beside
from eltkit.inboxes.kept import kept_files, name_at
from eltkit.load.archived import expected_digest
from eltkit.load.file_load import FileLoad
from eltkit.load.readings import Reading
from eltkit.load.replay import Replay
from eltkit.project.destinations import has_pre_script
from eltkit.project.feeds import Feed
from eltkit.project.routing import Router, ignored, rejects_name, unpacked
from eltkit.project.text import shown, storable
from eltkit.readers.content import Content
from eltkit.readers.encrypting import encrypt, encrypted_name
from eltkit.readers.scratch import scratch_folder


@dataclass(frozen=True)
class _Rewritten:
    """A file's new content. `moved` gives the new position of each record that stays, if those are known."""

    path: Path
    erased: Collection[int] = ()
    moved: dict[int, int] | None = None
    shaped: bool = False


class Rewrites:
    """The new copies of one table's files. `archived` and `failed` pair each with the file that it stands for."""

    def __init__(self, replay: Replay) -> None:
        self.replay, self.session, self.project = replay, replay.session, replay.session.project
        self.archived: list[tuple[str, str, str]] = []
        self.failed: list[tuple[str, str]] = []
        self.count = 0
        # The names of the files that still have an erased value, outside the records' fields.
        self.mentioning: list[str] = []
        # The loads that have yet to be given a new hash, by table and by their present one.
        self._loads: dict[str, dict[str, list[Receipt]]] = {}

    def discard(self) -> None:
        """Delete the copies, if they are not to be committed."""
        for feed, key, _ in self.archived:
            self.session.ledgers.of(self.project.feeds[feed]).archive.delete(key)
        for draft, _ in self.failed:
            (self.project.root / draft).unlink(missing_ok=True)
        self.archived, self.failed, self.count, self.mentioning = [], [], 0, []

    def prepare(self, subjects: Subjects) -> None:
        """Make the copies, and give the receipts their hashes. Raises ReplayError if a live file can't be rewritten."""
        loads, found, self._loads = _by_digest(self.replay.receipts), dict[tuple[int, int], int](), {}
        expected = Counter(subjects.counts) - without_records(self.replay, subjects)
        for feed in self.replay.reader.files.feeds:
            if self.session.dry_run and has_pre_script(self.project, feed):
                self.session.report.notes.append(f"The files of {feed.name} were not read: a dry run runs no script.")
                return
            for key, path in self._archived_files(feed):
                own = loads.get(_digest(path, feed), [])
                for load, erased in self._in_archive(feed, key, path, own, subjects):
                    found[load.file_id, load.serial] = erased
            for name, path in self._failed_files(feed):
                self._in_fail_folder(feed, name, path, subjects)
        self._require_all_found(expected, found)

    def _require_all_found(self, expected: Counter[int], found: Mapping[tuple[int, int], int]) -> None:
        """A record that stayed in its file would come back at the next replay."""
        counts, seen = Counter[int](), {serial for _, serial in found}
        for (file_id, _), erased in found.items():
            counts[file_id] += erased
        live = self.replay.receipts.live()
        absent = {load.file_id for load in live if load.serial not in seen}
        for load in (load for load in live if load.file_id not in absent):
            stored = expected[load.file_id]
            if counts[load.file_id] < (min(stored, 1) if self.replay.strategy.unique_key else stored):
                raise ReplayError(
                    f"{load.file} brought rows that meet the condition, and its records don't, so they would stay.",
                    advice="Give a condition on columns that are stored as the file has them.",
                )

    def _archived_files(self, feed: Feed) -> Iterator[tuple[str, Path]]:
        """Those that were loaded, whatever their names, and any other that the feed would take, such as a duplicate."""
        archive, receipts = self.session.ledgers.of(feed).archive, self.replay.receipts.all()
        router = Router([other for other in self.project.feeds.values() if other.archive == feed.archive])
        own = [load for load in receipts if self.replay.reader.files.feed_of(load) is feed]
        names = {unpacked(name) for load in own for name in (load.file, archive.name_at(load.path or ""))}
        for key in archive.keys():  # noqa: SIM118
            name = archive.name_at(key)
            if (unpacked(storable(name)) in names or _is_of(feed, router, name)) and (path := archive.fetch(key)):
                yield key, path

    def _failed_files(self, feed: Feed) -> list[tuple[str, Path]]:
        """Each with its name."""
        folder, feeds = (
            self.project.root / feed.fail,
            [own for own in self.project.feeds.values() if own.fail == feed.fail],
        )
        router, paths = Router(feeds), kept_files(folder, feeds, self.project, displaced=True)
        return [(name_at(path), folder / path) for path in paths if _is_of(feed, router, name_at(path))]

    def _in_archive(
        self, feed: Feed, key: str, path: Path, loads: Sequence[Receipt], subjects: Subjects
    ) -> list[tuple[Receipt, int]]:
        """Returns each of the file's loads with the count of its records that go."""
        archive, live = self.session.ledgers.of(feed).archive, [load for load in loads if load.state == "live"]
        with scratch_folder(secret=bool(feed.layout.decrypt)) as folder:
            came_as, last = archive.name_at(key), next(reversed(live or loads), None)
            new = self._rewrite(feed, came_as, path, last, subjects, Path(folder))
            self.count += bool(new)
            if new and not self.session.dry_run:
                name = new.path.name + (".gz" if key.endswith(".gz") else "")
                digest = _digest(new.path, feed)
                archive.store(new.path, draft := archive.key_for(came_as.removesuffix(path.name) + name, digest))
                self.archived.append((feed.name, draft, key))
                stays = name == path.name and not archive.remote
                self._amend(
                    feed, _digest(path, feed), {"rewritten": digest, "path": storable(key if stays else draft)}, new
                )
        return [(load, len(new.erased) if new else 0) for load in live]

    def _amend(self, feed: Feed, digest: str, values: dict[str, object], new: _Rewritten) -> None:
        for sharer in [self.project.feeds[name] for name in feed.sharers] or [feed]:
            receipts, changes = receipts_of(self.project, self.session.engine, sharer), []
            if (table := receipts.table.id) not in self._loads:
                self._loads[table] = _by_digest(receipts)
            for load in self._loads[table].pop(digest, []):
                own = values | {"shaped": load.shaped or new.shaped}
                if load.set_aside and new.moved is not None:
                    own["set_aside"] = [new.moved[line] for line in load.set_aside if line in new.moved]
                changes.append((load, own))
            receipts.amend("erase", changes)

    def _in_fail_folder(self, feed: Feed, name: str, path: Path, subjects: Subjects) -> None:
        with scratch_folder(secret=bool(feed.layout.decrypt)) as folder:
            new = self._rewrite(feed, name, path, None, subjects, Path(folder))
            self.count += bool(new)
            if new and not self.session.dry_run:
                folders.copy_file(new.path, draft := path.with_name(f"{DRAFT}{new.path.name}"))
                self.failed.append((shown(draft, self.project.root), shown(path, self.project.root)))
                if companion := checksum_beside(path, feed):
                    self.session.report.notes.append(
                        f"{shown(path, self.project.root)} had not matched its checksum, and can't now that it has "
                        f"been written again. To load it unproved, delete {companion.name} before you retry."
                    )

    def _rewrite(
        self, feed: Feed, name: str, path: Path, load: Receipt | None, subjects: Subjects, folder: Path
    ) -> _Rewritten | None:
        """None if the file has nothing to lose. What is left of an encrypted file is encrypted."""
        readings = self.replay.reader.readings
        # Nothing says which of its feed's formats a file has if it never loaded.
        choices = [readings.of(load, feed)] if load else [readings.today(feed), *reversed(readings.earlier)]
        choices, feed = [own for own in choices if own.feed.name == feed.name], choices[0].feed
        new = self._rewrite_plain(choices, name, path, load, subjects, folder)
        if subjects.texts.are_in_file(Content(new.path if new else path, feed.layout)):
            self.mentioning.append(name)
        if not new or not (decryption := Content(path, feed.layout).decryption):
            return new
        sealed = folder / "encrypted" / encrypted_name(new.path.name, decryption)
        with new.path.open("rb") as plain, folders.writing(sealed) as out:
            encrypt(new.path.name, plain, out, decryption)
        return replace(new, path=sealed)

    def _rewrite_plain(
        self, choices: Sequence[Reading], name: str, path: Path, load: Receipt | None, subjects: Subjects, folder: Path
    ) -> _Rewritten | None:
        """The file is read by the first of the `choices` that finds a record to erase, or can read every record."""
        feed, live, is_readable = choices[0].feed, load is not None and load.state == "live", False
        load = load or Receipt(feed.name, name, storable(name), "", 0, 0, 0, 0, loaded_at=str(datetime.min))
        for reading in choices:
            file_load = self.replay.reader.file_load(load, path, reading)
            try:
                # A file that may yet be retried must stay as it came, for its scripts to start from.
                if reading.runs_hooks and has_pre_script(self.project, feed) and not (live or file_load.shaped):
                    raise UnreadableError
                if erased := matching_records(self.replay, file_load, load, reading, subjects, live=live):
                    return _excerpt(file_load, erased, folder)
                if not file_load.findings.bad_rows:
                    return None
                is_readable |= reading is choices[0]
            except (UnreadableError, DataError) as error:
                if live:
                    cause = f"{file_load.result.file} can't be written again without them: {error}"
                    raise ReplayError(cause, advice="Nothing was erased.") from None
            finally:
                file_load.copy.discard()
        return None if is_readable else self._by_lines(feed, path, subjects, folder)

    def _by_lines(self, feed: Feed, path: Path, subjects: Subjects, folder: Path) -> _Rewritten | None:
        try:
            text = without_lines(Content(path, feed.layout), subjects.texts)
        except (UnreadableError, DataError):
            cause = f"{shown(path, self.project.root)} can't be read, and may hold the erased rows."
            self.session.report.fail("erase", cause, file=shown(path, self.project.root), advice="Delete it.")
            return None
        if text is None:
            return None
        (new := folder / unpacked(path.name)).write_bytes(text)
        return _Rewritten(new)


def _by_digest(receipts: Receipts) -> dict[str, list[Receipt]]:
    loads = defaultdict[str, list[Receipt]](list)
    for load in receipts.all():
        loads[expected_digest(load)].append(load)
    return loads


def _is_of(feed: Feed, router: Router, name: str) -> bool:
    return not (ignored(name) or folders.is_report(name)) and router.gives(storable(name), feed)


def _digest(path: Path, feed: Feed) -> str:
    with suppress(DataError):
        return Content(path, feed.layout).digest
    return ""


def _excerpt(file_load: FileLoad, erased: Collection[int], folder: Path) -> _Rewritten:
    content, layout, name = file_load.content, file_load.read_layout, unpacked(file_load.path.name)
    kept = [position for position in positions_in(content, layout) if position not in erased]
    # Some kinds of workbook can't be written, and become xlsx.
    suffix = Path(rejects_name(name)).suffix if Path(name).suffix else ""
    path = folder / (name if name.endswith(suffix) else name + suffix)
    with path.open("wb") as out:
        file_load.reader.excerpt(content, layout, set(kept), out)
    if len(now := positions_in(Content(path, layout), layout) if kept else []) != len(kept):
        raise UnreadableError(f"a copy would have {len(now):,} of the {len(kept):,} records that stay.")
    return _Rewritten(path, erased, dict(zip(kept, now, strict=True)), content is not file_load.original)
