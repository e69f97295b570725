"""A project's inboxes. Whatever comes from elsewhere is first put in a folder under data/spool."""

import hashlib
import os
from dataclasses import dataclass, field, replace
from functools import cached_property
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
        """The project's folders that may lie inside an inbox, and whose files are nobody's delivery."""
        root, feeds, outputs = self.project.root, self.project.feeds.values(), self.project.profile.outputs.values()
        names = {name for feed in feeds for name in (feed.inbox, feed.archive, feed.fail, feed.operations.reply)}
        names |= {SPOOL, *(output.get("path", lenient=True) for output in outputs)}
        return {(root / Path(str(name)).expanduser()).resolve() for name in names if name}

    def address(self, project: Project) -> addresses.Address:
        return addresses.resolve(self.feeds[0].inbox, project.profile, self.feeds[0].place)


def kind_of(feed: Feed) -> Kind:
    kind = addresses.kind_of(feed.inbox)
    if kind in addresses.DATABASES:
        return "database"
    return "queue" if kind == addresses.QUEUE else "remote" if kind else "folder"


def as_pulled(feed: Feed) -> Feed:
    """Two messages or increments that are alike are still two. A whole extract takes the place of the last."""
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


def inlets_of(project: Project) -> list[Inlet]:
    inlets: dict[Path, Inlet] = {}
    folders: dict[str, Path] = {}
    for feed in project.feeds.values():
        if feed.inbox not in folders or kind_of(feed) == "database":
            folders[feed.inbox] = folder_of(project, feed)
        folder = folders[feed.inbox]
        inlets.setdefault(folder, Inlet(kind_of(feed), folder, [], project)).feeds.append(feed)
    return list(inlets.values())


def _label(words: str, identity: str) -> str:
    return f"{normal(words)[:40].strip('_')}-{hashlib.sha256(identity.encode()).hexdigest()[:8]}"
