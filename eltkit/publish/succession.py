"""Telling that an engine which was made from the archive has all that the one before it had published."""

from eltkit import plugins
from eltkit.engine.ledger import covers, stamps_of
from eltkit.engine.receipts import archive_of, feeds_of
from eltkit.project.feeds import Feed
from eltkit.project.models import keeps_rows
from eltkit.project.node import Node
from eltkit.session import Session
from eltkit.targets.base import Cursor, Target


def stamp(session: Session, node: Node) -> None:
    """Note where the ledgers stand as a version first goes out. It is saved with the next commit, before the send."""
    project = session.project
    if session.engine.state(project.table(node)).stamps is None:
        feeds = (project.feeds[name] for name in project.graph.with_ancestors([node.name]) & project.feeds.keys())
        archives = {archive_of(feeds_of(project, feed)[0]) for feed in feeds}
        session.engine.state(project.table(node), change=True).stamps = stamps_of(session.engine, archives)


def succeeds(session: Session, target: Target, node: Node, cursor: Cursor) -> bool:
    """Whether the node's table is up to date, and made only from ledgers that hold all that the cursor's did."""
    project = session.project
    current = {result.name for result in session.report.models if result.status in ("built", "unchanged")}
    models = (project.models[name] for name in project.graph.with_ancestors([node.name]) & project.models.keys())
    remade = all(model.name in current and not keeps_rows(model) for model in models if model.stores_rows)
    state = session.engine.state(project.table(node)).load
    if not remade or not plugins.capabilities(target).matches_rows or (isinstance(node, Feed) and not state.archive):
        return False
    return covers(session.engine, cursor.token, state.archive, state.begun)
