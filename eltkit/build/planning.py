"""Whether a model is to be built, why, and how much of it."""

from collections.abc import Iterator
from dataclasses import replace

from eltkit.build.job import Job
from eltkit.build.model_sql import Compiled, Renderer, check_query
from eltkit.build.staleness import Inputs, Staleness
from eltkit.project.models import Model


def assess(job: Job, sql: Compiled, renderer: Renderer, staleness: Staleness) -> None:
    """If the model is out of date, give the job its SQL, its new build state and its reason."""
    engine, model = renderer.engine, job.model
    assert engine and model
    inputs = Inputs() if model.kind == "seed" else staleness.inputs(engine, sql, job.build)
    for dependencies in inputs.dependencies.values():
        job.warnings += _without_ref(model, [table.id for table in dependencies.names], staleness)
    now = staleness.build_state(model, sql, inputs)
    refresh = model.refreshes(asked=renderer.invocation.full_refresh)
    own = [hook for hook in staleness.project.hooks.get(model.name, ()) if not hook.target]
    whole = staleness.redefined(engine, model, now) or ("full refresh" if refresh else None)
    reason = whole or staleness.outdated(engine, model, inputs)
    if model.has_hooks or any(hook.point == "intermediate" for hook in own):
        reason = reason or "it has hooks"
    method = model.incremental.method if model.incremental else None
    job.continues = bool(method) and engine.kind(job.table) == "TABLE" and not refresh
    doubted = job.build.epoch != now.epoch
    if not reason:
        reason = _routine(model, sql, doubted=doubted)
        job.routine = True
    if not reason:
        return
    if ";" in sql or (inputs.volatile and model.kind != "seed"):
        check_query(engine.connection, sql)
    job.sql = renderer.model(model, incremental=True) if job.continues and "is_incremental" in sql.used else sql
    if model.incremental and method == "partitions":
        from eltkit.build.partitions import Partitions

        job.partitions = Partitions(staleness, engine, model, model.incremental.key[0], inputs)
        if cause := job.partitions.plan(sql, whole=bool(whole or model.has_hooks or own or sql.writes or doubted)):
            job.result.message = f"Rebuilt whole: {cause}."
    job.build = replace(now, unit_tested=job.build.unit_tested)
    job.result.status, job.result.reason = "built", reason


def _routine(model: Model, sql: Compiled, *, doubted: bool) -> str | None:
    """Why a model must run although nothing is known to have changed."""
    method = model.incremental.method if model.incremental else None
    if method in ("append", "delete+insert") or (method and sql.used & {"is_incremental", "this"}):
        return "it is incremental"
    if sql.writes:
        return "its template writes to the engine"
    # Rows that were appended can't be checked by appending them again.
    appends = method and model.strategy.mode == "append"
    return "another program wrote to the engine" if doubted and not appends else None


def _without_ref(model: Model, tables: list[str], staleness: Staleness) -> Iterator[str]:
    project = staleness.project
    read = (staleness.tables[id] for id in tables if id in staleness.tables)
    if strays := [node for node in read if node.name not in (model.name, *model.parents)]:
        before = project.graph.in_order(project.graph.with_ancestors([model.name]))
        known = {project.table(node).id for node in before}
        known |= {source.table.id for node in before for source in getattr(node, "sources", ())}
        for node in (node for node in strays if project.table(node).id not in known):
            yield (
                f"it reads {node.table} by name, so it does not wait for that table or its tests. "
                f"Write {{{{ ref('{node.name}') }}}}."
            )
