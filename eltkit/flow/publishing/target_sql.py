"""The SQL that a target would be sent, worked out on a throwaway engine, with no connection and no credential."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from urllib.parse import quote as url_quote

import duckdb

from eltkit.errors import EltkitError
from eltkit.flow.building.build import Builder
from eltkit.flow.building.job import Job
from eltkit.flow.building.previews import reading_engine
from eltkit.flow.loading.feed_tables import awaits_first_file, create_missing_tables, prepare_table
from eltkit.flow.pipeline import Pipeline
from eltkit.flow.publishing import deliveries
from eltkit.flow.publishing.publish import Destination, destination, publishable, wanted_by
from eltkit.flow.pushdown.inputs import Offline
from eltkit.flow.pushdown.online import Pushdown
from eltkit.flow.pushdown.plan import Plan, can_stay, query_of
from eltkit.flow.pushdown.sql import TargetRenderer, UnknownShapeError, behind
from eltkit.flow.selection import choose
from eltkit.flow.session import Session, open_session
from eltkit.project.models import Model
from eltkit.project.node import Node
from eltkit.project.profiles import Output
from eltkit.project.project import Project
from eltkit.project.sources import Source
from eltkit.project.yaml_file import Section
from eltkit.results import Report
from eltkit.sql.text import quote
from eltkit.sql.types import Column
from eltkit.targets.base import Standing, Target, open_target
from eltkit.targets.relational.target import SqlTarget

# These show in the SQL, so one that can't be rendered gets a stand-in.
_SHOWN = ("path", "schema", "user", "bucket", "iam_role")


def offline_target(project: Project, output: Output) -> Target:
    raw = Section(output.raw.place)
    raw.lines = output.raw.lines
    for key, value in output.raw.items():
        try:
            output.get(key)
        except EltkitError:
            # A lake that is registered with Glue must be on S3.
            value = f"{'s3://' * (key == 'path' and 'glue_database' in output.raw)}<{key}>" if key in _SHOWN else None
        raw[key] = value
    return open_target(replace(output, raw=raw), project.root)


class DryPushdown:
    """Refuses what the target could not run, and then lets the engine build the model."""

    def __init__(self, builder: Builder, target: SqlTarget) -> None:
        self.builder, self.target, self.inputs = builder, target, Offline(builder.session, target)
        self.plans: dict[str, Plan] = {}

    def build(self, model: Model) -> Job | str:
        builder, dialect = self.builder, self.target.dialect
        job, usual, native = builder.checking(model.name), builder.renderer, model.storage.dialect != "duckdb"
        renderer = TargetRenderer(
            builder.project,
            usual.engine,
            usual.invocation,
            dialect=dialect,
            describe=self.inputs.describe,
            native=native,
        )
        try:
            if native and model.storage.dialect != dialect.name:
                raise EltkitError(f"it is written for {model.storage.dialect}, and the target is {dialect.title}.")
            sql = renderer.model(model)
            if native:
                self.plans[model.name] = Plan(sql, sql, ())
                return f"only {dialect.title} can run its SQL"
            translation, columns = renderer.translate(sql)
            self.plans[model.name] = Plan(sql, translation.sql, columns)
            for source in (item for item in renderer.items.values() if isinstance(item, Source)):
                self._stand_in_for(source)
            job = builder.execute(builder.plan(model), builder.session.engine)
            if model.incremental and "is_incremental" in sql.used and not job.failed:
                later = renderer.translate(renderer.model(model, incremental=True))[0]
                self.plans[model.name] = replace(self.plans[model.name], later=later.sql)
        except UnknownShapeError as error:
            return f"{error}. Give each of its columns a data_type, and this can be checked without a connection"
        except (duckdb.Error, EltkitError) as error:
            builder.blame(job, error)
        return job

    def _stand_in_for(self, source: Source) -> None:
        engine = self.builder.session.engine
        if not engine.kind(source.table):
            columns = ", ".join(f"{quote(name)} {type}" for name, type in self.inputs.known_columns(source))
            engine.create(source.table, "TABLE", f"({columns})")

    def close(self) -> None:
        """It never connects."""

    def reads_there(self, source: Source) -> bool:
        return behind(self.builder.project, source) is source and not source.external

    def check(self, source: Source) -> Job:
        """Its rows are in the target, out of reach."""
        return self.builder.checking(source.id)


def pushdown_for(
    builder: Builder, destinations: Sequence[Destination], *, adopt: bool
) -> Pushdown | DryPushdown | None:
    """None if the run's target can't run models. Then the engine builds every model."""
    project, output = builder.project, builder.project.profile.target
    assert output
    if builder.session.dry_run:
        target = offline_target(project, output)
        return DryPushdown(builder, target) if isinstance(target, SqlTarget) and target.runs_models else None
    place = next((place for place in destinations if place.output is output), None) or destination(project, output, ())
    opened = place.target
    return Pushdown(builder, place, opened, adopt) if isinstance(opened, SqlTarget) and opened.runs_models else None


def show_scripts(pipeline: Pipeline, names: set[str]) -> None:
    for target, node, sql in _scripts(pipeline, names):
        pipeline.session.report.notes += [f"-- {node}, in {target}", *sql.splitlines()]


def folder_of(target: str) -> str:
    return url_quote(target, safe=" ").replace(".", "%2E")


def compile_scripts(project: Project, chosen: set[str], report: Report) -> dict[Path, str]:
    """The models are built on no rows, which gives their columns. Tests would mean nothing there."""
    trial, selection, files = Report(), choose(project, None, None), dict[Path, str]()
    models = project.graph.with_ancestors(chosen) - project.feeds.keys()
    selection = replace(selection, chosen=models, excluded={t.id for t in project.tests})
    with open_session(project, "compile", trial, None, dry_run=True) as session:
        _borrow_columns(session)
        pipeline = Pipeline(session, selection)
        for target, node, sql in _scripts(pipeline, pipeline.run() | (chosen & project.feeds.keys())):
            files |= {Path(folder_of(target), f"{folder_of(node)}.sql"): sql} if node in chosen else {}
        for feed in (
            feed for feed in project.feeds.values() if feed.name in chosen and awaits_first_file(session, feed)
        ):
            report.warn("not_checked", f"{feed.name} has no controlfile and no file yet, so its columns are unknown.")
    report.problems += [problem for problem in trial.problems if problem.severity == "error"]
    for model in trial.models:
        if model.status == "failed":
            report.fail("compile", str(model.message))
        elif model.status == "skipped":
            report.warn("not_checked", f"{model.name} was not checked: {model.message}.")
    return files


def _borrow_columns(session: Session) -> None:
    """A feed with no controlfile has the columns that its files have brought to the real engine."""
    project = session.project
    create_missing_tables(session)
    if bare := [feed for feed in project.feeds.values() if not feed.layout.controlfile and not feed.is_default_rule]:
        with reading_engine(project, "compile") as real, session.engine.transaction():
            for feed in bare:
                state = real.state(project.table(feed))
                if columns := [Column(*pair) for pair in state.columns if pair[0] not in state.shape.get("own", ())]:
                    prepare_table(session, feed).conform(columns, declared=False)


def _scripts(pipeline: Pipeline, names: set[str]) -> Iterator[tuple[str, str, str]]:
    """The target's name, the node's, and the SQL. A table that the target would refuse is reported as an error."""
    session, project = pipeline.session, pipeline.session.project
    plans = pipeline.pushdown.plans if isinstance(pipeline.pushdown, DryPushdown) else {}
    for name, wanted in wanted_by(project, names | plans.keys()).items():
        target = offline_target(project, output := project.profile.output(name))
        pushed = plans if output is project.profile.target else {}
        for node in project.graph.in_order(publishable(session, wanted & names) | (pushed.keys() & wanted)):
            try:
                with closing(session.engine.reader()) as reader:
                    statements = _statements(session, reader, target, node, pushed.get(node.name))
            except EltkitError as error:
                session.report.fail("compile", f"{name}: {node.table}: {error}")
            else:
                yield name, node.name, "".join(map(_ended, statements))


def _statements(
    session: Session, reader: duckdb.DuckDBPyConnection, target: Target, node: Node, plan: Plan | None
) -> list[str]:
    engine, source = session.engine, session.project.table(node)
    if (
        plan
        and plan.columns
        and isinstance(node, Model)
        and isinstance(target, SqlTarget)
        and can_stay(session.project, node)
    ):
        later = replace(plan, sql=plan.later or plan.sql, continues=bool(node.incremental))
        return target.script(*(query_of(node, each, reader, target.schema, None) for each in (plan, later)))
    statements = ["-- The model's query", plan.sql] if plan else []
    if engine.kind(source):
        whole = deliveries.whole_delivery(
            engine, reader, node, source, node.table_in(target.schema), Standing(None, exists=False, has_rows=False)
        )
        statements += target.script(replace(whole, scope="replace") if node.strategy.mode == "replace" else whole)
    return statements


def _ended(statement: str) -> str:
    if statement.startswith("--") and "\n" not in statement:
        return f"{statement}\n"
    return statement.rstrip() + ("\n;\n" if "--" in statement.rstrip().rpartition("\n")[2] else ";\n")
