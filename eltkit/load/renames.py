"""A feed keeps its rows and receipts when it is renamed, by `renamed_from`, or is given another `table` or `schema`."""

from collections.abc import Sequence
from dataclasses import replace

from eltkit.engine.changes import side_table, watermark_tables
from eltkit.engine.ledger import LedgerCopy
from eltkit.engine.pending import rename_in_pending
from eltkit.engine.receipts import Receipt, Receipts, receipts_of, tables_with_receipts
from eltkit.engine.schema import SIDE_TABLES, has_rows, shape_of
from eltkit.errors import ProjectError
from eltkit.history.freshness import note_renamed
from eltkit.inboxes.inbox import kind_of
from eltkit.ledger.baseline import start_record
from eltkit.ledger.entries import Summary
from eltkit.load.rule_versions import with_feed_renamed
from eltkit.project.addresses import ONE_FILE, scheme_of
from eltkit.project.feeds import DEFAULT_RULE, Feed
from eltkit.project.names import TableName
from eltkit.project.routing import Router
from eltkit.session import Session
from eltkit.sql.text import literal

_NAMES_TRIED = 20


def follow_renames(session: Session) -> None:
    """Raises ProjectError, having changed nothing, if a feed seems to have been renamed and does not say so."""
    project = session.project
    named = {feed.renamed_from.lower(): feed for feed in project.feeds.values() if feed.renamed_from}
    known = {DEFAULT_RULE, *map(str.lower, project.feeds)}
    renames, moves = [], []
    for table_id, names in (filled := tables_with_receipts(session.engine)).items():
        feeds = [feed for name in names if (feed := project.feeds.get(name)) and not feed.is_default_rule]
        if moved := [feed for feed in feeds if feed.name not in filled.get(project.table(feed).id, ())]:
            table = _table_named(session, table_id)
            feed, has_left = moved[0], _has_left(session, moved[0], table)
            if has_left and not _starts_afresh(session, feed, table):
                _require_whole_move(session, moved, names, table)
                moves.append((feed, table))
            elif has_left and not session.engine.kind(new := project.table(feed)):
                session.report.warn(
                    "kept", f"{new} starts empty, and its earlier rows stay in {table}.", node=feed.name
                )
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
    for feed, table in moves:
        with session.engine.transaction():
            _rename(session, feed, feed.name, table)
        session.report.notes.append(f"The rows of {feed.name} have moved from {table} to {project.table(feed)}.")


def _starts_afresh(session: Session, feed: Feed, old: TableName) -> bool:
    """A new table is the way to keep rows that the next file would delete, or that may not fit a new key or history."""
    shape = session.engine.state(old).shape
    return feed.strategy.deletes or bool(shape and shape != shape_of(feed.strategy, from_files=True))


def _has_left(session: Session, feed: Feed, old: TableName) -> bool:
    """Whether `old` was the feed's table, and the one that it has now has had none of its files."""
    engine, state = session.engine, session.engine.state(old)
    if not state.load.archive or not (engine.kind(old) or state.load.applied is not None):
        return False
    if any(load.feed == feed.name for load in receipts_of(session.project, engine, feed).all()):
        return False
    # Another output may have its own schema in this engine file. The ledger names only a feed's own schema.
    summary = Summary.of(LedgerCopy(engine, state.load.archive).lines(), session.project.profile.schema)
    return bool(summary.tables[old.id].receipts)


def _require_whole_move(session: Session, moved: Sequence[Feed], names: Sequence[str], old: TableName) -> None:
    """`names` are all the feeds that have rows in `old`. A table moves whole, to a name that is free."""
    project, engine, (feed, *_) = session.project, session.engine, moved
    new = project.table(feed)
    is_left = len(moved) == len(names) and old.id not in project.scope.feeds
    is_taken = receipts_of(project, engine, feed).live() or (engine.kind(new) and has_rows(engine, new))
    if not is_left or is_taken or any(project.table(other).id != new.id for other in moved):
        raise ProjectError(
            f"the rows of {feed.name} are in {old}, and can't move to {new}, since "
            f"{'that has rows of its own' if is_taken else 'another feed has that table too'}. "
            "Put its table and schema back, or first unload its files there and then send them again.",
            feed.place,
        )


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


def _is_named_after(name: str, load: Receipt, feed: Feed) -> bool:
    if scheme_of(feed.inbox) in ONE_FILE:
        return load.name.startswith(f"{name}.") and not Router([feed]).gives(load.file, feed)
    return kind_of(feed) == "database"


def _has_index(session: Session, table: TableName) -> bool:
    """DuckDB won't rename a table on which a hook has made one."""
    named = f"lower(schema_name || '.' || table_name) = {literal(table.id)}"
    return bool(session.engine.rows(f"SELECT 1 FROM duckdb_indexes() WHERE {named}"))


def _rename(session: Session, feed: Feed, name: str, old: TableName) -> None:
    engine, receipts = session.engine, receipts_of(session.project, session.engine, feed)
    new, own_schema = receipts.table, old.schema.lower() == session.project.profile.schema.lower()
    former = Receipts(engine, old, replace(feed, table=old.name, schema=None if own_schema else old.schema))
    loads, failures, state = former.all(), former.failures(), engine.state(old, change=True)
    moves = list(zip(watermark_tables(old, name), watermark_tables(new, feed.name), strict=True))
    if old.id != new.id:
        moves += [(old, new), *((side_table(kind, old), side_table(kind, new)) for kind in SIDE_TABLES)]
        # A target renames its table within a schema. In another, it is sent the table whole.
        is_beside = old.schema.lower() == new.schema.lower()
        vars(engine.state(new, change=True)).update(vars(state) | {"former": old.name if is_beside else None})
        former.forget_all()
        engine.forget(old)
    for source, destination in moves:
        if engine.kind(source):
            engine.rename(source, destination, copy=source is old and _has_index(session, old))
    for at, load in enumerate(loads):
        if load.feed == name != feed.name:
            # An extract, or a download from one address, takes the place of the last by its name, which is the feed's.
            own = feed.name + load.name.removeprefix(name) if _is_named_after(name, load, feed) else load.name
            loads[at] = replace(load, feed=feed.name, name=own)
    receipts.become(loads, failures)
    own_state = engine.state(new, change=True).load
    own_state.rule_versions = with_feed_renamed(own_state.rule_versions, name, feed.name)
    rename_in_pending(engine, name, feed.name, old, new)
    if not engine.state(new).load.borrowed:
        receipts.record("rename", {"from": name, "feed": feed.name})
        start_record(session.project, engine, session.journal, feed)
