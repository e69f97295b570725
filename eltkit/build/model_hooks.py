"""dbt's hooks: pre_hook and post_hook on a model, and on-run-start and on-run-end."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import duckdb

from eltkit.build.model_sql import Renderer
from eltkit.build.staleness import digest
from eltkit.engine.connection import brief
from eltkit.engine.engine import Engine
from eltkit.errors import EltkitError, SourceLocation
from eltkit.hooks.sql import in_dry_run, run_statement
from eltkit.project.jinja_text import Template
from eltkit.project.models import Model
from eltkit.sql.analysis.tokens import tokenize
from eltkit.sql.text import literal, quote

_HIDING_MACROS = """
    SELECT function_name, parameters, macro_definition FROM duckdb_functions()
    QUALIFY NOT internal AND bool_or(internal) OVER (PARTITION BY lower(function_name)) ORDER BY ALL
"""


@dataclass(frozen=True)
class Statement:
    """One statement of a hook, with the place where the hook was written."""

    parsed: duckdb.Statement
    place: SourceLocation


def statements(
    renderer: Renderer, hooks: Iterable[Template], model: Model | None, incremental: bool = False
) -> Iterator[Statement]:
    """The hooks' statements. Each hook is rendered only after those before it have run. Call it in a transaction."""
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
    """Run one statement in the open transaction."""
    assert renderer.engine
    if sql := in_dry_run(statement.parsed) if renderer.invocation.dry_run else statement.parsed.query:
        try:
            run_statement(renderer.project, renderer.engine, sql)
        except duckdb.Error as error:
            raise EltkitError(f"hook: {brief(error)}", statement.place) from None


def run_start_hooks(renderer: Renderer) -> str | None:
    """Run on-run-start. Returns a digest of what it did that may change any query's result, if it did any such thing.

    That is the settings that it changed, the users' types, and its macros that hide a built-in function.
    """
    if not (engine := renderer.engine):
        return None
    changed: list[object] = []
    if renderer.project.run_hooks.get("on-run-start"):
        settings = "SELECT name, value FROM duckdb_settings() ORDER BY name"
        before = engine.rows(settings)
        ran = run_project_hooks(renderer, "on-run-start")
        changed = [setting for setting in engine.rows(settings) if setting not in before]
        if any(token.text.upper() in ("MACRO", "FUNCTION") for sql in ran for token in tokenize(sql)[:5]):
            changed += engine.rows(_HIDING_MACROS)
    own = "SELECT database_name, schema_name, type_name FROM duckdb_types() WHERE NOT internal ORDER BY ALL"
    types = [(name, _definition(engine, name)) for name in engine.rows(own)]
    return digest(changed, types) if changed or types else None


def _definition(engine: Engine, type: Sequence[str]) -> str:
    return str(engine.value(f"SELECT json_serialize_plan({literal(f'SELECT NULL::{_dotted(type)}')})"))


def _dotted(parts: Sequence[str]) -> str:
    return ".".join(map(quote, parts))


def run_project_hooks(renderer: Renderer, point: str) -> list[str]:
    """Run the hooks of `point`, and return their statements.

    Each statement has its own transaction, since one can write to only one database.
    """
    engine, ran = renderer.engine, []
    assert engine
    for hook in renderer.project.run_hooks.get(point, ()):
        with engine.transaction():
            found = list(statements(renderer, [hook], None))
        for statement in found:
            ran.append(statement.parsed.query)
            try:
                with engine.transaction():
                    execute(renderer, statement)
            except EltkitError as error:
                # A dry run attaches other databases so, and leaves out what would go to them.
                if not (renderer.invocation.dry_run and "attached in read-only mode" in str(error)):
                    raise
    engine.hook_state.keep()
    return ran
