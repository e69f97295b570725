"""A feed's table and receipts in the engine."""

from eltkit.engine.receipts import Receipts
from eltkit.engine.table import Table
from eltkit.flow.controlfiles import text_cells
from eltkit.flow.session import Session
from eltkit.project.feeds import Feed
from eltkit.sql.types import Column


def receipts_of(session: Session, feed: Feed) -> Receipts:
    table = session.project.table(feed)
    sharing = [name for name in session.project.scope.feeds[table.id] if name != feed.name]
    return Receipts(session.engine, table, sharing)


def prepare_table(session: Session, feed: Feed) -> Table:
    """Create the table, or bring it in step with the controlfile. Call it in a transaction."""
    table = Table(session.engine, session.project.table(feed), feed.strategy, from_files=True)
    if not session.engine.kind(table.name) and session.engine.state(table.name).version:
        session.report.warnings.append(f"The table of {feed.name} was dropped, so its files count as not loaded.")
        receipts_of(session, feed).forget_all()
    table.conform([Column(cell.name, cell.type) for cell in text_cells(feed.layout, feed.strategy)], declared=True)
    return table


def create_missing_tables(session: Session) -> None:
    """A feed's table exists before its first file, selected or not, so that models can read it."""
    project = session.project
    if missing := [feed for feed in project.feeds.values() if not session.engine.kind(project.table(feed))]:
        with session.engine.transaction():
            for feed in missing:
                if not session.engine.kind(project.table(feed)):
                    prepare_table(session, feed)


def awaits_first_file(session: Session, feed: Feed) -> bool:
    """Without a controlfile, a feed has no columns until a file brings them."""
    state = session.engine.state(session.project.table(feed))
    return len(state.columns) <= len(state.shape.get("own", ()))
