"""A project's inboxes. Whatever comes from elsewhere is first put in a folder under data/spool."""

import hashlib
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Literal

from eltkit.errors import ProjectError
from eltkit.inboxes.folders import writing
from eltkit.project import addresses
from eltkit.project.feeds import Feed
from eltkit.project.globs import Glob
from eltkit.project.names import normal
from eltkit.project.project import Project
from eltkit.project.routing import ignored
from eltkit.project.text import shown, storable

SPOOL = "data/spool"
# Where `after_load` moves a server's files.
SERVER_ARCHIVE, SERVER_FAIL = "archive", "fail"
Kind = Literal["folder", "remote", "queue", "database"]


@dataclass(frozen=True)
class Inbox:
    """One inbox, and the feeds that share it. Its files are loaded from `folder`, in the project `project`."""

    kind: Kind
    folder: Path
    feeds: list[Feed]
    project: Project = field(repr=False, compare=False)

    @property
    def shown(self) -> str:
        return addresses.displayed(self.feeds[0].inbox)

    @cached_property
    def folders_in_use(self) -> set[Path]:
        return folders_in_use(self.project)

    @cached_property
    def reach(self) -> list[Glob]:
        return reach_of(self.feeds)

    def enters(self, path: str) -> bool:
        """Whether a feed takes files from this subfolder, or from further down. The path ends in a slash."""
        if ignored(path) or not any(glob.reaches_into(storable(path)) for glob in self.reach):
            return False
        return path not in self._inner_places

    @cached_property
    def _inner_places(self) -> set[str]:
        """The subfolders that are another inbox, an archive or the like."""
        if self.kind == "folder":
            inside = (own for own in self.folders_in_use if own.is_relative_to(self.folder))
            return {f"{own.relative_to(self.folder).as_posix()}/" for own in inside}
        top = f"{self.feeds[0].inbox.rstrip('/')}/"
        urls = {f"{url.rstrip('/')}/" for url in _places(self.project)}
        return {f"{SERVER_ARCHIVE}/", f"{SERVER_FAIL}/", *(url[len(top) :] for url in urls if url.startswith(top))}

    def address(self, project: Project) -> addresses.Address:
        return addresses.resolve(self.feeds[0].inbox, project.profile, self.feeds[0].place)


def reach_of(feeds: Iterable[Feed]) -> list[Glob]:
    """The globs of those feeds that take files from subfolders."""
    return [Glob(files) for files in sorted({feed.files or "" for feed in feeds if feed.reads_subfolders})]


def _places(project: Project) -> set[str]:
    feeds, outputs = project.feeds.values(), project.profile.outputs.values()
    names = {name for feed in feeds for name in (feed.inbox, feed.archive, feed.fail, feed.operations.reply)}
    return {str(name) for name in (*names, *(output.get("path", lenient=True) for output in outputs)) if name}


def folders_in_use(project: Project) -> set[Path]:
    """The project's folders that may lie inside an inbox, and whose files are nobody's delivery."""
    names = (name.removeprefix("file://") for name in (".", SPOOL, *_places(project)))
    return {(project.root / Path(name).expanduser()).resolve() for name in names}


def kind_of(feed: Feed) -> Kind:
    kind = addresses.kind_of(feed.inbox)
    if addresses.is_database(kind):
        return "database"
    return "queue" if kind == addresses.QUEUE else "remote" if kind else "folder"


def as_pulled(feed: Feed) -> Feed:
    """The feed with its default `resend`: messages and increments add rows, and a whole extract replaces the last."""
    if feed.resend or kind_of(feed) not in ("queue", "database"):
        return feed
    return replace(feed, resend="add" if kind_of(feed) == "queue" or feed.operations.cursor else "replace")


def folder_of(project: Project, feed: Feed) -> Path:
    match kind_of(feed):
        case "folder":
            return (project.root / Path(feed.inbox.removeprefix("file://")).expanduser()).resolve()
        case "database":
            # Reading a database takes nothing from it, so each engine has extracts of its own.
            engine = os.path.relpath(project.profile.engine_path(project.root) or project.root, project.root)
            return project.root / SPOOL / _label(feed.name, f"{feed.name} {engine}")
        case _:
            identity = addresses.without_password(feed.inbox).rstrip("/")
            return project.root / SPOOL / _label(addresses.displayed(identity), identity)


def inboxes_of(project: Project) -> list[Inbox]:
    inboxes: dict[Path, Inbox] = {}
    folders: dict[str, Path] = {}
    for feed in project.feeds.values():
        if feed.inbox not in folders or kind_of(feed) == "database":
            folders[feed.inbox] = folder_of(project, feed)
        folder = folders[feed.inbox]
        inboxes.setdefault(folder, Inbox(kind_of(feed), folder, [], project)).feeds.append(feed)
    return list(inboxes.values())


def _label(words: str, identity: str) -> str:
    return f"{normal(words)[:40].strip('_')}-{hashlib.sha256(identity.encode()).hexdigest()[:8]}"


def file_names(folder: Path) -> list[str]:
    try:
        with os.scandir(folder) as entries:
            return [entry.name for entry in entries if entry.is_file()]
    except FileNotFoundError:
        return []


def buried_files(inbox: Inbox) -> Iterator[Path]:
    """One file from each subfolder that no feed reads. An inbox that holds the project has other subfolders."""
    if inbox.kind != "folder" or inbox.project.root.is_relative_to(inbox.folder):
        return

    def is_unused(folder: Path) -> bool:
        return not folder.name.startswith(".") and folder not in inbox.folders_in_use

    def files_in(top: Path) -> Iterator[Path]:
        for folder, inner, names in os.walk(top):
            inner[:] = sorted(name for name in inner if is_unused(Path(folder, name)))
            yield from (Path(folder, name) for name in sorted(names) if not ignored(name))

    subfolders = (inbox.folder / name for name in sorted(next(os.walk(inbox.folder), ("", [], []))[1]))
    for subfolder in (own for own in subfolders if not inbox.enters(f"{own.name}/") and is_unused(own)):
        yield from islice(files_in(subfolder), 1)


def _markers(folder: Path) -> tuple[Path, Path]:
    """Where the name of a folder's engine may be. It goes beside it if it can: senders list and clear an inbox."""
    return folder.with_name(f".{folder.name}.engine"), folder / ".engine"


def served_engine(folder: Path) -> Path | None:
    marker = next(filter(Path.exists, _markers(folder)), None)
    return marker and (folder / marker.read_text(encoding="utf-8").strip()).resolve()


def claim(inbox: Inbox, root: Path, engine: Path, *, keep: bool) -> None:
    """Raise ProjectError if the inbox serves another engine file. With `keep`, it serves this one from now on."""
    folder = inbox.folder
    beside, inside = _markers(folder)
    if owner := served_engine(folder):
        if owner != engine:
            marker = beside if beside.exists() else inside
            raise ProjectError(
                f"the inbox {inbox.shown} serves the engine {shown(owner, root)}, not {shown(engine, root)}. Give this "
                f"engine its own inbox, or use --dry-run. If the engine file has moved, delete {shown(marker, root)}."
            )
    elif keep:
        with writing(beside if inbox.kind != "folder" or os.access(folder.parent, os.W_OK) else inside) as out:
            # Relative, so that the project can be moved or copied whole.
            out.write(f"{os.path.relpath(engine, folder)}\n".encode())
