"""Getting to the targets what another program has changed in a table that eltkit can't build again."""

from collections.abc import Collection

from eltkit.engine import checksums
from eltkit.engine.external_writes import epoch
from eltkit.project.models import Model
from eltkit.project.names import TableName
from eltkit.project.node import Node
from eltkit.session import Session


def notice_hand_edits(session: Session) -> None:
    """Call it before anything is loaded or built."""
    if session.engine_path:
        for table in checksums.notice_edits(session.engine, _guarded(session), epoch(session.engine_path)):
            session.report.notes.append(
                f"Another program has changed {table.name}, so its targets are matched with it."
            )


def update_checksums(session: Session, sending: Collection[str] = ()) -> None:
    """For the tables that targets follow, and those of the nodes that are about to be sent."""
    checksums.complete(session.engine, _guarded(session, sending))


def _guarded(session: Session, sending: Collection[str] = ()) -> set[TableName]:
    project, targets = session.project, session.project.profile.outputs.keys()
    tables = ((node, project.table(node)) for node in project.graph.nodes.values() if _keeps_rows(node))
    return {table for node, table in tables if node.name in sending or targets & session.engine.state(table).followers}


def _keeps_rows(node: Node) -> bool:
    """Any other model is built again after an edit, which undoes it."""
    if not isinstance(node, Model):
        return True
    incremental = node.incremental and node.incremental.method != "partitions"
    return bool(incremental or node.snapshot or node.strategy.mode == "scd2")
