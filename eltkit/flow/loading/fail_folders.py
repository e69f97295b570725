"""What runs have put in the fail folders."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from eltkit.errors import EltkitError
from eltkit.history import views
from eltkit.history.store import Store
from eltkit.inboxes.folders import is_report, report_of
from eltkit.project.feeds import Feed
from eltkit.project.project import Project
from eltkit.project.routing import Route, Router, ignored, natural_order, packed_names
from eltkit.project.text import storable
from eltkit.readers.content import Content


@dataclass(frozen=True)
class FailedFile:
    path: Path
    route: Route

    @cached_property
    def name(self) -> str:
        return storable(self.path.name)

    @property
    def feed(self) -> Feed:
        return self.route.feed

    @property
    def content(self) -> Content:
        return Content(self.path, self.feed.layout)

    @property
    def version(self) -> str:
        """It differs once the file has been written to or replaced."""
        status = self.path.stat()
        return f"{status.st_ino:x}-{status.st_size:x}-{status.st_mtime_ns:x}-{status.st_ctime_ns:x}"


class FailFolders:
    """The files that have a report beside them. Links are never followed."""

    def __init__(self, project: Project) -> None:
        sharing: dict[Path, list[Feed]] = {}
        for feed in project.feeds.values():
            sharing.setdefault(Path(os.path.normpath(project.root / feed.fail)), []).append(feed)
        self._routers = {folder: Router(feeds) for folder, feeds in sharing.items()}
        # Routing costs far more than listing, so it is done again only when a folder's names change.
        self._known: dict[Path, tuple[set[str], list[FailedFile]]] = {}

    def files(self) -> list[FailedFile]:
        files = []
        for folder in self._routers:
            names, known = _regular_files(folder), self._known.get(folder)
            if not known or known[0] != names:
                known = self._known[folder] = names, list(self._routed(folder, names, known[1] if known else []))
            files += known[1]
        return files

    def find(self, feed: str, name: str) -> FailedFile | None:
        named = (file for file in self.files() if file.name == name)
        return next((file for file in named if feed in (file.feed.name, *file.feed.sharers)), None)

    def _routed(self, folder: Path, names: set[str], before: list[FailedFile]) -> Iterator[FailedFile]:
        kept = {file.path.name: file for file in before}
        for name in sorted((name for name in names if not is_report(name) and not ignored(name)), key=natural_order):
            if name in kept:
                yield kept[name]
            elif report_of(path := folder / name).name in names:
                with suppress(EltkitError):
                    if route := self._routers[folder].route(storable(name)):
                        yield FailedFile(path, route)


def _regular_files(folder: Path) -> set[str]:
    try:
        with os.scandir(folder) as entries:
            return {entry.name for entry in entries if entry.is_file(follow_symlinks=False)}
    except (FileNotFoundError, NotADirectoryError):
        return set()


def still_open(store: Store, files: Sequence[FailedFile]) -> list[FailedFile]:
    """Leave out those where a later file of the name has loaded, as when the supplier sends it again."""
    loaded = views.ever_loaded(store, {name for file in files for name in (file.name, file.route.name)})

    def is_overtaken(file: FailedFile) -> bool:
        if file.route.original or loaded.isdisjoint((file.name, file.route.name)):
            return False
        names = [file.name, *packed_names(file.route.name)]
        return views.last_file_status(store, file.feed.name, names) in ("loaded", "duplicate")

    return [file for file in files if not is_overtaken(file)]
