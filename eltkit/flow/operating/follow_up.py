"""The end of a run, while the engine is still open: what `status` will show, letters that are owed, and retention."""

import time

from eltkit.engine.dues import clear_dues, open_dues
from eltkit.flow.loading.feed_tables import awaits_first_file
from eltkit.flow.publishing.hand_edits import update_checksums
from eltkit.flow.publishing.publish import is_pushed
from eltkit.flow.session import Session
from eltkit.history.retention import apply_retention
from eltkit.history.standings import Position, jobs_done, note_positions, note_success
from eltkit.project.feeds import Feed
from eltkit.project.node import Node
from eltkit.results import Check


def follow_up(session: Session) -> None:
    project, report, now = session.project, session.report, time.time()
    if Check("run") in session.checks:
        update_checksums(session)
    failed: dict[str, list[str]] = {}
    for table in (table for table in report.published if table.status == "failed"):
        failed.setdefault(table.table, []).append(table.target)
    nodes = [node for node in project.graph.nodes.values() if node.publish or node.operations.sla]
    note_positions(session.journal, {n.name: _position(session, n, failed.get(n.table, [])) for n in nodes}, now)
    for name in () if session.intake.watching else sorted(session.intake.touched):
        changed = project.table(project.graph.nodes[name]).id
        if session.delivered and not any(id == changed for id, _ in session.delivered):
            report.warn(
                "unpublished", f"A hook changed {name}, which this run did not publish. The next that selects it will."
            )
    built = {model.name for model in report.models if model.status == "built"}
    timed = {node.name for node in nodes if node.operations.sla and node.name in built}
    if timed := timed | jobs_done(project, report):
        note_success(session.journal, timed, now)
    if alerts := open_dues(session.engine, "alert"):
        from eltkit.history.outbox import Letter, Outbox

        Outbox(session.journal).post((Letter(**due.details["letter"]), due.details["to"]) for due in alerts)
        clear_dues(session.engine, alerts)
    if replies := open_dues(session.engine, "reply"):
        from eltkit.flow.operating.replies import answer

        answer(session, replies)
    report.notes += apply_retention(session.journal, project, now)


def _position(session: Session, node: Node, failed: list[str]) -> Position:
    if is_pushed(node):
        # It has no version to lag behind. It is late only while its last build there has failed.
        built = (t.target for t in session.report.published if t.table == node.table and t.status != "failed")
        return Position(0, dict.fromkeys(built, 0), failed)
    table, confirmed = session.project.table(node), session.delivered
    state = session.engine.state(table)
    targets = {
        name: confirmed[table.id, name] for name in session.project.profile.outputs if (table.id, name) in confirmed
    }
    empty = isinstance(node, Feed) and awaits_first_file(session, node)
    return Position(0 if empty else state.version, targets, failed)
