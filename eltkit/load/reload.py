"""Making tables again from the archive under today's rules, as `reload` asks."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Literal

from eltkit.engine.receipts import Receipt, receipts_of
from eltkit.errors import ReplayError
from eltkit.inboxes.inbox import as_pulled
from eltkit.load.recall import passes_through, replay_in_portions
from eltkit.load.recovery import after_what_they_read, lacks_loads, recover_alone, resume_pulls
from eltkit.load.replay import Replay, blaming, in_one_transaction
from eltkit.load.rule_changes import has_new_rules, require_same_routing
from eltkit.project.feeds import Feed
from eltkit.project.profiles import ENGINE_TYPE
from eltkit.results import Difference, TableChange
from eltkit.session import Session


def reload_feeds(session: Session, feeds: Sequence[Feed], *, force: bool) -> None:
    """Replay the feeds' tables under today's rules, in one transaction. Raises ReplayError."""
    tables = {session.project.table(feed).id: feed for feed in feeds if not feed.is_default_rule}
    replays = []
    for feed in after_what_they_read(session.project, list(tables.values())):
        if tables.get(table := session.project.table(feed).id) is feed:
            _borrow(session, feed)
            replays.append(Replay(session, feed, by_todays_rules=True))
        elif table not in tables and lacks_loads(session, feed):
            with blaming(feed):
                recover_alone(session, feed)
    # A job's table, or one that only hooks fill, has no files to be made from.
    replays = [own for own in replays if own.receipts.last_serial or own.feed.layout.controlfile]

    def reload(replay: Replay) -> TableChange:
        applied = session.engine.state(replay.table.name).load.applied
        goes_alone = has_new_rules(replay) and not {own.name for own in feeds}.issuperset(replay.feed.sharers)
        with blaming(replay.feed):
            _settle_resends(replay)
            if replay.lacks_scripts:
                if not force:
                    replay.refuse_if_edited()
                return untried(replay, "reloaded")
            if not passes_through(replay):
                found = replay.rebuild(reshape=True, force=force)
            elif (found := replay_in_portions(replay, reshape=True, force=force)) != Difference():
                replay.note_replay()
            if goes_alone and not force:
                require_same_routing(replay)
        if applied is not None:
            resume_pulls(replay, applied)
        return TableChange(name=replay.feed.name, status="reloaded", files=replay.files_read, diff=found)

    session.report.tables += in_one_transaction(session, feeds, lambda: [reload(replay) for replay in replays])


def untried(replay: Replay, status: Literal["reloaded", "unloaded"]) -> TableChange:
    """The outcome of a dry run that can't replay the files, and so leaves the table as it is."""
    cause = "its files go through scripts, and a dry run runs none. So the rows that would change are not known."
    replay.session.report.warn("untried", cause, node=replay.feed.name)
    return TableChange(name=replay.feed.name, status=status, files=0, diff=None)


def _settle_resends(replay: Replay) -> None:
    """Under another mode or `resend`, a name may have been loaded several times. Appended, each would add its rows."""
    if replay.strategy.mode != "append":
        return
    named = defaultdict[tuple[str, str], list[Receipt]](list)
    for load in replay.receipts.live():
        feed = as_pulled(replay.reader.files.feed_of(load))
        if feed.resend != "add" and not load.original:
            named[feed.name, load.name].append(load)
    for *older, last in named.values():
        if older and not as_pulled(replay.reader.files.feed_of(last)).resend:
            advice = "In rules.csv, set resend to replace (only the last counts) or to add (they all do)."
            raise ReplayError(f"{last.name} has been loaded {len(older) + 1} times.", advice=advice)
        if older:
            replay.receipts.withdraw([load.file_id for load in older], "replaced")


def _borrow(session: Session, feed: Feed) -> None:
    """An engine with no loads of its own for a table takes them from another's ledger, which it only reads."""
    engine, profile, receipts = (
        session.engine,
        session.project.profile,
        receipts_of(session.project, session.engine, feed),
    )
    ledger = session.ledgers.of(receipts.owner)
    first = next((output for output in profile.outputs.values() if output.type == ENGINE_TYPE), profile.engine)
    if not engine.state(receipts.table).load.borrowed and (
        receipts.last_serial or (ledger.copy.head.number and profile.engine is first)
    ):
        return
    others = [pair for pair in ledger.of_other_engines if pair[1].tables[receipts.table.id].receipts]
    if others:
        path, summary = max(others, key=lambda pair: len(pair[1].tables[receipts.table.id].receipts))
        with engine.transaction():
            ledger.follow(receipts, summary.tables[receipts.table.id], summary, borrowed=True)
        session.report.notes.append(f"{feed.name} follows {path}, which this engine only reads.")
