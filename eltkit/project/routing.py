"""Which feed takes a file, and under what name."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

from eltkit import plugins
from eltkit.errors import EltkitError
from eltkit.project import perl
from eltkit.project.feeds import Feed
from eltkit.project.rules import parse_rule

_PACKED = re.compile(r"\.(gz|gzip)$", re.IGNORECASE)
_REJECTS = re.compile(r"\.rejects([0-9]*)(?=(\.[^.]*)?$)")


@dataclass(frozen=True)
class Route:
    """`name` is the canonical name. `original` is set for rows that were set aside, to that of their file."""

    feed: Feed
    name: str
    original: str | None = None


def ignored(name: str) -> bool:
    return name.startswith((".", "~$")) or name.lower().endswith((".part", ".tmp", ".filepart"))


def unpacked(name: str) -> str:
    return _PACKED.sub("", name)


def extension(name: str) -> str:
    stem, _, suffix = unpacked(name).rpartition(".")
    return suffix.lower() if stem else ""


def natural_order(name: str) -> tuple[list[str | int], str]:
    parts = re.split("([0-9]+)", unpacked(name).lower())
    return [int(part) if at % 2 else part for at, part in enumerate(parts)], name


def rejects_name(name: str) -> str:
    """The name for the rows set aside from the file `name`, which may itself hold such rows."""
    name = unpacked(name)
    if found := _REJECTS.search(name):
        return _REJECTS.sub(f".rejects{int(found[1] or 1) + 1}", name)
    stem, dot, suffix = name.rpartition(".")
    return f"{stem}.rejects.{suffix}" if dot else f"{name}.rejects"


class Router:
    """Chooses among the feeds that share a folder. A `files` pattern beats a feed's name."""

    def __init__(self, feeds: Sequence[Feed]) -> None:
        self._patterns = [(feed, _matcher(feed.files)) for feed in feeds if feed.files]
        self._named = {feed.name.lower(): feed for feed in feeds if not feed.files}

    def route(self, name: str) -> Route | None:
        """Raises EltkitError if two feeds claim the file."""
        if found := _REJECTS.search(name):
            plain = _REJECTS.sub("", name)
            route = self.route(plain) or self.route(f"{plain}.gz")
            return route and Route(route.feed, route.name + found[0], route.name)
        routes = [Route(feed, canonical) for feed, match in self._patterns if (canonical := match(name))]
        active = [route for route in routes if route.feed.active]
        if len(active) > 1:
            feeds = " and ".join(f"{route.feed.name} ({route.feed.place})" for route in active)
            raise EltkitError(f"{name} matches the files of {feeds}. Narrow one of the patterns.")
        return next(iter(active or routes), None) or self._by_name(name)

    def _by_name(self, name: str) -> Route | None:
        lower = name.lower()
        for end in range(len(lower), 0, -1):
            feed = self._named.get(lower[:end])
            if feed and not lower[end : end + 1].isalpha():
                known = feed.layout.format or extension(name) in plugins.available("readers")
                return Route(feed, unpacked(name)) if known else None
        return None


def _matcher(files: str) -> Callable[[str], str | None]:
    def by_glob(name: str) -> str | None:
        matches = any(fnmatchcase(spelling.lower(), files.lower()) for spelling in (name, unpacked(name)))
        return unpacked(name) if matches else None

    if not files.startswith("qr/"):
        return by_glob
    pattern = perl.translate(*parse_rule(files).args).compiled()

    def by_pattern(name: str) -> str | None:
        found = pattern.match(name) or pattern.match(unpacked(name))
        return unpacked((pattern.groups and found[1]) or name) if found else None

    return by_pattern
