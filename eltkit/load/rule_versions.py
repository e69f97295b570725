"""Recording each version of the controlfiles and settings by which a table's files are read. The ledger keeps them."""

import hashlib

from eltkit.engine.receipts import Receipts, feeds_of
from eltkit.engine.state import FeedRules, RecordRules, RulesVersion
from eltkit.load.hash_keys import key_fingerprints
from eltkit.load.shaping import shaping_hooks
from eltkit.project.feeds import Feed
from eltkit.project.layout import stored_settings
from eltkit.project.project import Project


def rules_of(project: Project, feed: Feed) -> FeedRules:
    """How the feed reads a file today."""
    sharers = [project.feeds[name] for name in feed.sharers]
    routing = sharers if any(own.when for own in sharers) else []
    hooks = "\0".join(hook.text for hook in shaping_hooks(project, feed))
    return FeedRules(
        **_record_rules(feed),
        sharers=[None if own.name == feed.name else _record_rules(own) for own in routing],
        deleted_when=feed.strategy.deleted_when,
        updated_at=feed.strategy.updated_at,
        check_cols=list(feed.strategy.check_cols),
        hash_keys=key_fingerprints(feed),
        hooks=hooks and hashlib.sha256(hooks.encode()).hexdigest()[:16],
    )


def _record_rules(feed: Feed) -> RecordRules:
    controlfile = feed.layout.controlfile.text if feed.layout.controlfile else None
    return RecordRules(controlfile=controlfile, settings=stored_settings(feed.layout), when=feed.when)


def todays_version(project: Project, receipts: Receipts, after: int) -> RulesVersion:
    feeds = feeds_of(project, receipts.owner)
    return RulesVersion(after=after, feeds={own.name: rules_of(project, own) for own in feeds})


def note_version(project: Project, receipts: Receipts) -> None:
    """Record that the next loads are read by today's rules."""
    versions = receipts.engine.state(receipts.table).load.rule_versions
    today = todays_version(project, receipts, after=receipts.last_serial)
    if not versions or versions[-1]["feeds"] != today["feeds"]:
        record_versions(receipts, [today], kept=len(versions))


def record_versions(receipts: Receipts, new: list[RulesVersion], kept: int) -> None:
    """Put `new` versions after the first ones, which are `kept`."""
    state = receipts.engine.state(receipts.table, change=True).load
    if (versions := [*state.rule_versions[:kept], *new]) != state.rule_versions:
        state.rule_versions = versions
        receipts.record("rules", {"kept": kept, "versions": new})


def with_feed_renamed(versions: list[RulesVersion], old: str, new: str) -> list[RulesVersion]:
    return [
        version | {"feeds": {new if name == old else name: rules for name, rules in version["feeds"].items()}}
        for version in versions
    ]
