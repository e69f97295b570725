"""Running a SQL hook in the engine's open transaction."""

import re
import threading
from collections import ChainMap
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

import duckdb

from eltkit.engine.connection import prepare
from eltkit.errors import EltkitError, Place
from eltkit.flow.session import Session
from eltkit.flow.statements import in_dry_run, only_reads, run_statement, written_nodes
from eltkit.project.context import Names
from eltkit.project.dbt_objects import Relation
from eltkit.project.hooks import Hook
from eltkit.project.jinja import blaming, compile_template, run
from eltkit.project.node import Node

KEPT_ROWS = 1000
Rows = list[dict[str, str | None]]
_QUERY, _SET = duckdb.StatementType.SELECT, duckdb.StatementType.SET


@dataclass(frozen=True)
class Subject:
    """The file that hooks run for. A model or a plain job has none. If `path` is a copy, the file is in `folder`."""

    name: str | None = None
    path: Path | None = None
    file_id: int | None = None
    folder: Path | None = None


NO_FILE = Subject()


def render(
    session: Session,
    hook: Hook,
    subject: Subject,
    tables: Mapping[str, str | None],
    spelt: Callable[[Node], str],
    literal: Callable[[object], str],
) -> str:
    """`tables` are `this` and `staged`. `spelt` and `literal` write a node's table and a text for where it runs."""
    project = session.project

    def ref(name: str) -> Relation:
        node = project.graph.nodes[name]
        return Relation(node.schema, node.table, text=spelt(node))

    context = {name: sql for name, sql in tables.items() if sql} | {
        "filename": "NULL" if subject.name is None else _inert(subject.name, literal),
        "file_id": "NULL" if subject.file_id is None else subject.file_id,
        "run_id": session.journal.run_id,
    }
    names = ChainMap[str, Any](context, cast(Any, Names(project.scope, hook.node, ref=ref)))
    with blaming(hook.path):
        return run(compile_template(hook.text, Place(hook.path)), names)[0]


def _inert(text: str, literal: Callable[[object], str]) -> str:
    """A text that stays one even in a comment or a $$ block, which quotes alone don't ensure."""
    parts = re.split(r"([$\\\x00-\x1f])", text)
    sql = " || ".join(f"chr({ord(part)})" if at % 2 else literal(part) for at, part in enumerate(parts) if part)
    return f"({sql})" if len(parts) > 1 else sql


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
    try:
        for statement in connection.extract_statements(script):
            if statement.type == duckdb.StatementType.TRANSACTION:
                raise EltkitError("it runs inside a transaction already. Remove its BEGIN, COMMIT or ROLLBACK")
            if not (sql := in_dry_run(statement) if session.dry_run else statement.query):
                continue
            if statement.type == _QUERY and only_reads(statement):
                # As text, which every type has, whatever Python lacks.
                answer = connection.sql(sql).project("COLUMNS(*)::VARCHAR").limit(KEPT_ROWS)
                rows += as_texts(answer.columns, answer.fetchall())
                continue
            _refuse_redefinition(session, sql)
            run_statement(session.project, session.engine, sql, session.intake.touched)
            if statement.type == _SET:
                prepare(connection)
    finally:
        done.set()
        timer.join()
    session.engine.run_checks()
    return rows[:KEPT_ROWS]


def as_texts(names: Sequence[str], rows: Sequence[Sequence[Any]]) -> Rows:
    return [{name: None if cell is None else str(cell) for name, cell in zip(names, row, strict=True)} for row in rows]


def _refuse_redefinition(session: Session, statement: str) -> None:
    for node, redefines in written_nodes(session.project, session.engine, statement):
        if redefines:
            raise EltkitError(f"it alters or drops the table of {node.name}, which only eltkit may do")
