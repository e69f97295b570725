"""The work for one model, feed or source, and deciding whether a model is to be built, why, and how much of it."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace

from eltkit.build import contracts, costs, reading
from eltkit.build.attached import AttachedTable
from eltkit.build.data_testing import Verdict
from eltkit.build.external import outdated_files
from eltkit.build.following import Following, WholeRebuildError
from eltkit.build.model_sql import Compiled, Renderer, check_query
from eltkit.build.outside import rows_digest
from eltkit.build.partitions import Partitions
from eltkit.build.staleness import Inputs, Staleness, is_as_built
from eltkit.engine.build_state import BuildState
from eltkit.engine.engine import Engine
from eltkit.project.models import Model
from eltkit.project.names import TableName
from eltkit.project.python_models import is_deterministic
from eltkit.results import CheckResult, ModelResult
from eltkit.sql.analysis.tokens import orders_rows
from eltkit.sql.text import qualified
from eltkit.sql.types import Column

_OUTSIDE_WRITES = "another program wrote to the engine"


@dataclass
class Job:
    """One node's work, on its way from planning to the report. Without `sql` nothing is built, and only due tests run.

    `build` is stored if the job succeeds. A job that `continues` adds to the stored table. A `routine` job runs though
    no change is known, and is reported as unchanged if no row turns out to differ. The `skipped` tests read a node
    that has failed or was skipped.
    """

    name: str
    table: TableName
    result: ModelResult
    build: BuildState
    model: Model | None = None
    sql: Compiled | None = None
    continues: bool = False
    routine: bool = False
    # Whether the order of its rows is a part of its result, as a seed's is and that of a query with ORDER BY.
    ordered: bool = False
    # Whether to keep a digest of the table's rows, and the digest of those that it has now, if that is known.
    digested: bool = False
    content: str | None = None
    # The signature of each file that its SQL reads, from before it was digested.
    files: Mapping[str, str] = field(default_factory=dict)
    partitions: Partitions | None = None
    following: Following | None = None
    attached: AttachedTable | None = None
    verdicts: list[Verdict] = field(default_factory=list)
    skipped: list[CheckResult] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    @property
    def failed(self) -> bool:
        return self.result.status == "failed"

    @property
    def inputs(self) -> Collection[str]:
        """The ids of the tables that its SQL reads."""
        return self.build.inputs.keys()

    def rebuild_whole(self, cause: object) -> None:
        """Have the report say why the model is not built in part."""
        self.result.message = f"Rebuilt whole: {cause}."

    def fail(self, message: str) -> None:
        old = self.result
        self.result = ModelResult(name=old.name, status="failed", materialized=old.materialized, message=message)


def assess(job: Job, sql: Compiled, renderer: Renderer, staleness: Staleness) -> None:
    """If the model is out of date, give the job its SQL, its new build state and its reason."""
    engine, model = renderer.engine, job.model
    assert engine and model
    inputs = Inputs() if model.kind == "seed" else staleness.inputs(engine, sql, job.build)
    if model.script and not is_deterministic(model.script.tree):
        inputs.volatile = "Python code"
    for dependencies in inputs.dependencies.values():
        job.warnings += _without_ref(model, [table.id for table in dependencies.names], staleness)
    now = staleness.build_state(model, sql, inputs)
    refresh = model.refreshes(asked=renderer.invocation.full_refresh)
    own_hooks = [hook for hook in staleness.project.hooks.get(model.name, ()) if not hook.target]
    redefined = staleness.redefined(engine, model, now) or ("full refresh" if refresh else None)
    reason = redefined or staleness.outdated(engine, model, inputs)
    if model.external and not reason:
        reason = outdated_files(engine, staleness.project.root, model.external, job.build)
    hooked = bool(model.has_hooks or own_hooks or sql.writes)
    if model.has_hooks or any(hook.point == "intermediate" for hook in own_hooks):
        reason = reason or "it has hooks"
    method = model.incremental.method if model.incremental else None
    job.continues = bool(method) and engine.kind(job.table) == "TABLE" and not refresh
    job.ordered = model.kind == "seed" or orders_rows(sql)
    outside_writes = job.build.epoch != now.epoch
    if model.stores_rows and not (model.incremental or model.snapshot or model.strategy.unique_key or hooked):
        job.digested = bool(engine.digests) and _follows_sources(engine, inputs, staleness)
        job.content = None if refresh else _known_content(job, engine, outside_writes=outside_writes)
        now = replace(now, from_sound_inputs=job.digested and staleness.are_sound(engine, inputs))
    if not reason:
        untouched = bool(job.content) and job.build.from_sound_inputs and now.from_sound_inputs
        reason = _routine(model, sql, outside_writes=outside_writes and not untouched)
        job.routine = True
    if not reason:
        if outside_writes and job.content:
            with engine.transaction():
                job.build = engine.state(job.table, change=True).build = replace(job.build, epoch=now.epoch)
        return
    job.files = inputs.signatures
    if ";" in sql or (inputs.volatile and model.kind != "seed"):
        check_query(engine.connection, sql)
    job.sql = renderer.model(model, incremental=True) if job.continues and "is_incremental" in sql.used else sql
    if model.incremental and method == "partitions":
        job.partitions = Partitions(staleness, engine, model, model.incremental.key[0], inputs)
        if cause := job.partitions.plan(sql, whole=bool(redefined or hooked or outside_writes)):
            job.rebuild_whole(cause)
    job.result.status, job.result.reason = "built", reason
    if _is_plain_table(model):
        now = _plan_following(job, staleness, engine, inputs, now, redefined=bool(redefined), hooked=hooked)
    if model.kind == "seed":
        now = replace(now, dbt_types=job.build.dbt_types or refresh or not (job.build.sql and engine.kind(job.table)))
    tested = {name: getattr(job.build, name) for name in ("unit_tested", "test_positions", "clean_tests")}
    job.build = replace(now, **tested)


def _is_plain_table(model: Model) -> bool:
    """Whether the model's table is just the rows of a SQL query."""
    special = model.kind == "seed" or model.script or model.snapshot or model.external
    return model.materialized == "table" and model.strategy.mode == "replace" and not special


