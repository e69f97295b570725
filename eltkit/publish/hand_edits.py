"""Getting to the targets what another program has changed in a table that eltkit can't build again."""

from collections.abc import Collection
from pathlib import Path

from eltkit.engine import checksums
from eltkit.engine.external_writes import epoch
from eltkit.engine.receipts import receipts_of
from eltkit.project.models import keeps_rows
from eltkit.project.names import TableName
from eltkit.session import Session


def notice_hand_edits(session: Session, real: Path | None = None) -> None:
    """Call it before anything is loaded or built. A dry run's engine may be a copy of the `real` one."""
    feeds = {session.project.table(feed).id: feed for feed in session.project.feeds.values()}

    def note_edit(table: TableName) -> None:
        if feed := feeds.get(table.id):
            receipts_of(session.project, session.engine, feed).note_edit("another program")

    if session.engine_path or real:
        for table in checksums.notice_edits(
            session.engine, _guarded(session), epoch(session.engine_path or real), note_edit
        ):
            session.report.notes.append(
                f"Another program has changed {table.name}, so its targets are matched with it."
            )


def update_checksums(session: Session, sending: Collection[str] = ()) -> None:
    """For the feeds' tables, those that targets follow, and those of the nodes that are about to be sent."""
    checksums.complete(session.engine, _guarded(session, sending))


def _guarded(session: Session, sending: Collection[str] = ()) -> set[TableName]:
    project, targets = session.project, session.project.profile.outputs.keys()
    tables = ((node, project.table(node)) for node in project.graph.nodes.values() if keeps_rows(node))
    # A replay must know of an edit to a feed's table, whether or not any target follows it.
    always = {*sending, *project.feeds}
    return {table for node, table in tables if node.name in always or targets & session.engine.state(table).followers}
