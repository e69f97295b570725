"""Statements that a project's author wrote, in a hook or for `run_query`: what they change, and their dry run."""

import re
from collections.abc import Iterator
from pathlib import Path

import duckdb
from duckdb import StatementType

from eltkit.engine import schema
from eltkit.engine.connection import CATALOG
from eltkit.engine.engine import Engine
from eltkit.project.dbt_objects import QueryResult
from eltkit.project.feeds import Feed
from eltkit.project.node import Node
from eltkit.project.project import Project
from eltkit.sql.text import qualified

# Most statements have none of these words, and so need no tokeniser.
_WRITING = re.compile(r"\b(into|update|delete|truncate|copy|alter|drop|replace)\b", re.IGNORECASE)
_QUERIES = (StatementType.SELECT, StatementType.EXPLAIN, StatementType.PRAGMA, StatementType.CALL, StatementType.MULTI)
_DEFINING = re.compile(
    r"\A(?:\s|--[^\n]*|/\*.*?\*/)*+(create|alter|drop|import|copy)\b.*\b(table|view|schema|database)\b",
    re.IGNORECASE | re.DOTALL,
)


def only_reads(statement: duckdb.Statement) -> bool:
    if statement.type not in _QUERIES or not _WRITING.search(statement.query):
        return statement.type in _QUERIES
    from eltkit.sql.writes import writes

    return not any(writes(statement.query)) and not exports(statement)


def exports(statement: duckdb.Statement) -> bool:
    """Whether it writes a file or another database, which no rollback takes back."""
    if statement.type not in (StatementType.COPY, StatementType.PRAGMA):
        return statement.type == StatementType.EXPORT
    from eltkit.sql.writes import copies_out

    return copies_out(statement.query)


def in_dry_run(statement: duckdb.Statement) -> str | None:
    """The SQL that a dry run takes in its place, if any."""
    if statement.type == StatementType.ATTACH:
        from eltkit.sql.writes import harmless_attach

        return harmless_attach(statement.query, lambda path: Path(path).expanduser().exists())
    return None if exports(statement) else statement.query


def written_nodes(project: Project, engine: Engine, sql: str) -> Iterator[tuple[Node, bool]]:
    """Each feed or model whose table the statement writes to, and whether it alters, replaces or drops that."""
    if not _WRITING.search(sql):
        return
    from eltkit.sql.writes import writes

    for write in writes(sql):
        for node in (node for node in project.graph.nodes.values() if node.table.lower() == write.parts[-1]):
            table = project.table(node)
            if write.parts[-2:-1] in ((), (table.schema.lower(),), (CATALOG,)) and engine.kind(table):
                yield node, write.redefines


def run_statement(project: Project, engine: Engine, sql: str, touched: set[str] | None = None) -> QueryResult:
    """Run one statement of any hook or template, in a transaction. The nodes that it changes are added to `touched`.

    What it does to their tables is logged for the models and targets that follow, and must leave their keys unique.
    """
    written, result = [node for node, _ in written_nodes(project, engine, sql)], QueryResult([], [])
    if written and not _DEFINING.search(sql):
        from eltkit.engine.edits import edit

        written = written if edit(engine, sql, {project.table(node) for node in written}) else []
    else:
        result = fetch(engine, sql)
        if _DEFINING.search(sql):
            engine.reread_catalog()
        written = [node for node, _ in written_nodes(project, engine, sql)]
        for node in written:
            _follow_definition(project, engine, node)
    if touched is not None:
        touched.update(node.name for node in written)
    return result


def _follow_definition(project: Project, engine: Engine, node: Node) -> None:
    from eltkit.engine.edits import distrust

    distrust(engine, table := project.table(node))
    columns = engine.describe(qualified(table))
    if not isinstance(node, Feed) and [list(column) for column in columns] != engine.state(table).columns:
        schema.remember(engine, table, columns, node.strategy, from_files=False)


def fetch(engine: Engine, sql: str) -> QueryResult:
    cursor = engine.connection.execute(sql)
    return QueryResult([column[0] for column in cursor.description or ()], cursor.fetchall())