def _plan_following(
    job: Job, staleness: Staleness, engine: Engine, inputs: Inputs, now: BuildState, *, redefined: bool, hooked: bool
) -> BuildState:
    """Have a table model follow the change if it can. Returns `now` with what its next build needs to do so."""
    assert job.model and job.sql is not None
    if not (positions := reading.positions_in(engine, reading.tables_of(staleness, inputs), costs.FEWEST_ROWS)):
        return now
    if not costs.is_worth_following(max(position.rows for position in positions.values()), job.build.rows):
        return now
    lasting = _lasting_obstacle(job, inputs, hooked=hooked)
    obstacle = lasting or (_OUTSIDE_WRITES if job.build.epoch != now.epoch else None)
    if obstacle and not redefined and obstacle != job.result.reason:
        job.rebuild_whole(obstacle)
    if lasting:
        return now
    sql = contracts.in_order(staleness.project, job.model, engine, job.sql)
    following = Following(staleness, job.name, sql, inputs, job.build, positions)
    if redefined or obstacle:
        following.look_ahead(engine)
    else:
        try:
            following.plan(engine, [Column(*column) for column in engine.state(job.table).columns])
            job.following = following
        except WholeRebuildError as cause:
            job.rebuild_whole(cause)
    if following.is_hopeless:
        return replace(now, partition_keys=following.keys)
    return replace(now, positions=positions, shape=following.shape(engine), partition_keys=following.keys)


def _lasting_obstacle(job: Job, inputs: Inputs, *, hooked: bool) -> str | None:
    """Why the model, as it is written, can follow no change."""
    if hooked:
        return "it has hooks"
    if inputs.volatile:
        return f"it uses {inputs.volatile}"
    return "it reads its own table" if job.table.id in inputs.tokens else None


def _follows_sources(engine: Engine, inputs: Inputs, staleness: Staleness) -> bool:
    """Whether a model may be rebuilt for a change that eltkit can't see into, and so may well get the same rows."""
    parents = (engine.state(staleness.project.table(staleness.tables[id])) for id in inputs.tokens)
    return bool(staleness.has_sources or inputs.outside or inputs.volatile or any(p.build.content for p in parents))


def _known_content(job: Job, engine: Engine, *, outside_writes: bool) -> str | None:
    """The digest of the stored table, if it has one and is still as it was built."""
    if not job.build.content or engine.kind(job.table) != "TABLE" or not is_as_built(engine, job.table):
        return None
    edited = outside_writes and rows_digest(engine, qualified(job.table), in_order=job.ordered) != job.build.content
    return None if edited else job.build.content


def _routine(model: Model, sql: Compiled, *, outside_writes: bool) -> str | None:
    """Why a model must run although nothing is known to have changed."""
    method = model.incremental.method if model.incremental else None
    if method in ("append", "delete+insert") or (method and sql.used & {"is_incremental", "this"}):
        return "it is incremental"
    if sql.writes:
        return "its template writes to the engine"
    # Rows that were appended can't be checked by appending them again.
    appends = method and model.strategy.mode == "append"
    return _OUTSIDE_WRITES if outside_writes and not appends else None


def _without_ref(model: Model, tables: list[str], staleness: Staleness) -> Iterator[str]:
    """A warning for each node's table that the model reads without depending on that node."""
    project = staleness.project
    read = (staleness.tables[id] for id in tables if id in staleness.tables)
    if unreferenced := [node for node in read if node.name not in (model.name, *model.parents)]:
        before = project.graph.in_order(project.graph.with_ancestors([model.name]))
        known = {project.table(node).id for node in before}
        known |= {source.table.id for node in before for source in getattr(node, "sources", ())}
        for node in (node for node in unreferenced if project.table(node).id not in known):
            yield (
                f"it reads {node.table} by name, so it does not wait for that table or its tests. "
                f"Write {{{{ ref('{node.name}') }}}}."
            )
