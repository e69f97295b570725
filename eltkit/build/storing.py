"""Writing one model's table inside the open transaction: its hooks, its rows, and the checks on its columns."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import duckdb

from eltkit.build import contracts, incremental, materialize, model_hooks
from eltkit.build.external import Export
from eltkit.build.following import WholeRebuildError
from eltkit.build.job import Job
from eltkit.build.model_sql import Renderer, located
from eltkit.build.outside import rows_digest
from eltkit.build.python_models import PYTHON_RESULT, run_python
from eltkit.build.snapshots import snapshot
from eltkit.engine.digests import signature
from eltkit.engine.table import Table
from eltkit.hooks.sql import exports
from eltkit.project.external import External
from eltkit.project.models import Model
from eltkit.project.project import Project
from eltkit.sql.staging import STAGED
from eltkit.sql.text import literal, quote

if TYPE_CHECKING:
    from eltkit.hooks.executor import Hooks

Step = Callable[[], object]


def write_model(job: Job, renderer: Renderer, hooks: "Hooks | None", stack: ExitStack) -> list[Step]:
    """Run the model's hooks and store its rows.

    Returns the steps that wait for the tests, having no rollback: putting an external model's files in place, and the
    post hooks from the first that writes a file onward. `stack` must stay open until they are done.
    """
    project, engine, model = renderer.project, renderer.engine, job.model
    assert engine and model and job.sql is not None
    table, token = Table(engine, job.table, model.strategy, from_files=False), engine.state(job.table).token
    materialize.protect_stored_rows(table, model)
    if job.sql.writes:
        # While the job was planned, those statements were only rehearsed.
        job.sql = renderer.model(model, incremental=job.continues)
    for statement in model_hooks.statements(renderer, model.config.get("pre_hook", ()), model, job.continues):
        model_hooks.execute(renderer, statement)
    if hooks:
        hooks.sql("pre")
    steps = _produce(job, renderer, table, hooks, stack)
    if any(signature(path) != before for path, before in job.files.items()):
        # It is not known which content was read, so the next run builds it again.
        job.build = replace(job.build, inputs={})
    if model.incremental or model.snapshot or model.strategy.unique_key:
        engine.execute(f"DROP TABLE IF EXISTS {STAGED}")
    if renderer.invocation.dry_run and model.incremental and not job.continues and not model.script:
        _try_next_run(renderer, model)
    job.warnings += _repeated_columns(table, "" if model.script else job.sql)
    contracts.enforce(project, model, table)
    _persist_docs(project, model, table)
    if model.materialized == "view":
        # Views over it, and its own tests, are judged by what it is now.
        engine.state(job.table, change=True).build = replace(job.build, token=engine.state(job.table).token)
    if hooks:
        hooks.sql("post")
    later: list[model_hooks.Statement] = []
    for statement in model_hooks.statements(renderer, model.config.get("post_hook", ()), model, job.continues):
        if later or exports(statement.parsed):
            later.append(statement)
        else:
            model_hooks.execute(renderer, statement)
    engine.run_checks()
    # A post hook may have dropped the table.
    if model.stores_rows and (job.result.rows is None or model.has_hooks or hooks) and engine.kind(job.table):
        job.result.rows = table.count()
    if job.routine and (not model.stores_rows or engine.state(job.table).token == token):
        job.result.status, job.result.reason = "unchanged", None
    return [*steps, *(partial(model_hooks.execute, renderer, statement) for statement in later)]


def _produce(job: Job, renderer: Renderer, table: Table, hooks: "Hooks | None", stack: ExitStack) -> list[Step]:
    """Work out the model's rows, by its SQL or its Python, and store them."""
    model, steps = job.model, list[Step]()
    assert model and job.sql is not None
    if model.script:
        job.sql = run_python(renderer, model, incremental=job.continues)
    sql = hooks.staged_query(job.sql) if hooks else job.sql
    sql = sql if job.partitions else contracts.in_order(renderer.project, model, table.engine, sql)
    if model.external:
        export = _export(job, renderer, model.external, stack)
        sql = export.write(sql)
        steps.append(lambda: setattr(job, "build", export.finish(job.build)))
    _store(renderer.project, job, model, table, sql)
    if model.script:
        table.engine.execute(f"DROP TABLE {PYTHON_RESULT}")
    return steps


def _export(job: Job, renderer: Renderer, settings: External, stack: ExitStack) -> Export:
    """The files are drafted in the project's target folder, from where they can usually be moved without a copy."""
    from tempfile import TemporaryDirectory

    project, engine, dry_run = renderer.project, renderer.engine, renderer.invocation.dry_run
    assert engine
    if folder := None if dry_run else project.root / project.target_path:
        folder.mkdir(parents=True, exist_ok=True)
    aside = Path(stack.enter_context(TemporaryDirectory(prefix=".external-", dir=folder)))
    return Export(engine, project.root, settings, aside, None if dry_run else engine.state(job.table).build.exported)


