"""The start of a run: bringing the engine and the archives' ledgers into agreement."""

from collections.abc import Collection
from contextlib import suppress

from eltkit.engine.receipts import archive_of, receipts_of, tables_with_unarchived
from eltkit.errors import EltkitError
from eltkit.project.feeds import Feed
from eltkit.runner.plan import RunPlan
from eltkit.session import Session


def agree_with_ledgers(session: Session, plan: RunPlan, nodes: Collection[str]) -> None:
    """Take in what the ledgers of these nodes have and the engine lacks, and give them what they lack."""
    project, engine = session.project, session.engine
    feeds = {feed.name: feed for feed in project.feeds.values()}
    wanted = [receipts_of(project, engine, feed).owner for feed in feeds.values() if feed.name in nodes]
    unrecorded = [feed for feed in feeds.values() if _is_unrecorded(session, feed)]
    if session.engine_path or (session.dry_run and plan.corrects):
        for feed in {archive_of(feed): feed for feed in (*wanted, *unrecorded)}.values():
            session.ledgers.of(feed).catch_up()
    if unrecorded:
        from eltkit.ledger.baseline import start_record

        with engine.transaction():
            for feed in unrecorded:
                if _is_unrecorded(session, feed):
                    start_record(project, engine, session.journal, feed)
    for feed in wanted if session.engine_path else ():
        if (ledger := session.ledgers.of(feed)).archive.remote and ledger.is_behind:
            from eltkit.load.archive import archive_stranded

            archive_stranded(session, feed, receipts_of(project, engine, feed).unarchived(), only_upload=True)
    session.ledgers.write()
    if session.engine_path and (unsure := tables_with_unarchived(engine)):
        from eltkit.load.archive import note_moved

        for feed in (feed for feed in wanted if project.table(feed).id in unsure):
            # What can't be read now is looked at again by the next run.
            with suppress(EltkitError, OSError):
                note_moved(session, feed, receipts_of(project, engine, feed))


def _is_unrecorded(session: Session, feed: Feed) -> bool:
    """Whether the feed's table has loads that the ledger of its archive has not been told of."""
    receipts = receipts_of(session.project, session.engine, feed)
    state = session.engine.state(receipts.table).load
    return bool(receipts.last_serial) and not state.borrowed and state.archive != archive_of(receipts.owner)
