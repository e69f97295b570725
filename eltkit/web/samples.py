"""Files that a feed can be tried on."""

import glob
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path

from eltkit.api.infer import infer
from eltkit.errors import EltkitError, SourceLocation
from eltkit.history.failed_files import FailFolders
from eltkit.history.search import Filter, find_steps
from eltkit.history.store import Store
from eltkit.project.feeds import DEFAULT_RULE, Feed
from eltkit.project.layout import LAYOUT_SETTINGS, Layout
from eltkit.project.names import normal
from eltkit.project.project import Project
from eltkit.project.routing import Router, ignored, unpacked
from eltkit.project.text import shown, storable
from eltkit.project.values import parse_settings
from eltkit.web.feed_editing import FeedDraft

_OF_A_KIND = 20


def samples_for(project: Project, store: Store, folders: FailFolders, name: str | None) -> dict[str, Path]:
    """A feed's waiting, failed and latest files, by their paths in the project. With no name, the files of no feed."""
    paths = list(islice(_waiting(project, name), _OF_A_KIND))
    if name:
        paths += islice((failed.path for failed in folders.files() if _row_of(failed.feed) == name), _OF_A_KIND)
        loaded = find_steps(store, Filter(feed=name, kind="file", status="loaded"), 3)
        paths += [project.root / step.result["path"] for step in loaded if step.result.get("path")]
    usable = (path for path in paths if path.is_file() and path.resolve().is_relative_to(project.root))
    return {shown(path, project.root): path for path in usable if not path.is_symlink() and path.parent != project.root}


def _row_of(feed: Feed) -> str:
    return DEFAULT_RULE if feed.by_default else feed.name


def _waiting(project: Project, name: str | None) -> Iterator[Path]:
    feeds = project.feeds.values()
    for inbox in dict.fromkeys(["data/incoming", *(feed.inbox for feed in feeds if "://" not in feed.inbox)]):
        router = Router([feed for feed in feeds if feed.inbox == inbox])
        with suppress(OSError):
            for file in sorted(file for file in os.listdir(project.root / inbox) if not ignored(file)):  # noqa: PTH208
                with suppress(EltkitError):
                    route = router.route(storable(file))
                    row = _row_of(route.feed) if route else None
                    if row == name or (row == DEFAULT_RULE and not name):
                        yield project.root / inbox / file


def inferred(draft: FeedDraft, sample: Path) -> FeedDraft:
    """The draft with a controlfile for the sample, and with a name and any settings that it still lacks."""
    given = {column: value.strip() for column, value in draft.cells.items() if value.strip()}
    layout = Layout(**parse_settings(given, LAYOUT_SETTINGS, SourceLocation("the feed")))
    found = infer(sample, layout)
    file = unpacked(storable(sample.name))
    stem = re.sub(r"[\W_\d]+$", "", file.rpartition(".")[0] or file)
    guessed = {"name": normal(stem).strip("_")}
    if stem and not draft.feed and given.get("name", guessed["name"]).lower() != stem.lower():
        guessed["files"] = f"{glob.escape(stem)}*{Path(file).suffix}"
    return replace(draft, cells={**guessed, **found.settings, **given}, controlfile=found.controlfile)
