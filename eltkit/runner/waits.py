"""What a reply, a `post` script or a `next` job waits for: the new rows, and those made from them, in each target."""

from collections.abc import Collection
from dataclasses import replace

from eltkit.engine.pending import Erasure, NextJob, PostScripts, Reply, Wait, pending_actions, update_pending
from eltkit.project.destinations import targets_of
from eltkit.project.node import Node
from eltkit.session import Session


def reply_waits(session: Session, node: Node, planned: Collection[str]) -> list[Wait]:
    """The node and the models of this run that read it, in the engine and in their targets."""
    project = session.project
    below = project.graph.with_descendants([node.name]) if node.name in project.graph.nodes else set()
    nodes = [node, *project.graph.in_order((below.intersection(planned) & project.models.keys()) - {node.name})]
    return [Wait(own.name, target) for own in nodes for target in ["", *targets_of(project, own)]]


def script_waits(session: Session, node: Node, planned: Collection[str], called: Collection[str]) -> list[Wait]:
    """As for a reply, but only what leads to a target. With no target, or in a dry run, a script need not wait.

    Nor does it wait for the models of a feed that is `called` after it, since those wait for the script.
    """
    graph = session.project.graph
    later = graph.with_descendants(called) - {node.name}
    waits = [wait for wait in reply_waits(session, node, planned) if wait.node not in later and not session.dry_run]
    published = graph.with_ancestors({wait.node for wait in waits if wait.target} & graph.nodes.keys())
    return [wait for wait in waits if wait.node in published]


def strike_out(session: Session, sound: Collection[str], ready: Collection[str]) -> None:
    """After a publish of the `ready` nodes. Those that are `sound` are up to date in the engine."""
    project, struck = session.project, dict[tuple[Wait, ...], list[Wait]]()
    outcomes = {(table.table, table.target): table.status for table in session.report.published}

    def remains(wait: Wait, unbuilt: set[str]) -> bool:
        if not (node := project.graph.nodes.get(wait.node)):
            return False
        if not wait.target:
            return wait.node not in sound or not unbuilt.isdisjoint(project.graph.with_ancestors([wait.node]))
        if wait.target not in project.profile.outputs or not node.publish:
            return False
        sent = wait.node in ready and wait.target in targets_of(project, node)
        return wait.node in unbuilt or not sent or outcomes.get((node.table, wait.target)) == "failed"

    actions = [
        action for action in pending_actions(session.engine, Reply, PostScripts, NextJob, Erasure) if action.waits
    ]
    for waits in {tuple(action.waits) for action in actions}:
        struck[waits] = []
        for wait in waits:
            if remains(wait, {own.node for own in struck[waits] if not own.target}):
                struck[waits].append(wait)
    left = ((action, struck[tuple(action.waits)]) for action in actions)
    update_pending(session.engine, [replace(action, waits=waits) for action, waits in left if waits != action.waits])
