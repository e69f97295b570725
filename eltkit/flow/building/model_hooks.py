"""dbt's hooks: pre_hook and post_hook on a model, and on-run-start and on-run-end."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import duckdb

from eltkit.engine.connection import brief
from eltkit.errors import EltkitError, Place
from eltkit.flow.building.model_sql import Renderer
from eltkit.flow.statements import in_dry_run, run_statement
from eltkit.project.jinja_text import Template
from eltkit.project.models import Model


@dataclass(frozen=True)
class Statement:
    parsed: duckdb.Statement
    place: Place


def statements(
    renderer: Renderer, hooks: Iterable[Template], model: Model | None, incremental: bool = False
) -> Iterator[Statement]:
    """Each hook is rendered once those before it have been taken. Call it in a transaction."""
    assert renderer.engine
    for hook in hooks:
        sql = renderer.render(hook, model, incremental=incremental)
        try:
            found = renderer.engine.connection.extract_statements(sql)
        except duckdb.Error as error:
            raise EltkitError(f"hook: {brief(error)}", hook.place) from None
        for parsed in found:
            if parsed.type != duckdb.StatementType.TRANSACTION:
                yield Statement(parsed, hook.place)
            elif model:
                raise EltkitError("a hook can't begin or commit: it is inside the model's transaction.", hook.place)


def execute(renderer: Renderer, statement: Statement) -> None:
    """Call it in a transaction."""
    assert renderer.engine
    if sql := in_dry_run(statement.parsed) if renderer.invocation.dry_run else statement.parsed.query:
        try:
            run_statement(renderer.project, renderer.engine, sql)
        except duckdb.Error as error:
            raise EltkitError(f"hook: {brief(error)}", statement.place) from None


def run_project_hooks(renderer: Renderer, point: str) -> None:
    """Each statement has its own transaction, since one can write to only one database."""
    engine = renderer.engine
    assert engine
    for hook in renderer.project.run_hooks.get(point, ()):
        with engine.transaction():
            found = list(statements(renderer, [hook], None))
        for statement in found:
            try:
                with engine.transaction():
                    execute(renderer, statement)
            except EltkitError as error:
                # A dry run attaches other databases so, and leaves out what would go to them.
                if not (renderer.invocation.dry_run and "attached in read-only mode" in str(error)):
                    raise
