"""Running the SQL that a project's author wrote, in any kind of hook or for `run_query`."""

import re
import threading
from collections import ChainMap
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

import duckdb
from duckdb import StatementType

from eltkit.engine import schema
from eltkit.engine.connection import CATALOG, prepare
from eltkit.engine.engine import Engine
from eltkit.engine.receipts import receipts_of
from eltkit.errors import EltkitError, SourceLocation
from eltkit.project.dbt.context import Names
from eltkit.project.dbt.objects import QueryResult, Relation
from eltkit.project.feeds import Feed
from eltkit.project.hooks import SHAPING, Hook
from eltkit.project.node import Node
from eltkit.project.project import Project
from eltkit.session import Session
from eltkit.sql.analysis.tokens import changes_catalog, may_write, tokenize
from eltkit.sql.text import qualified

KEPT_ROWS = 1000
Rows = list[dict[str, str | None]]
_QUERIES = (StatementType.SELECT, StatementType.EXPLAIN, StatementType.PRAGMA, StatementType.CALL, StatementType.MULTI)


def only_reads(statement: duckdb.Statement) -> bool:
    if statement.type not in _QUERIES or not may_write(statement.query):
        return statement.type in _QUERIES
    from eltkit.sql.analysis.writes import writes

    return not any(writes(statement.query)) and not exports(statement)


def exports(statement: duckdb.Statement) -> bool:
    """Whether it writes a file or another database, which no rollback takes back."""
    if statement.type not in (StatementType.COPY, StatementType.PRAGMA):
        return statement.type == StatementType.EXPORT
    from eltkit.sql.analysis.writes import copies_out

    return copies_out(statement.query)


def in_dry_run(statement: duckdb.Statement) -> str | None:
    """The SQL that a dry run takes in its place, if any."""
    if statement.type == StatementType.ATTACH:
        from eltkit.sql.analysis.writes import harmless_attach

        return harmless_attach(statement.query, lambda path: Path(path).expanduser().exists())
    return None if exports(statement) else statement.query


def written_nodes(project: Project, engine: Engine, sql: str) -> Iterator[tuple[Node, bool]]:
    """Each feed or model whose table the statement writes to, and whether it alters, replaces or drops that."""
    if not may_write(sql):
        return
    from eltkit.sql.analysis.writes import writes

    for write in writes(sql):
        for node in (node for node in project.graph.nodes.values() if node.table.lower() == write.parts[-1]):
            table = project.table(node)
            if write.parts[-2:-1] in ((), (table.schema.lower(),), (CATALOG,)) and engine.kind(table):
                yield node, write.redefines


def run_statement(
    project: Project, engine: Engine, sql: str, touched: set[str] | None = None, hook: Hook | None = None
) -> QueryResult:
    """Run one statement of any hook or template, in a transaction. The nodes that it changes are added to `touched`.

    What it does to their tables is logged for the models and targets that follow, and must leave their keys unique.
    """
    written, result = [node for node, _ in written_nodes(project, engine, sql)], QueryResult([], [])
    defines = changes_catalog(sql)
    if written and tokenize(sql)[0].text.upper() == "PREPARE":
        raise EltkitError(f"a prepared statement can't write to {written[0].name}, since its change would go unseen.")
    engine.distrust_sources()
    if written and not defines:
        from eltkit.engine.edits import edit

        written = written if edit(engine, sql, {project.table(node) for node in written}) else []
    else:
        # A table that was dropped may come back by any statement, such as the renaming of another.
        missing = _dropped_nodes(project, engine, sql) if defines else []
        result = fetch(engine, sql)
        if defines:
            engine.reread_catalog()
        written = [node for node, _ in written_nodes(project, engine, sql)]
        written += [node for node in missing if node not in written and engine.kind(project.table(node))]
        for node in written:
            _follow_definition(project, engine, node)
    for feed in (node for node in written if isinstance(node, Feed)):
        # A replay runs the feed's own shaping hooks again, and so undoes nothing that they did.
        if not (hook and hook.node == feed.name and hook.point in SHAPING):
            receipts_of(project, engine, feed).note_edit(hook.path if hook else "a hook")
    if touched is not None:
        touched.update(node.name for node in written)
    return result


