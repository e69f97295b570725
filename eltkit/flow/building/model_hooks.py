"""dbt's hooks: pre_hook and post_hook on a model, and on-run-start and on-run-end."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import duckdb

from eltkit.engine import schema
from eltkit.engine.changes import ChangeLog
from eltkit.engine.connection import brief
from eltkit.errors import EltkitError, Place
from eltkit.flow.building.model_sql import Renderer, exports
from eltkit.project.feeds import Feed
from eltkit.project.jinja_text import Template
from eltkit.project.models import Model


@dataclass(frozen=True)
class Statement:
    """One that `exports` writes a file, which no rollback takes back. `written` has the tables' bare names."""

    sql: str
    place: Place
    exports: bool
    written: frozenset[str]


def statements(
    renderer: Renderer, hooks: Iterable[Template], model: Model | None, incremental: bool = False
) -> Iterator[Statement]:
    """Each hook is rendered once those before it have been taken."""
    assert renderer.engine
    kinds = duckdb.StatementType
    for hook in hooks:
        try:
            parsed = renderer.engine.connection.extract_statements(
                renderer.render(hook, model, incremental=incremental)
            )
        except duckdb.Error as error:
            raise EltkitError(f"hook: {brief(error)}", hook.place) from None
        for found in parsed:
            if found.type == kinds.TRANSACTION and model:
                raise EltkitError("a hook can't begin or commit: it is inside the model's transaction.", hook.place)
            if found.type != kinds.TRANSACTION:
                from eltkit.sql.writes import writes

                written = frozenset(write.parts[-1] for write in writes(found.query))
                yield Statement(found.query, hook.place, exports(found), written)


def execute(renderer: Renderer, statement: Statement, *, dry_run: bool) -> None:
    """Call it in a transaction. A table that it writes to counts as changed throughout."""
    engine, project = renderer.engine, renderer.project
    assert engine
    if dry_run and statement.exports:
        return
    try:
        engine.connection.execute(statement.sql).fetchall()
    except duckdb.Error as error:
        raise EltkitError(f"hook: {brief(error)}", statement.place) from None
    engine.reread_catalog()
    for node in project.graph.nodes.values():
        if node.table.lower() in statement.written and engine.kind(table := project.table(node)):
            ChangeLog(engine, table).begin_afresh()
            columns = engine.describe(str(renderer.relation(node)))
            if not isinstance(node, Feed) and [list(column) for column in columns] != engine.state(table).columns:
                schema.remember(engine, table, columns, node.strategy, from_files=False)


def run_project_hooks(renderer: Renderer, point: str, *, dry_run: bool) -> None:
    assert renderer.engine
    for statement in statements(renderer, renderer.project.run_hooks.get(point, ()), None):
        with renderer.engine.transaction():
            execute(renderer, statement, dry_run=dry_run)
