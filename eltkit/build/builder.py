"""Building one model and testing it, in one transaction. If either fails, its previous table stays."""

import time
from collections.abc import Collection, Iterable
from contextlib import ExitStack, suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import duckdb

from eltkit.build import materialize
from eltkit.build.attached import AttachedTable
from eltkit.build.data_testing import Suite, keep_failures
from eltkit.build.external import stored_rows
from eltkit.build.job import Job, assess
from eltkit.build.model_sql import Compiled, Renderer, located, model_sql
from eltkit.build.new_rows import NewRows
from eltkit.build.staleness import Fingerprint, Staleness, incremental_fingerprint, test_fingerprints
from eltkit.build.storing import write_model
from eltkit.engine.connection import brief
from eltkit.engine.engine import Engine
from eltkit.engine.pending import PendingAction, PostScripts, Wait, add_pending, clear_pending, pending_actions
from eltkit.engine.released import ReleasedFiles
from eltkit.engine.table import Table
from eltkit.errors import EltkitError
from eltkit.history.problems import entries
from eltkit.project.data_tests import DataTest
from eltkit.project.dbt.rendering import Invocation
from eltkit.project.destinations import scripts_of, targets_of
from eltkit.project.models import Model
from eltkit.project.names import TableName
from eltkit.project.node import Node
from eltkit.project.passing import IN_TARGET, NEEDS_RUNNER, lacks_rows
from eltkit.project.unit_tests import UnitTest
from eltkit.results import CheckResult, ModelResult
from eltkit.session import Session, StartOver, explain

if TYPE_CHECKING:
    from eltkit.hooks.executor import Hooks


class _TestsFailedError(Exception):
    pass


