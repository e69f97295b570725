"""The controlfiles and settings by which a table's files were read. The ledger keeps each version of them.

Only a `reload` applies today's rules to old files. Any other replay reads each file by the version of its own day, so
a supplier's change of format takes away neither `unload` nor recovery.
"""

from bisect import bisect_left
from dataclasses import replace
from functools import lru_cache
from typing import Any

from eltkit.engine.receipts import Receipt, Receipts, feeds_of, receipts_of
from eltkit.engine.state import FeedRules, RulesVersion
from eltkit.errors import ReplayError
from eltkit.load.hash_keys import key_fingerprints
from eltkit.load.shaping import shaping_hooks
from eltkit.project.controlfile import Controlfile, parse_controlfile
from eltkit.project.feeds import Feed, sparing_derived
from eltkit.project.layout import LAYOUT_SETTINGS, Layout
from eltkit.project.project import Project
from eltkit.session import Session

_DEFAULTS = {name: getattr(Layout(), name) for name in LAYOUT_SETTINGS}


def rules_of(feed: Feed) -> FeedRules:
    """How the feed reads a file today, without the settings that are not set."""
    given = ((name, getattr(feed.layout, name)) for name in _DEFAULTS)
    return FeedRules(
        controlfile=feed.layout.controlfile.text if feed.layout.controlfile else None,
        settings={name: list(own) if isinstance(own, tuple) else own for name, own in given if own != _DEFAULTS[name]},
        deleted_when=feed.strategy.deleted_when,
        hash_keys=key_fingerprints(feed),
    )


def note_version(project: Project, receipts: Receipts) -> None:
    """Record that the next loads are read by today's rules."""
    versions, today = _versions(receipts), _today(project, receipts, after=receipts.last_serial)
    if not versions or versions[-1]["feeds"] != today["feeds"]:
        _record(receipts, [today], kept=len(versions))


def _versions(receipts: Receipts) -> list[RulesVersion]:
    return receipts.engine.state(receipts.table).load.rule_versions


def _today(project: Project, receipts: Receipts, after: int) -> RulesVersion:
    return RulesVersion(after=after, feeds={own.name: rules_of(own) for own in feeds_of(project, receipts.owner)})


def _record(receipts: Receipts, new: list[RulesVersion], kept: int) -> None:
    state = receipts.engine.state(receipts.table, change=True).load
    if (versions := [*state.rule_versions[:kept], *new]) != state.rule_versions:
        state.rule_versions = versions
        receipts.record("rules", {"kept": kept, "versions": new})


class RuleVersions:
    """The versions by which one table's files are read again.

    None is used if the replay is `for_today`, or has shaping hooks, which are written for today's fields. The loads
    from before the ledger kept rules have none either.
    """

    def __init__(self, session: Session, feed: Feed, *, for_today: bool = False) -> None:
        self.project, self.receipts = session.project, receipts_of(session.project, session.engine, feed)
        self._feeds = feeds_of(self.project, feed)
        self._are_used = not (for_today or any(shaping_hooks(self.project, own) for own in self._feeds))
        # Each entry holds on to the objects whose ids are its key.
        self._made: dict[tuple[int, int], tuple[Feed | None, Feed, RulesVersion]] = {}

    @property
    def _in_use(self) -> list[RulesVersion]:
        return _versions(self.receipts) if self._are_used else []

    def as_loaded(self, feed: Feed, load: Receipt) -> Feed:
        """The feed with the rules of that load. It is the very same object if they are today's, or can't be used."""
        versions = self._in_use
        at = bisect_left(versions, load.serial, key=lambda version: version["after"])
        return (self._under(feed, versions[at - 1]) if at else None) or feed

    def _under(self, feed: Feed, version: RulesVersion) -> Feed | None:
        if (key := (id(feed), id(version))) not in self._made:
            rules = self._rules_in(version, feed)
            then = feed if rules == rules_of(feed) else _with_rules(feed, rules) if rules else None
            self._made[key] = then, feed, version
        return self._made[key][0]

    def _rules_in(self, version: RulesVersion, feed: Feed) -> FeedRules | None:
        """A table's only feed may have had any name."""
        known = version["feeds"]
        if len(known) == len(self._feeds) == 1:
            return next(iter(known.values()))
        return known.get(feed.name) or known.get(feed.renamed_from or "")

    @property
    def cover_all_loads(self) -> bool:
        """Whether a replay gives the values of every stored column, be its field still in the controlfile or not."""
        versions = self._in_use
        known = ((feed, own) for feed in self._feeds for own in versions if self._rules_in(own, feed))
        return bool(versions) and not versions[0]["after"] and all(self._under(*pair) for pair in known)

    @property
    def earlier_feeds(self) -> list[Feed]:
        """The table's feeds under each version that is not today's, oldest first."""
        pairs = ((feed, self._under(feed, version)) for version in self._in_use for feed in self._feeds)
        return [then for feed, then in pairs if then and then is not feed]

    @property
    def last_hash_keys(self) -> dict[str, str] | None:
        """The fingerprints that the last file's keys have today, or None if it is read by today's rules."""
        then = self._under(self._feeds[0], self._in_use[-1]) if self._in_use else None
        return key_fingerprints(then) if then else None

    def require_same_hash_keys(self) -> None:
        """Raises ReplayError. With another key, every hash would change in the targets too."""
        rules = self._rules_in(self._in_use[-1], self._feeds[0]) if self._in_use else None
        for name, fingerprint in (self.last_hash_keys or {}).items():
            if rules and fingerprint not in ("", rules["hash_keys"][name]):
                advice = (
                    f"Put that key back or, to hash them all anew, run: eltkit reload --select {self._feeds[0].name}"
                )
                raise ReplayError(f"the values of {name} were hashed with another key.", advice=advice)

    def note_all_read(self) -> None:
        """Record that today's rules have just been applied to each load that had no version in use."""
        if not (versions := self._in_use) or versions[0]["after"]:
            _record(self.receipts, [_today(self.project, self.receipts, after=0), *versions], kept=0)


def _with_rules(feed: Feed, rules: FeedRules) -> Feed | None:
    """None if the feed's mode names a field that those rules lack."""
    controlfile = _parsed(rules["controlfile"]) if rules["controlfile"] else None
    given: dict[str, Any] = {
        name: tuple(own) if isinstance(own, list) else own for name, own in rules["settings"].items()
    }
    deleted_when = rules["deleted_when"] if feed.strategy.mode in ("upsert", "scd2") else None
    strategy = replace(feed.strategy, deleted_when=deleted_when)
    try:
        strategy = strategy.bound_to(controlfile.column_names) if controlfile else strategy
    except ValueError:
        return None
    layout = replace(feed.layout, controlfile=controlfile, **_DEFAULTS | given)
    return replace(feed, layout=layout, strategy=sparing_derived(strategy, controlfile))


@lru_cache(64)
def _parsed(text: str) -> Controlfile:
    """The files have passed its `check` rules, which may read the clock or a table, and can't be edited any more."""
    return parse_controlfile(text, "the ledger's controlfile").without_checks
