"""Erasing a feed's rows from its table, from the models that keep rows, and from its files, in one commit."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import duckdb

from eltkit.engine.connection import brief
from eltkit.engine.pending import (
    Alert,
    Erasure,
    PendingAction,
    Reply,
    Wait,
    add_pending,
    pending_actions,
    rewrite_pending,
)
from eltkit.erase.deleted_keys import deleted_keys
from eltkit.erase.files import Rewrites
from eltkit.erase.hashed import with_hashes
from eltkit.erase.leftovers import warn_of_leftovers
from eltkit.erase.rows import Subjects, delete_from_model, line_fields, why_unusable
from eltkit.erase.traces import ERASED, remove_traces
from eltkit.errors import ReplayError, UsageError
from eltkit.load.controlfiles import declared_columns
from eltkit.load.feed_tables import prepare_table
from eltkit.load.hash_keys import require_same_keys
from eltkit.load.recall import Recall
from eltkit.load.recovery import recover
from eltkit.load.replay import Replay, blaming, in_one_transaction
from eltkit.load.rule_changes import has_new_rules, require_nothing_unread, require_same_reading
from eltkit.project.feeds import Feed
from eltkit.project.models import Model, keeps_rows
from eltkit.project.node import Node
from eltkit.publish.destinations import is_pushed
from eltkit.results import Difference, TableChange
from eltkit.session import Session
from eltkit.sql.deleting import named_in
from eltkit.sql.text import qualified

_NAMED_FILES = 10


def forget(session: Session, feeds: Sequence[Feed], where: str, *, spared: Collection[str]) -> None:
    """Erase the rows that meet `where`. The `spared` models are left as they are. Raises UsageError or ReplayError."""
    project, engine = session.project, session.engine
    feeds = list({project.table(feed).id: feed for feed in feeds if not feed.is_default_rule}.values())
    where = with_hashes(where, feeds)
    for feed in feeds:
        if engine.state(project.table(feed)).load.borrowed:
            raise UsageError(
                f"{feed.name} was filled from another engine's archive, which this one may not change.",
                advice="Forget the rows there. Then delete this engine's file, and reload it.",
            )
        if engine.state(project.table(feed)).load.applied is not None:
            with blaming(feed):
                recover(session, feed)
        Subjects.check(session, feed, where)
        _require_same_records(Replay(session, feed), where)
    below = project.graph.with_descendants([feed.name for feed in feeds]) - set(spared)
    models = [node for node in project.graph.in_order(below) if isinstance(node, Model)]
    stored = [model for model in models if engine.kind(project.table(model)) == "TABLE"]
    keepers = [model for model in stored if keeps_rows(model)]
    for model in (model for model in models if model in keepers or (keeps_rows(model) and is_pushed(model))):
        cause = (
            "it is in a target." if is_pushed(model) else why_unusable(engine, qualified(project.table(model)), where)
        )
        if cause:
            raise UsageError(
                f"{model.name} keeps rows that were made from these, and the condition can't be applied to it: {cause}",
                advice=f"Name columns that both have, or see to that model yourself and add --exclude {model.name}.",
            )
    for feed in feeds:
        if (recall := Recall(session, feed)).released:
            _take_back(recall, where)
    for feed in feeds:
        own = project.graph.with_descendants([feed.name])
        _erase(session, feed, where, [model for model in keepers if model.name in own], [*feeds, *models], stored)
    for feed in feeds:
        if len({frozenset(project.feeds[name].strategy.unique_key) for name in feed.sharers}) > 1:
            _follow_sharers(session, feed, [*feeds, *models], stored)
    warn_of_leftovers(session, [*feeds, *models], where)


def _take_back(recall: Recall, where: str) -> None:
    """Of the files whose rows have left the engine, those that have a row to erase come back."""
    try:
        with blaming(recall.feed):
            recall.take_back(recall.released.sizes(), where)
    except (duckdb.ConversionException, duckdb.InvalidInputException, duckdb.OutOfRangeException) as error:
        raise UsageError(f"--where can't be applied to the records of {recall.feed.name}: {brief(error)}") from None


def _erase(
    session: Session, feed: Feed, where: str, keepers: Sequence[Model], nodes: Sequence[Node], stored: Sequence[Model]
) -> None:
    engine, replay = session.engine, Replay(session, feed)
    rewrites, recall = Rewrites(replay), Recall(session, feed)

    def work() -> list[TableChange]:
        rewrites.discard()
        require_same_keys(feed, table := prepare_table(session, feed))
        has_line_in_key = not line_fields(feed).isdisjoint(map(str.lower, feed.strategy.unique_key))
        keys_moved = has_line_in_key and any(load.rewritten for load in replay.receipts.all())
        subjects = Subjects(table, where, deleted_keys(replay, table, where), recall, by_key=not keys_moved)
        rewrites.prepare(subjects)
        removed = subjects.delete([own.name for own in replay.reader.files.feeds])
        if subjects.cuts_histories and not session.dry_run and _can_replay(session, feed):
            Replay(session, feed).rebuild()
        else:
            replay.note_replay()
        changes = [_change(feed.name, removed, rewrites.count)]
        for model in keepers:
            name, key = session.project.table(model), feed.strategy.unique_key
            changes.append(_change(model.name, delete_from_model(engine, name, model, where, key)))
        _blank_what_is_owed(session, {node.name for node in nodes})
        erasure = Erasure([node.name for node in nodes], rewrites.archived, rewrites.failed)
        add_pending(engine, [PendingAction(feed.name, erasure, [Wait(model.name, "") for model in stored])])
        return changes

    def guarded() -> list[TableChange]:
        try:
            with blaming(feed):
                return work()
        except BaseException:
            rewrites.discard()
            raise

    session.report.tables += in_one_transaction(session, [feed], guarded)
    if names := list(dict.fromkeys(rewrites.mentioning)):
        more = f" and {len(names) - _NAMED_FILES:,} more" if names[_NAMED_FILES:] else ""
        cause = (
            f"a value that only the erased rows had is still in {', '.join(names[:_NAMED_FILES])}{more}, "
            "outside the records that were erased. Look in the parts of those files that the feed does not read."
        )
        session.report.warn("kept", cause, node=feed.name)
    if session.engine_path:
        remove_traces(session)


def _require_same_records(replay: Replay, where: str) -> None:
    """The records that meet a condition must be those that gave the rows which meet it, or would after a reload."""
    session, feed, state = replay.session, replay.feed, replay.engine.state(replay.table.name)
    earlier = [
        {name.lower() for name, _ in declared_columns(own.feed.layout)} for own in replay.reader.readings.earlier
    ]
    named = named_in(where, [name for name, _ in declared_columns(feed.layout)])
    newer = [name for name in named if any(own and name.lower() not in own for own in earlier)]

    def check() -> None:
        require_same_keys(feed, prepare_table(session, feed))
        if has_new_rules(replay):
            require_same_reading(replay, replay.ordered(), (), None, force=False)
        if newer:
            require_nothing_unread(Replay(session, feed, by_todays_rules=True), replay.ordered(), newer)

    is_replayable = state.columns and not (replay.table.released or replay.lacks_scripts or state.load.edited_by)
    if is_replayable and (newer or has_new_rules(replay)):
        with blaming(feed):
            in_one_transaction(session, [feed], check)


def _follow_sharers(session: Session, feed: Feed, nodes: Sequence[Node], stored: Sequence[Model]) -> None:
    """A record that went for another feed's key may have a row here too. A replay of the files takes that out."""
    engine, replay = session.engine, Replay(session, feed)
    if session.dry_run or not any(load.rewritten for load in replay.receipts.live()):
        return
    if has_new_rules(replay) or not (feed.keep_rows and _can_replay(session, feed)):
        cause = "it may still have the row of a record that was erased for another feed's key."
        session.report.fail("feed", cause, node=feed.name, advice=f"Run: eltkit reload --select {feed.name}")
        return

    def work() -> list[TableChange]:
        with blaming(feed):
            found = Replay(session, feed).rebuild()
        erasure = Erasure([node.name for node in nodes])
        add_pending(engine, [PendingAction(feed.name, erasure, [Wait(model.name, "") for model in stored])])
        return [_change(feed.name, removed)] if (removed := found.rows_removed - found.rows_added) > 0 else []

    session.report.tables += in_one_transaction(session, [feed], work)


def _change(name: str, removed: int, files: int = 0) -> TableChange:
    return TableChange(name=name, status="erased", files=files, diff=Difference(rows_removed=removed))


def _can_replay(session: Session, feed: Feed) -> bool:
    """If not, the erased versions simply leave a gap in their history."""
    replay = Replay(session, feed)
    try:
        replay.refuse_if_edited()
        replay.reader.locate(replay.receipts.live())
    except ReplayError:
        return False
    return True


def _blank_what_is_owed(session: Session, nodes: Collection[str]) -> None:
    """Alerts and replies quote bad lines."""
    engine = session.engine
    alerts = [
        replace(own, details=replace(own.details, letter={**own.details.letter, "body": ERASED, "data": {}}))
        for own in pending_actions(engine, Alert)
        if own.feed in nodes
    ]
    replies = [
        replace(own, details=replace(own.details, fields=own.details.fields | {"errors": []}))
        for own in pending_actions(engine, Reply)
        if own.feed in nodes
    ]
    rewrite_pending(engine, [*alerts, *replies])
