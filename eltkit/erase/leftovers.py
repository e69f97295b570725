"""Naming the copies of erased rows that a `forget` does not reach, though eltkit wrote them."""

from collections.abc import Iterator, Sequence

from eltkit.engine.engine import Engine
from eltkit.erase.rows import why_unusable
from eltkit.project.destinations import targets_of
from eltkit.project.names import TableName
from eltkit.project.node import Node
from eltkit.session import Session
from eltkit.sql.text import qualified


def warn_of_leftovers(session: Session, nodes: Sequence[Node], where: str) -> None:
    """`nodes` are the feeds whose rows were erased, and the models that read them."""
    project, engine, report = session.project, session.engine, session.report
    for node in nodes:
        state = engine.state(table := project.table(node))
        holders = state.followers.keys() & project.profile.outputs.keys()
        is_published = node.publish and engine.kind(table) == "TABLE"
        for name in sorted(holders - set(targets_of(project, node)) if is_published else ()):
            report.warn("unpublished", f"{name} holds the erased rows of {node.name} until a run with --target {name}.")
        for name in sorted(() if is_published else holders):
            cause = f"{name} may hold the erased rows of {node.name}, which is not published now."
            report.warn("kept", cause, advice="Drop its table there.")
        for name in sorted(holders if state.former else ()):
            if project.profile.output(name).type in ("file", "lake"):
                cause = (
                    f"{name} may hold the erased rows in the files of {state.former}, the former name of {node.name}."
                )
                report.warn("kept", cause, advice="Delete those files.")
    for table in _abandoned_copies(session, nodes, where):
        holders = engine.state(table).followers.keys() & project.profile.outputs.keys()
        elsewhere = f" Its copies in {', '.join(sorted(holders))} may too." if holders else ""
        cause = f"the table {table} belongs to no feed or model now, and may hold the erased rows.{elsewhere}"
        report.warn("kept", cause, advice=f"If it can go, run: {engine.command_to_drop(table)}")


def _abandoned_copies(session: Session, nodes: Sequence[Node], where: str) -> Iterator[TableName]:
    """The tables of nodes that have left the project, if they were made from these nodes or have a matching row."""
    project, engine = session.project, session.engine
    in_use = {project.table(node).id for node in project.graph.nodes.values()}
    left = {id: TableName(*id.split(".", 1)) for id in engine.saved_states().keys() - in_use}
    tables = [project.table(node) for node in nodes]
    sources = {table.id for table in tables}
    sources |= {TableName(own.schema, former).id for own in tables if (former := engine.state(own).former)}
    while more := {id for id in left.keys() - sources if not sources.isdisjoint(engine.state(left[id]).build.inputs)}:
        sources |= more
    for id, table in sorted(left.items()):
        if engine.kind(table) == "TABLE" and (id in sources or _has_match(engine, table, where)):
            yield table


def _has_match(engine: Engine, table: TableName, where: str) -> bool:
    rows = qualified(table)
    return not why_unusable(engine, rows, where) and bool(engine.rows(f"FROM {rows} WHERE ({where}\n) LIMIT 1"))
