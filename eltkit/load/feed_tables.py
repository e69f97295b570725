"""A feed's table and receipts in the engine."""

import hashlib
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from eltkit.engine.receipts import feeds_of, last_numbers, receipts_of
from eltkit.engine.schema import is_in_step
from eltkit.engine.state import LoadState
from eltkit.engine.table import Table
from eltkit.errors import EltkitError
from eltkit.inboxes.incoming import IncomingFile
from eltkit.load.controlfiles import declared_columns
from eltkit.load.hash_keys import key_fingerprints
from eltkit.load.replay_records import note_replay
from eltkit.load.rule_versions import note_version
from eltkit.project import addresses
from eltkit.project.feeds import DEFAULT_RULE, Feed
from eltkit.project.hooks import SHAPING
from eltkit.project.project import Project
from eltkit.project.routing import table_for
from eltkit.project.text import shown
from eltkit.session import Session
from eltkit.sql.text import qualified


def prepare_table(session: Session, feed: Feed) -> Table:
    """Create the table, or bring it in step with the controlfile. Call it in a transaction."""
    table = Table(session.engine, session.project.table(feed), feed.strategy, from_files=True)
    if not session.engine.kind(table.name) and session.engine.state(table.name).version:
        session.report.warn("dropped", f"The table of {feed.name} was dropped, so its files count as not loaded.")
        receipts_of(session.project, session.engine, feed).forget_all()
        if feed.operations.cursor:
            from eltkit.engine.watermarks import forget_cursor

            forget_cursor(session.engine, table.name, feed.name)
    before = session.engine.state(table.name).columns
    table.conform(declared_columns(feed.layout), declared=True)
    state = session.engine.state(table.name)
    if state.columns != before and state.load.rule_versions and state.load.applied is None:
        # A type decides how values are spelt once they become text, even if no file is ever loaded under it.
        note_version(session.project, receipts := receipts_of(session.project, session.engine, feed))
        key = {name.lower() for name in feed.strategy.unique_key}
        if state.last_scd_id and any(own[0].lower() in key and own not in before for own in state.columns):
            # A file's versions are numbered in the order of their keys, and another type may sort them otherwise.
            note_replay(session, receipts, table)
    return table


def reading_digest(project: Project, feed: Feed) -> str:
    """It changes with anything that may make the files of the feed's table give other rows."""
    parts: list[object] = []
    for own in feeds_of(project, feed):
        settings = {
            name: value
            for name, value in vars(own.layout).items()
            if name not in ("controlfile", "read_elsewhere", "decrypt")
        }
        hooks = [hook.text for hook in project.hooks.get(own.name, ()) if hook.point in SHAPING and not hook.target]
        parts += [settings, rules_by_field(own), own.when, hooks, own.strategy.mode, own.strategy.required]
        if not own.when:
            # It takes the records that the others leave.
            parts += filter(None, (project.feeds[name].when for name in own.sharers))
        if fingerprints := key_fingerprints(own):
            parts.append(fingerprints)
        if own.strategy.deleted_when:
            parts.append(own.strategy.deleted_when)
        if own.strategy.deletes or own.strategy.check_cols:
            parts += [own.strategy.hard_deletes, own.strategy.check_cols, own.delivery]
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


def note_rules(session: Session, feed: Feed, *, anew: bool = False) -> None:
    """Keep track of the rules by which the stored rows were read. If all the rows are `anew`, those are today's."""
    load = session.engine.state(session.project.table(feed), change=True).load
    digest = reading_digest(session.project, feed)
    load.read_by = digest if anew or load.read_by in (None, digest) else ""
    if feed.strategy.mode != "append":
        load.overwrote_to = last_numbers(session.engine)[0]
    elif anew:
        load.overwrote_to = 0
    if not feed.strategy.deletes:
        load.partial_to = last_numbers(session.engine)[0]
    if anew:
        load.hash_keys = key_fingerprints(feed) or None
    if anew or load.rules is None:
        load.rules = rules_by_field(feed)
    else:
        keep_shared_rules(load, feed)