def _try_next_run(renderer: Renderer, model: Model) -> None:
    """Check the SQL inside is_incremental(). A first build skips it, so CI would otherwise pass a mistake there."""
    assert renderer.engine
    sql = replace(renderer, engine=None).model(model, incremental=True)
    # What a template makes of a query's answer may not be valid SQL while the tables are empty.
    if "is_incremental" in sql.used and not sql.partial:
        try:
            renderer.engine.execute(f"SELECT * FROM ({sql}\n) LIMIT 0")
        except duckdb.Error as error:
            raise located(sql, error) from None


def _store(project: Project, job: Job, model: Model, table: Table, sql: str) -> None:
    """Put the rows of `sql` in the table, as the model's config says."""
    result = job.result
    if _follow(job, table):
        return
    if model.kind == "seed":
        # Only now, since Arrow is slow to import.
        from eltkit.build.seeds import seed_query

        query = seed_query(project, table.engine, model, as_stored=not job.build.dbt_types)
        job.warnings += query.warnings
        _replace(job, table, query.sql)
    elif model.materialized == "view":
        table.engine.hook_state.require_lasting_variables(sql)
        materialize.create_view(table, sql)
    elif model.snapshot:
        snapshot(table, model.snapshot, sql, result)
    elif job.partitions:
        job.partitions.build(table, sql, result, refresh=not job.continues)
        job.build = replace(job.build, locality=job.partitions.locality, input_versions=job.partitions.follow_inputs())
    elif model.incremental and model.strategy.mode != "scd2":
        if job.continues:
            job.warnings += incremental.extend(table, model.incremental, sql, result)
        else:
            incremental.start(table, model.incremental, sql, result)
    elif model.strategy.unique_key and model.strategy.mode == "replace":
        materialize.replace_by_key(table, sql, result, ordered=job.ordered, afresh=model.has_hooks)
    elif model.strategy.unique_key:
        materialize.merge(table, materialize.stage(table, sql), result, anew=True)
    else:
        _replace(job, table, sql)


def _follow(job: Job, table: Table) -> bool:
    """Change just the rows that the inputs' changes reach, if the job can. Returns whether it did."""
    if not job.following:
        return False
    before = table.engine.state(table.name).build
    try:
        job.following.build(table, job.result)
    except WholeRebuildError as cause:
        job.rebuild_whole(cause)
        return False
    if table.engine.state(table.name).token == before.token:
        job.build = replace(job.build, content=before.content)
    return True


def _replace(job: Job, table: Table, sql: str) -> None:
    """Replace the table's rows. If they are found to be the same, it keeps its version, and its readers are spared."""
    state, content = table.engine.state(table.name), None
    token, earlier = state.token, state.build.content
    if job.content and not materialize.logs_differences(table, state.build.rows):
        content = materialize.replace_by_digest(table, sql, job.result, job.content, ordered=job.ordered)
    else:
        materialize.replace(table, sql, job.result, compare=job.routine, ordered=job.ordered)
        content = rows_digest(table.engine, table.sql, in_order=job.ordered) if job.digested or earlier else None
        if earlier and content != earlier and state.token == token:
            # Another program had put these very rows there, but the version still stands for the earlier ones.
            materialize.note_new_definition(table)
    job.build = replace(job.build, content=content if job.digested else None)


def _repeated_columns(table: Table, sql: str) -> list[str]:
    """A warning, if DuckDB has numbered a column because the query gives its name twice."""
    names = [name.lower() for name, _ in table.engine.state(table.name).columns]
    numbered = [name for name in names if name.endswith("_1") and name[:-2] in names and name not in sql]
    if not numbered or not sql:
        return []
    # Only a query's own result keeps the names as they were written.
    given = [column[0].lower() for column in table.engine.connection.sql(sql).description]
    twice = [name for name in numbered if given.count(name[:-2]) > 1]
    return [f"its query has two columns {name[:-2]}, so the second is stored as {name}." for name in twice]


def _persist_docs(project: Project, model: Model, table: Table) -> None:
    wanted = model.config.get("persist_docs") or {}
    if wanted.get("relation") and model.description:
        table.engine.execute(f"COMMENT ON {table.engine.kind(table.name)} {table.sql} IS {literal(model.description)}")
    if wanted.get("columns"):
        made = {name.lower() for name, _ in table.engine.state(table.name).columns}
        for column in project.columns.get(model.name, ()):
            if column.description and column.name.lower() in made:
                table.engine.execute(
                    f"COMMENT ON COLUMN {table.sql}.{quote(column.name)} IS {literal(column.description)}"
                )
