"""Running SQL in the engine, or calling one macro for the sake of its queries, as dbt's run-operation does."""

from collections.abc import Callable, Mapping
from contextlib import ExitStack
from typing import Any

import duckdb

from eltkit.build.model_sql import Renderer
from eltkit.engine.connection import brief
from eltkit.engine.engine import Engine
from eltkit.errors import EltkitError, ProjectError, SourceLocation, UsageError, suggest
from eltkit.project.dbt.context import Names
from eltkit.project.dbt.objects import QueryResult, call_macro
from eltkit.project.dbt.scope import Scope
from eltkit.project.jinja_text import Template, blaming
from eltkit.sql.analysis.tokens import tokenize


def find_macro(scope: Scope, name: str) -> tuple[str, str, SourceLocation]:
    """The package, name and file of a macro. A bare name is looked for in the project, and then in its packages."""
    packages = scope.packages
    wanted, _, bare = name.rpartition(".")
    for package, macros in packages.items():
        if wanted in ("", package) and bare in macros:
            return package, bare, macros[bare].place
    known = [f"{package}.{macro}" if wanted else macro for package, macros in packages.items() for macro in macros]
    raise UsageError(f'there is no macro "{name}".{suggest(name, known)}')


def run_macro(renderer: Renderer, name: str, arguments: Mapping[str, Any]) -> None:
    """Call a macro. If it fails, whatever it has written since its last COMMIT is undone."""
    package, bare, place = find_macro(renderer.project.scope, name)
    _operate(renderer, place, lambda names: call_macro(names[package][bare], **arguments))


def run_sql(renderer: Renderer, sql: str) -> None:
    """Render and run statements, in the same kind of transaction as a macro's."""
    template = Template(sql, SourceLocation("--sql"))

    def execute(names: Names) -> None:
        assert names.query
        names.query(template.render(names))

    _operate(renderer, template.place, execute)


def _operate(renderer: Renderer, place: SourceLocation, operation: Callable[[Names], object]) -> None:
    engine = renderer.engine
    assert engine

    def call(names: Names) -> str:
        assert names.query
        names.query = _with_transactions(names.query, engine, transaction)
        with blaming(place, names):
            operation(names)
        return ""

    try:
        with ExitStack() as transaction:
            transaction.enter_context(engine.transaction())
            renderer.render(Template("", place), produce=call)
    except ProjectError as error:
        two_databases = "single transaction can only write" in str(error)
        advice = "Put run_query('commit') between the writes to each database." if two_databases else None
        raise EltkitError(str(error), advice=advice) from None


def _with_transactions(
    query: Callable[[str], QueryResult], engine: Engine, transaction: ExitStack
) -> Callable[[str], QueryResult]:
    """Let a macro end the open transaction, which a model's template may not. Another then begins."""

    def run(sql: str) -> QueryResult:
        try:
            statements = engine.connection.extract_statements(sql)
        except duckdb.Error as error:
            raise ValueError(f"run_query: {brief(error)}") from None
        if all(statement.type != duckdb.StatementType.TRANSACTION for statement in statements):
            return query(sql)
        result = QueryResult([], [])
        for statement in statements:
            if statement.type != duckdb.StatementType.TRANSACTION:
                result = query(statement.query)
            elif tokenize(statement.query)[0].text.lower() in ("rollback", "abort"):
                engine.start_over()
            else:
                transaction.close()
                transaction.enter_context(engine.transaction())
        return result

    return run
