"""A project's inboxes. Whatever comes from elsewhere is first put in a folder under data/spool."""

import hashlib
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from eltkit.project import addresses
from eltkit.project.feeds import Feed
from eltkit.project.names import normal
from eltkit.project.project import Project

SPOOL = "data/spool"
Kind = Literal["folder", "remote", "queue", "database"]


@dataclass(frozen=True)
class Inlet:
    """One inbox, and the feeds that share it. Its files are loaded from `folder`."""

    kind: Kind
    folder: Path
    feeds: list[Feed]

    @property
    def shown(self) -> str:
        return addresses.displayed(self.feeds[0].inbox)

    def address(self, project: Project) -> addresses.Address:
        return addresses.resolve(self.feeds[0].inbox, project.profile, self.feeds[0].place)


def kind_of(feed: Feed) -> Kind:
    kind = addresses.kind_of(feed.inbox)
    if kind in addresses.DATABASES:
        return "database"
    return "queue" if kind == addresses.QUEUE else "remote" if kind else "folder"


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


def inlets_of(project: Project) -> list[Inlet]:
    inlets: dict[Path, Inlet] = {}
    folders: dict[str, Path] = {}
    for feed in project.feeds.values():
        if feed.inbox not in folders or kind_of(feed) == "database":
            folders[feed.inbox] = folder_of(project, feed)
        folder = folders[feed.inbox]
        inlets.setdefault(folder, Inlet(kind_of(feed), folder, [])).feeds.append(feed)
    return list(inlets.values())


def _label(words: str, identity: str) -> str:
    return f"{normal(words)[:40].strip('_')}-{hashlib.sha256(identity.encode()).hexdigest()[:8]}"