def _dropped_nodes(project: Project, engine: Engine, sql: str) -> list[Node]:
    """Those that the statement may name, and whose tables have gone."""
    text = sql.lower().replace('""', '"')
    named = (node for node in project.graph.nodes.values() if node.table.lower() in text)
    return [node for node in named if not engine.kind(table := project.table(node)) and engine.state(table).columns]


def _follow_definition(project: Project, engine: Engine, node: Node) -> None:
    from eltkit.engine.edits import distrust

    distrust(engine, table := project.table(node))
    columns = engine.describe(qualified(table))
    if not isinstance(node, Feed) and [list(column) for column in columns] != engine.state(table).columns:
        schema.remember(engine, table, columns, node.strategy, from_files=False)


def fetch(engine: Engine, sql: str) -> QueryResult:
    engine.hook_state.note(sql)
    cursor = engine.connection.execute(sql)
    return QueryResult([column[0] for column in cursor.description or ()], cursor.fetchall())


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
    table_sql: Callable[[Node], str],
    literal: Callable[[object], str],
) -> str:
    """A hook's SQL. `tables` are `this` and `staged`. `table_sql` and `literal` write in the dialect where it runs."""
    from eltkit.project.jinja import blaming, compile_template, run

    project = session.project

    def ref(name: str) -> Relation:
        node = project.graph.nodes[name]
        return Relation(node.schema, node.table, text=table_sql(node))

    context = {name: sql for name, sql in tables.items() if sql} | {
        "filename": "NULL" if subject.name is None else _inert(subject.name, literal),
        "file_id": "NULL" if subject.file_id is None else subject.file_id,
        "run_id": session.journal.run_id,
    }
    names = ChainMap[str, Any](context, cast(Any, Names(project.scope, hook.node, ref=ref)))
    with blaming(hook.path):
        return run(compile_template(hook.text, SourceLocation(hook.path)), names)[0]


def _inert(text: str, literal: Callable[[object], str]) -> str:
    """SQL for a text that is safe even in a comment or a $$ block, which quotes alone don't ensure."""
    parts = re.split(r"([$\\\x00-\x1f])", text)
    sql = " || ".join(f"chr({ord(part)})" if at % 2 else literal(part) for at, part in enumerate(parts) if part)
    return f"({sql})" if len(parts) > 1 else sql


def run_sql(session: Session, hook: Hook, script: str, changed: set[str], admits: Callable[[str], bool]) -> Rows:
    """Run a hook's script, and return the first rows of its queries. The nodes that it writes to join `changed`.

    Any other statement runs only if `admits` it. Raises duckdb.InterruptException at the hook's time limit.
    """
    connection, rows, done = session.engine.connection, Rows(), threading.Event()

    def interrupt() -> None:
        # Repeatedly, since one that comes between two statements is lost.
        if not done.wait(hook.timeout):
            while not done.wait(0.02):
                connection.interrupt()

    timer = threading.Thread(target=interrupt, daemon=True)
    timer.start()
    try:
        for statement in connection.extract_statements(script):
            if statement.type == StatementType.TRANSACTION:
                raise EltkitError("it runs inside a transaction already. Remove its BEGIN, COMMIT or ROLLBACK")
            if not (sql := in_dry_run(statement) if session.dry_run else statement.query):
                continue
            if statement.type == StatementType.SELECT and only_reads(statement):
                # As text, which every type has, whatever Python lacks.
                answer = connection.sql(sql).project("COLUMNS(*)::VARCHAR").limit(KEPT_ROWS)
                rows += as_texts(answer.columns, answer.fetchall())
                continue
            _refuse_redefinition(session, sql)
            if admits(sql):
                run_statement(session.project, session.engine, sql, changed, hook)
            if statement.type == StatementType.SET:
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
