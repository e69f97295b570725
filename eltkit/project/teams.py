"""Feeds that load together, because they share files or a delivery."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from eltkit.errors import ProjectError
from eltkit.project.feeds import Feed
from eltkit.project.names import squashed
from eltkit.project.paths import parse_records_path


def teamed(feeds: Sequence[Feed]) -> list[Feed]:
    """The same feeds, with `sharers` and `team` set."""
    by_files, by_delivery = defaultdict[object, list[Feed]](list), defaultdict[object, list[Feed]](list)
    for feed in feeds:
        if feed.active and feed.files and not feed.is_default_rule:
            by_files[feed.inbox, feed.files].append(feed)
    changed: dict[str, Feed] = {}
    for group in by_files.values():
        if len(group) > 1 and any(feed.when or feed.layout.part != group[0].layout.part for feed in group):
            changed |= {feed.name: _sharing(feed, group) for feed in group}
    for feed in feeds:
        if feed.active and feed.delivery and feed.delivery != "Y":
            by_delivery[feed.delivery].append(changed.get(feed.name, feed))
    for group in by_delivery.values():
        _require_same(group, ("parts",), "of one delivery")
        changed |= {feed.name: replace(feed, team=tuple(mate.name for mate in group)) for feed in group}
    return [changed.get(feed.name, feed) for feed in feeds]


def _sharing(feed: Feed, group: list[Feed]) -> Feed:
    _require_same(group, ("archive", "fail", "compress", "on_error", "delivery", "parts"), "that share files")
    rivals = [other for other in group if other is not feed and other.layout.part == feed.layout.part]
    if not feed.when and (rival := next((other for other in rivals if not other.when), None)):
        raise ProjectError(f"{feed.name} and {rival.name} would take the same records. Give one a when.", rival.place)
    if feed.max_errors and len(rivals) + 1 < len(group):
        raise ProjectError("max_errors can't go with feeds that read different parts of one file.", feed.place)
    names = tuple(other.name for other in group)
    controlfiles = (other.layout.controlfile for other in rivals if other.layout.controlfile)
    theirs = {squashed(name) for controlfile in controlfiles for name in controlfile.names}
    theirs = theirs.union(*(other.layout.read_elsewhere for other in group))
    theirs |= {squashed(step) for other in group for step in parse_records_path(other.layout.records or ".")}
    divided = len(rivals) + 1 < len(group)
    layout = replace(feed.layout, read_elsewhere=frozenset(theirs), may_lack_records=feed.allow_empty or divided)
    return replace(feed, sharers=names, team=names, layout=layout)


def _require_same(group: list[Feed], settings: tuple[str, ...], which: str) -> None:
    for setting in settings:
        if other := next((feed for feed in group if getattr(feed, setting) != getattr(group[0], setting)), None):
            raise ProjectError(f"feeds {which} need the same {setting}, and {group[0].name} has another.", other.place)