class Builder:
    """Takes each model's job through `plan`, `execute` and `finish`.

    `plan` and `finish` use the session's engine. `execute` may use a fork of it, on another thread.
    """

    def __init__(
        self, session: Session, invocation: Invocation, excluded: Collection[str] = (), *, warn_error: bool = False
    ) -> None:
        self.session, self.project, self.excluded, self.warn_error = session, session.project, excluded, warn_error
        self.renderer = Renderer(session.project, session.engine, invocation)
        self.staleness = Staleness(session.project)
        # Each node or source that has no sound rows in this run, with the reason that its children are given.
        self.broken: dict[str, str] = {}
        # Tests that have failed run again in any case, since only their passing closes the problem.
        self._failing = {
            e.problem.node for e in entries(session.journal) if e.problem.code == "test" and not e.dismissed
        }

    def checking(self, name: str) -> Job:
        """A job that only tests what a node or source holds now."""
        node, model = self.project.graph.nodes.get(name), self.project.models.get(name)
        table = self.project.table(node) if node else TableName("#source", name)
        result = ModelResult(name=name, status="unchanged", materialized=model.materialized if model else "source")
        return Job(name, table, result, self.session.engine.state(table).build, model, skipped=self.skipped_tests(name))

    def skipped_tests(self, name: str) -> list[CheckResult]:
        """The results of those of a node's tests that can't run, since they read a broken node."""
        if not self.broken:
            return []
        reads = [(test.name, str(test.place), test.parents) for test in self.tests(name, DataTest)]
        if (model := self.project.models.get(name)) and (controlfile := model.controlfile):
            looked_up = [self.project.referenced(rule.args[0]).name for _, rule in controlfile.rules("references")]
            reads.append((f"{name}.ctl", controlfile.path, looked_up))
        return [
            CheckResult(name=test, model=name, status="skipped", place=place, message=f"{reason}, so it can't run.")
            for test, place, parents in reads
            if (reason := next(filter(None, map(self.broken.get, parents)), None))
        ]

    def look_ahead(self, names: Iterable[str]) -> None:
        """Parse the SQL of the unbuilt models among these in one statement, which is faster than one each."""
        engine, queries = self.session.engine, []
        for model in filter(None, map(self.project.models.get, names)):
            if model.materialized != "ephemeral" and not engine.kind(self.project.table(model)):
                with suppress(Exception):
                    queries.append(model_sql(self.project, model))
        self.staleness.analyzer.parse(engine.connection, queries)

    def plan(self, model: Model) -> Job:
        """Render the model, see whether it is out of date, and run its unit tests."""
        job, start = self.checking(model.name), time.perf_counter()
        try:
            if model.database and not self.session.dry_run:
                job.attached = AttachedTable(self.project, self.session.engine, model)
                job.attached.take_over()
            sql = self.renderer.model(model)
            if model.materialized != "ephemeral":
                assess(job, sql, self.renderer, self.staleness)
                self._require_rows(model, job)
            self.unit_test(job, sql)
            job.build = replace(
                job.build,
                tests=test_fingerprints(self.project, model, self.excluded),
                incremental_sql=incremental_fingerprint(self.renderer, model, sql),
            )
        except (duckdb.Error, EltkitError) as error:
            self.blame(job, error)
        self.session.engine.hook_state.undo()
        job.result.seconds = time.perf_counter() - start
        return job

    def _require_rows(self, model: Model, job: Job) -> None:
        """Refuse a table that would be made from only those of a feed's rows that are passing through."""
        for feed in (feed for feed in self.project.feeds.values() if not feed.keep_rows and model.stores_rows):
            if (table := self.project.table(feed)).id in job.inputs:
                if model.storage.runs_on != "target":
                    raise EltkitError(f"it {lacks_rows(feed)} Read it with ref(). {IN_TARGET}")
                if ReleasedFiles(self.session.engine, table):
                    raise EltkitError(f"it {lacks_rows(feed)} {NEEDS_RUNNER}")

    def read_back(self, model: Model) -> None:
        """Fill the table of an external model from its files, if the engine is in memory and so has forgotten it."""
        session = self.session
        if model.external and not (session.engine_path or session.dry_run):
            table = Table(session.engine, self.project.table(model), model.strategy, from_files=False)
            if rows := stored_rows(self.project.root, model.external):
                with session.engine.transaction():
                    materialize.replace(table, rows, self.checking(model.name).result)

    def unit_test(self, job: Job, sql: Compiled) -> None:
        """Run the model's unit tests, unless they have passed with the same SQL and inputs."""
        if not (tests := self.tests(job.name, UnitTest)):
            return
        from eltkit.build.unit_testing import run_unit_test

        # Overrides can reach Jinja that the model's own SQL doesn't show.
        texts = [model.template for model in self.project.models.values() if model.materialized == "ephemeral"]
        written = [job.model and job.model.template, *texts, *self.project.scope.macros.values()]
        parents = [self.project.graph.nodes[name] for name in (job.model.parents if job.model else ())]
        shapes = [self.session.engine.state(self.project.table(parent)).columns for parent in parents]
        given = {name for test in tests for name, fixture in test.given.items() if fixture.rows is not None}
        overridden = [self._overridden(job.model, test) for test in tests if test.overrides and job.model]
        fingerprint = Fingerprint.of(
            sql, self.project.scope.vars, tests, written, shapes, overridden, self.staleness.behaviour
        )
        # An ephemeral model is never built, so nothing shows whether the real rows that it reads have changed.
        has_new_rows = job.sql or job.result.materialized == "ephemeral"
        if (
            job.name in self._failing
            or not fingerprint.matches(job.build.unit_tested)
            or (has_new_rows and not given.issuperset(parent.name for parent in parents))
        ):
            job.verdicts += [run_unit_test(self.project, self.session.engine, test) for test in tests]
            job.build = replace(job.build, unit_tested=fingerprint.digest)
            self.judge(job)

    def _overridden(self, model: Model, test: UnitTest) -> str:
        """The model's SQL under the test's overrides, which may reach an environment variable that it does not."""
        try:
            return Renderer(self.project, overrides=test.overrides).model(model)
        except EltkitError as error:
            return str(error)

    def tests(self, name: str, kind: type[Any]) -> list[Any]:
        return [
            t for t in self.project.tests_by_node.get(name, ()) if isinstance(t, kind) and t.id not in self.excluded
        ]

    def failed_its_tests(self, model: Model) -> bool:
        """Whether the model's stored table failed its tests when they last ran."""
        return self.session.engine.state(self.project.table(model)).build.failed

    def awaits_tests(self, node: Node) -> bool:
        """Whether a test of the node's stored rows was skipped, and has yet to pass."""
        return self.has_tests(node.name) and self.session.engine.state(self.project.table(node)).build.untested

    def has_tests(self, name: str) -> bool:
        model = self.project.models.get(name)
        return bool(self.tests(name, DataTest) or (model and model.controlfile))

    def execute(self, job: Job, engine: Engine) -> Job:
        """Build and test the job's table in one transaction, with its hooks. A failure is recorded in the job."""
        if job.failed or job.sql is None or not job.model or job.name not in self.project.hooks:
            self._execute(job, engine, None)
        else:
            self._execute_with_hooks(job, engine, job.model)
        engine.hook_state.undo()
        return job

    def _execute_with_hooks(self, job: Job, engine: Engine, model: Model) -> None:
        from eltkit.hooks.executor import Hooks, run_post_scripts

        hooks, result, verdicts = Hooks(self.session, model), job.result, job.verdicts

        def attempt() -> None:
            job.result, job.verdicts = replace(result), list(verdicts)
            self._execute(job, engine, hooks)

        try:
            hooks.around(attempt)
            run_post_scripts(self.session, [job.name])
        except Exception as error:
            self.blame(job, error)

    def _execute(self, job: Job, engine: Engine, hooks: "Hooks | None") -> Job:
        if job.failed or not (job.sql is not None or job.verdicts or self.has_tests(job.name)):
            return job
        renderer, start = replace(self.renderer, engine=engine), time.perf_counter()
        # A view has no rows of its own to hold back, so a first one stays for the analyst to look into.
        keeps_table = job.sql is None or (job.result.materialized == "view" and not engine.kind(job.table))
        try:
            suite = self._due_tests(job, renderer) if job.sql is None else None
            if job.sql is None and not suite and not job.verdicts and job.build == engine.state(job.table).build:
                return job
            with engine.transaction(), ExitStack() as stack:
                exports = write_model(job, renderer, hooks, stack) if job.sql is not None else []
                if suite := suite or self._due_tests(job, renderer):
                    self._test(job, suite)
                if job.failed and (
                    not keeps_table or any(v.result.status == "failed" and not v.rows for v in job.verdicts)
                ):
                    raise _TestsFailedError
                if not job.failed:
                    for export in exports:
                        export()
                    if hooks and scripts_of(self.project, job.name, "post"):
                        self._queue_post_scripts(hooks.node)
                if job.sql is not None:
                    job.build = replace(job.build, token=engine.state(job.table).token, rows=job.result.rows)
                if job.build != engine.state(job.table).build:
                    engine.state(job.table, change=True).build = job.build
        except StartOver:
            raise
        except Exception as error:
            if not isinstance(error, _TestsFailedError):
                self.blame(job, error)
        job.result.seconds += time.perf_counter() - start
        return job

    def _queue_post_scripts(self, model: Node) -> None:
        """Queue the model's post scripts to run once it is published, and only once however many builds there were."""
        engine = self.session.engine
        earlier = [due for due in pending_actions(engine, PostScripts) if due.feed == model.name]
        waits = [] if self.session.dry_run else [Wait(model.name, name) for name in targets_of(self.project, model)]
        clear_pending(engine, earlier)
        add_pending(
            engine,
            [PendingAction(model.name, PostScripts(), sorted({*waits, *(w for due in earlier for w in due.waits)}))],
        )

    def _due_tests(self, job: Job, renderer: Renderer) -> Suite | None:
        """The job's data tests, or None if they have all passed as they are now written, on these very rows."""
        if not self.has_tests(job.name):
            return None
        controlfile = job.model.controlfile if job.model else None
        skipped = {result.name for result in job.skipped}
        tests = [test for test in self.tests(job.name, DataTest) if test.name not in skipped]
        controlfile = None if f"{job.name}.ctl" in skipped else controlfile
        suite = Suite(renderer, job.name, tests, controlfile, in_transaction=True)
        if skipped:
            job.build = replace(job.build, tested=None, untested=True)
            return suite
        engine, reads = suite.engine, suite.as_one_query()
        inputs = self.staleness.inputs(engine, reads, engine.state(job.table).build)
        settings = [(t.severity, t.warn_if, t.error_if, t.limit, t.fail_calc) for t in suite.tests]
        conditions = self.staleness.conditions
        fingerprint = Fingerprint.of(
            reads, settings, controlfile, inputs.versions, conditions, volatile=inputs.volatile
        )
        job.build = replace(job.build, rendered_tests=suite.fingerprints())
        if job.sql is None and fingerprint.matches(job.build.tested) and job.name not in self._failing:
            return None
        suite.new_rows = NewRows(self.staleness, engine, job.name, inputs, job.build)
        job.build = replace(job.build, tested=fingerprint.digest, test_dependencies=inputs.dependencies)
        return suite

    def _test(self, job: Job, suite: Suite) -> None:
        job.verdicts += suite.run()
        self.judge(job)
        untested = job.build.untested and bool(job.skipped or job.failed)
        job.build = replace(job.build, failed=job.failed, untested=untested, test_positions={}, clean_tests=[])
        if (new_rows := suite.new_rows) and not any(v.result.status == "failed" and not v.rows for v in job.verdicts):
            new_rows.close()
            if new_rows.clean:
                job.build = replace(job.build, test_positions=new_rows.positions, clean_tests=new_rows.clean)
        # A warning is given again in each run.
        if any(verdict.result.status != "passed" for verdict in job.verdicts):
            job.build = replace(job.build, tested=None)

    def judge(self, job: Job) -> None:
        """Fail the job if any of its tests has failed."""
        for verdict in job.verdicts:
            if self.warn_error and verdict.result.status == "warned":
                verdict.result.status = "failed"
        if failed := [verdict.result.name for verdict in job.verdicts if verdict.result.status == "failed"]:
            job.fail(f"it fails the test{'s' if len(failed) > 1 else ''} {', '.join(failed)}.")

    def blame(self, job: Job, error: Exception) -> None:
        """Fail the job with this error, traced to the file and line that were written."""
        model = job.model
        if isinstance(error, duckdb.Error) and model and model.kind == "seed":
            from eltkit.build.seeds import seed_error

            error = seed_error(model, error)
        elif isinstance(error, duckdb.Error) and job.sql is not None:
            error = located(job.sql, error)
        elif not isinstance(error, duckdb.Error | EltkitError):
            error = EltkitError(explain(error))
        placed = isinstance(error, EltkitError) and error.place
        job.fail(str(error if placed else EltkitError(str(error), model.place if model else None)))

    def finish(self, job: Job) -> None:
        """Keep the rows that fail its tests, and report those tests. A sound table goes to its attached database."""
        engine, model = self.session.engine, job.model
        if job.attached and not job.failed and not job.build.untested:
            try:
                job.attached.update()
            except duckdb.Error as error:
                job.fail(f"{job.attached.model.place}: can't write to {job.attached.database}: {brief(error)}")
        keep_failures(engine, self.project.profile.schema, job.verdicts)
        self.session.report.warn("model", *job.warnings, node=job.name)
        if job.failed and model and not job.verdicts and model.storage.runs_on != "target":
            for parent in filter(None, map(self.project.models.get, model.parents)):
                if parent.materialized != "ephemeral" and not engine.kind(self.project.table(parent)):
                    job.fail(f"{model.place}: {parent.name} is not built yet. Run with: --select +{model.name}")
        if job.verdicts or job.skipped:
            self.session.finished([*(verdict.result for verdict in job.verdicts), *job.skipped])
