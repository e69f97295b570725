"""Writing one model's table inside the open transaction: its hooks, its rows, and the checks on its columns."""

from dataclasses import replace
from typing import TYPE_CHECKING

import duckdb

from eltkit.build import contracts, materialize, model_hooks
from eltkit.build.job import Job
from eltkit.build.model_sql import Renderer, located
from eltkit.engine.table import Table
from eltkit.hooks.sql import exports
from eltkit.project.models import Model
from eltkit.project.project import Project
from eltkit.sql.staging import STAGED

if TYPE_CHECKING:
    from eltkit.hooks.executor import Hooks


def write_model(job: Job, renderer: Renderer, hooks: "Hooks | None") -> list[model_hooks.Statement]:
    """Returns the post hooks from the first that writes a file: those must wait for the tests."""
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
    _store(project, job, model, table, hooks.staged_query(job.sql) if hooks else job.sql)
    if model.incremental or model.snapshot or model.strategy.unique_key:
        engine.execute(f"DROP TABLE IF EXISTS {STAGED}")
    if renderer.invocation.dry_run and model.incremental and not job.continues:
        _try_next_run(renderer, model)
    job.warnings += contracts.repeated_columns(table, job.sql)
    contracts.enforce_contract(project, model, table)
    contracts.persist_docs(project, model, table)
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
    if model.stores_rows and (job.result.rows is None or model.has_hooks or hooks):
        job.result.rows = table.count()
    if job.routine and (not model.stores_rows or engine.state(job.table).token == token):
        job.result.status, job.result.reason = "unchanged", None
    return later


def _try_next_run(renderer: Renderer, model: Model) -> None:
    """A first build skips what is inside is_incremental(), so CI would pass a mistake there."""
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
    if model.kind == "seed":
        from eltkit.build.seeds import seed_sql

        materialize.replace(table, seed_sql(project, table.engine, model), result, compare=job.routine)
    elif model.materialized == "view":
        materialize.create_view(table, sql)
    elif model.snapshot:
        from eltkit.build.snapshots import snapshot

        snapshot(table, model.snapshot, sql, result)
    elif job.partitions:
        job.partitions.build(table, sql, result, refresh=not job.continues)
        job.build = replace(job.build, locality=job.partitions.locality, input_versions=job.partitions.follow_inputs())
    elif model.incremental and model.strategy.mode != "scd2":
        from eltkit.build import incremental

        if job.continues:
            job.warnings += incremental.extend(table, model.incremental, sql, result)
        else:
            incremental.start(table, model.incremental, sql, result)
    elif model.strategy.unique_key:
        materialize.merge(table, materialize.stage(table, sql), result, anew=True)
    else:
        materialize.replace(table, sql, result, compare=job.routine)