def keep_shared_rules(load: LoadState, feed: Feed) -> None:
    """Some rows were read by this feed's rules, so no other rule is known to hold for every row."""
    passed = rules_by_field(feed)
    load.rules = {
        name: [own for own in rules if own in passed.get(name, ())] for name, rules in (load.rules or {}).items()
    }


def unread_columns(session: Session, feed: Feed) -> list[str]:
    """The stored columns whose fields have left the controlfile."""
    feeds, state = feeds_of(session.project, feed), session.engine.state(session.project.table(feed))
    read = {name.lower() for own in feeds for name, _ in declared_columns(own.layout)}
    unread = [name for name, _ in state.columns if name.lower() not in read and name not in state.shape["own"]]
    return unread if all(own.layout.controlfile for own in feeds) else []


def note_unread_columns(session: Session, feed: Feed, file_id: int) -> None:
    """Call it as the files from `file_id` on are stored."""
    load = session.engine.state(session.project.table(feed), change=True).load
    known = load.unread_from or {}
    load.unread_from = {name: known.get(name, file_id) for name in unread_columns(session, feed)} or None


def rules_by_field(feed: Feed) -> dict[str, list[str]]:
    """Each field's rules as they are written. One that may not be empty has N among them."""
    fields = feed.layout.controlfile.columns if feed.layout.controlfile else ()
    return {own.name.lower(): [*(rule.text for rule in own.rules), *([] if own.nullable else ["N"])] for own in fields}


def bring_in_step(session: Session, feeds: Sequence[Feed]) -> None:
    """Follow changes to the feeds' controlfiles and settings, whether or not a file comes, or passes."""
    engine, table_of = session.engine, session.project.table
    if behind := [f for f in feeds if not is_in_step(engine, table_of(f), declared_columns(f.layout), f.strategy)]:
        with engine.transaction():
            for feed in behind:
                prepare_table(session, feed)


def create_missing_tables(session: Session) -> None:
    """A feed's table exists before its first file, selected or not, so that models can read it."""
    project = session.project
    declared = [feed for feed in project.feeds.values() if not feed.by_default and not feed.is_default_rule]
    if missing := [feed for feed in declared if not session.engine.kind(project.table(feed))]:
        try:
            _create_tables(session, missing)
        except Exception:
            # The feed that is at fault meets the error again at its own turn, and reports it.
            for feed in missing:
                with suppress(Exception):
                    _create_tables(session, [feed])


def _create_tables(session: Session, feeds: Sequence[Feed]) -> None:
    with session.engine.transaction():
        for feed in feeds:
            if not session.engine.kind(session.project.table(feed)):
                prepare_table(session, feed)


def default_feeds(
    session: Session, rule: Feed, incoming_files: Sequence[IncomingFile]
) -> list[tuple[Feed, list[IncomingFile]]]:
    """Feeds for the default rule's files that had none when the project was read, such as those of a remote inbox."""
    from eltkit.project.default_rule import feed_for

    project, tables = session.project, defaultdict[str, list[IncomingFile]](list)
    for incoming in incoming_files:
        tables[table_for(incoming.route.original or incoming.route.name)].append(incoming)
    taken = {name.lower(): node for node in project.graph.nodes.values() for name in (node.name, node.table)}
    found = []
    for name, own in tables.items():
        if name in taken:
            problem = f"the * rule would name its table {name}, which is taken by {taken[name].place}"
            cause, file = f"{own[0].route.name} stays where it is: {problem}.", shown(own[0].path, project.root)
            inbox = addresses.displayed(rule.inbox)
            session.report.fail("stray", cause, subject=inbox, file=file, advice="Rename the file.")
        else:
            feed = feed_for(name, rule, project.root)
            found.append((feed, [replace(incoming, route=replace(incoming.route, feed=feed)) for incoming in own]))
    return found


def require_own_table(session: Session, feed: Feed) -> None:
    """A file's name alone must not be enough to replace a table that the default rule did not make."""
    table = session.project.table(feed)
    kind = session.engine.kind(table)
    if not kind or receipts_of(session.project, session.engine, feed).has_any_from(DEFAULT_RULE):
        return
    if kind != "TABLE" or session.engine.value(f"SELECT EXISTS (FROM {qualified(table)})"):
        raise EltkitError(f"{table} was not made by the * rule. Rename the file, or give it a row in rules.csv.")
