"""A feed's table and receipts in the engine."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from eltkit.engine.receipts import Receipts
from eltkit.engine.schema import is_in_step
from eltkit.engine.table import Table
from eltkit.errors import EltkitError
from eltkit.flow.loading.arrivals import Arrival
from eltkit.flow.loading.controlfiles import declared_columns
from eltkit.flow.session import Session
from eltkit.project.feeds import DEFAULT_RULE, Feed
from eltkit.project.routing import table_for
from eltkit.project.text import shown
from eltkit.sql.text import qualified


def receipts_of(session: Session, feed: Feed) -> Receipts:
    table = session.project.table(feed)
    sharing = [name for name in session.project.scope.feeds.get(table.id, ()) if name != feed.name]
    return Receipts(session.engine, table, sharing)


def prepare_table(session: Session, feed: Feed) -> Table:
    """Create the table, or bring it in step with the controlfile. Call it in a transaction."""
    table = Table(session.engine, session.project.table(feed), feed.strategy, from_files=True)
    if not session.engine.kind(table.name) and session.engine.state(table.name).version:
        session.report.warn("dropped", f"The table of {feed.name} was dropped, so its files count as not loaded.")
        receipts_of(session, feed).forget_all()
        if feed.operations.cursor:
            from eltkit.engine.cursors import forget_cursor

            forget_cursor(session.engine, table.name, feed.name)
    table.conform(declared_columns(feed.layout), declared=True)
    return table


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


def awaits_first_file(session: Session, feed: Feed) -> bool:
    """Without a controlfile, a feed has no columns until a file brings them."""
    state = session.engine.state(session.project.table(feed))
    return len(state.columns) <= len(state.shape.get("own", ()))


def default_feeds(session: Session, rule: Feed, arrivals: Sequence[Arrival]) -> list[tuple[Feed, list[Arrival]]]:
    """Feeds for the default rule's files that had none when the project was read, such as those of a remote inbox."""
    from eltkit.project.default_rule import feed_for

    project, tables = session.project, defaultdict[str, list[Arrival]](list)
    for arrival in arrivals:
        tables[table_for(arrival.route.original or arrival.route.name)].append(arrival)
    taken = {name.lower(): node for node in project.graph.nodes.values() for name in (node.name, node.table)}
    found = []
    for name, own in tables.items():
        if name in taken:
            problem = f"the * rule would name its table {name}, which is taken by {taken[name].place}"
            cause, file = f"{own[0].route.name} stays where it is: {problem}.", shown(own[0].path, project.root)
            inbox = session.intake.inlets[rule.name].shown
            session.report.fail("stray", cause, subject=inbox, file=file, advice="Rename the file.")
        else:
            feed = feed_for(name, rule, project.root)
            found.append((feed, [replace(arrival, route=replace(arrival.route, feed=feed)) for arrival in own]))
    return found


def require_own_table(session: Session, feed: Feed) -> None:
    """A file's name alone must not be enough to replace a table that the default rule did not make."""
    table = session.project.table(feed)
    kind = session.engine.kind(table)
    if not kind or receipts_of(session, feed).has_any_from(DEFAULT_RULE):
        return
    if kind != "TABLE" or session.engine.value(f"SELECT EXISTS (FROM {qualified(table)})"):
        raise EltkitError(f"{table} was not made by the * rule. Rename the file, or give it a row in rules.csv.")
