"""`renamed_from`: a feed that keeps the rows and receipts of its old name."""

from dataclasses import replace

from eltkit.engine.changes import side_table, watermark_tables
from eltkit.engine.pending import rename_in_pending
from eltkit.engine.receipts import Receipts, receipts_of, tables_with_receipts
from eltkit.engine.schema import SIDE_TABLES
from eltkit.errors import ProjectError
from eltkit.history.freshness import note_renamed
from eltkit.inboxes.inbox import kind_of
from eltkit.ledger.baseline import start_record
from eltkit.project.feeds import DEFAULT_RULE, Feed
from eltkit.project.names import TableName
from eltkit.project.routing import Router
from eltkit.session import Session

_NAMES_TRIED = 20


def follow_renames(session: Session) -> None:
    """Raises ProjectError, having changed nothing, if a feed seems to have been renamed and does not say so."""
    project = session.project
    named = {feed.renamed_from.lower(): feed for feed in project.feeds.values() if feed.renamed_from}
    known = {DEFAULT_RULE, *map(str.lower, project.feeds)}
    renames = []
    for table_id, names in tables_with_receipts(session.engine).items():
        for name in (name for name in names if name.lower() not in known):
            table = _table_named(session, table_id)
            if feed := named.get(name.lower()):
                _require_empty(session, feed, table)
                renames.append((feed, name, table))
            elif table_id not in project.scope.feeds:
                _refuse_successor(session, name, table)
    for feed, name, table in renames:
        with session.engine.transaction():
            _rename(session, feed, name, table)
        if session.engine_path:
            note_renamed(session.journal, name, feed.name)
        session.report.notes.append(f"{feed.name} has taken over the rows and receipts of {name}.")


def _table_named(session: Session, table_id: str) -> TableName:
    own = session.project.profile.schema
    if table_id.startswith(f"{own.lower()}."):
        return TableName(own, table_id[len(own) + 1 :])
    return TableName(*table_id.split(".", 1))


def _require_empty(session: Session, feed: Feed, old: TableName) -> None:
    receipts = receipts_of(session.project, session.engine, feed)
    if receipts.table.id == old.id:
        return
    if receipts.live():
        problem = f"{feed.name} has loaded files already, so it can't take over the rows of {feed.renamed_from}."
        raise ProjectError(f"{problem} Clear renamed_from, unload those files, and set it again.", feed.place)
    if old.id in session.project.scope.feeds or old.schema.lower() != receipts.table.schema.lower():
        problem = f"the rows of {feed.renamed_from} are in {old}, which is shared or in another schema."
        raise ProjectError(f"{problem} Give {feed.name} that schema and table.", feed.place)


def _refuse_successor(session: Session, name: str, table: TableName) -> None:
    """The new feed would start empty, and so would every model and target that reads it."""
    project, engine = session.project, session.engine
    if not (engine.kind(table) or engine.state(table).load.applied is not None):
        return
    new = [feed for feed in project.feeds.values() if not receipts_of(project, engine, feed).last_serial]
    # The * rule takes any file, under a table of the file's own name.
    for feed in (feed for feed in new if not feed.is_default_rule and not feed.by_default):
        router = Router([other for other in project.feeds.values() if other.inbox == feed.inbox])
        if not any(router.gives(load.file, feed) for load in Receipts(engine, table, feed).live()[-_NAMES_TRIED:]):
            continue
        raise ProjectError(
            f"{name} has rows and has left rules.csv, and {feed.name} would take its files but start empty. "
            f"If it is the same feed, set its renamed_from to {name}. If not, put {name} back, with active set to N.",
            feed.place,
        )


def _rename(session: Session, feed: Feed, name: str, old: TableName) -> None:
    engine, receipts = session.engine, receipts_of(session.project, session.engine, feed)
    new, own_schema = receipts.table, old.schema.lower() == session.project.profile.schema.lower()
    former = Receipts(engine, old, replace(feed, table=old.name, schema=None if own_schema else old.schema))
    loads, failures, state = former.all(), former.failures(), engine.state(old, change=True)
    moves = list(zip(watermark_tables(old, name), watermark_tables(new, feed.name), strict=True))
    if old.id != new.id:
        moves += [(old, new), *((side_table(kind, old), side_table(kind, new)) for kind in SIDE_TABLES)]
        vars(engine.state(new, change=True)).update(vars(state) | {"former": old.name})
        former.forget_all()
        engine.forget(old)
    for source, destination in moves:
        if engine.kind(source):
            engine.rename(source, destination)
    for at, load in enumerate(loads):
        if load.feed == name:
            # A whole extract takes the place of the last by its name, which is the feed's.
            own = feed.name + load.name.removeprefix(name) if kind_of(feed) == "database" else load.name
            loads[at] = replace(load, feed=feed.name, name=own)
    receipts.become(loads, failures)
    rename_in_pending(engine, name, feed.name, old, new)
    if not engine.state(new).load.borrowed:
        receipts.record("rename", {"from": name, "feed": feed.name})
        start_record(session.project, engine, session.journal, feed)
