"""Running a SQL hook in the engine's open transaction."""

import threading
from collections.abc import Sequence
from typing import Any

import duckdb

from eltkit.engine.changes import ChangeLog
from eltkit.engine.connection import prepare
from eltkit.errors import EltkitError
from eltkit.flow.session import Session
from eltkit.project.names import TableName
from eltkit.sql.writes import writes

KEPT_ROWS = 1000
Rows = list[dict[str, str | None]]
_QUERY, _SET = duckdb.StatementType.SELECT, duckdb.StatementType.SET


def run_sql(session: Session, script: str, seconds: float) -> Rows:
    """The first rows of its queries. Raises duckdb.InterruptException once it has taken `seconds`."""
    connection, rows, done = session.engine.connection, Rows(), threading.Event()

    def interrupt() -> None:
        # Repeatedly, since one that comes between two statements is lost.
        if not done.wait(seconds):
            while not done.wait(0.02):
                connection.interrupt()

    timer = threading.Thread(target=interrupt, daemon=True)
    timer.start()
    changed: set[TableName] = set()
    try:
        for statement in connection.extract_statements(script):
            if statement.type == duckdb.StatementType.TRANSACTION:
                raise EltkitError("it runs inside a transaction already. Remove its BEGIN, COMMIT or ROLLBACK")
            if session.dry_run and statement.type.name in ("COPY", "EXPORT") and not any(writes(statement.query)):
                continue
            managed = _managed(session, statement.query)
            if statement.type == _QUERY and not any(writes(statement.query)):
                # As text, which every type has, whatever Python lacks.
                answer = connection.sql(statement.query).limit(KEPT_ROWS).project("COLUMNS(*)::VARCHAR")
                rows += as_texts(answer.columns, answer.fetchall())
            else:
                found = connection.execute(statement).fetchall()
                if not (found == [(0,)] and connection.description[0][0] == "Count"):
                    changed |= managed
            if statement.type == _SET:
                prepare(connection)
    finally:
        done.set()
        timer.join()
    for table in changed:
        # Which rows changed is not known, so targets and models take the whole table again.
        ChangeLog(session.engine, table).begin_afresh()
    return rows[:KEPT_ROWS]


def as_texts(names: Sequence[str], rows: Sequence[Sequence[Any]]) -> Rows:
    return [{name: None if cell is None else str(cell) for name, cell in zip(names, row, strict=True)} for row in rows]


def _managed(session: Session, statement: str) -> set[TableName]:
    """The tables of feeds and models that a statement writes to."""
    project, found = session.project, set()
    for write in writes(statement):
        for node in (node for node in project.graph.nodes.values() if node.table.lower() == write.parts[-1]):
            table = project.table(node)
            if write.parts[-2:-1] in ((), (table.schema.lower(),), ("eltkit_engine",)) and session.engine.kind(table):
                if write.redefines:
                    raise EltkitError(f"it alters or drops the table of {node.name}, which only eltkit may do")
                found.add(table)
    return found
