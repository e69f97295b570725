"""`eltkit run-operation`: call one macro, or run SQL in the engine."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from eltkit.artifacts.writer import Artifacts, write_by_products
from eltkit.build.functions import register_functions
from eltkit.build.model_sql import Renderer
from eltkit.build.operations import find_macro, run_macro, run_sql
from eltkit.errors import UsageError
from eltkit.project.dbt.rendering import Invocation
from eltkit.project.project import read_project
from eltkit.publish.hand_edits import notice_hand_edits, update_checksums
from eltkit.results import Observer, Report
from eltkit.runner.plan import RunPlan
from eltkit.runner.sessions import open_session
from eltkit.session import reporting


def run_operation(
    macro: str | None = None,
    project_dir: str | Path = ".",
    *,
    sql: str | None = None,
    args: Mapping[str, Any] | None = None,
    target: str | None = None,
    vars: Mapping[str, Any] | None = None,
    observer: Observer | None = None,
) -> Report:
    """Call a macro with `args`, or run `sql`, in the engine. What is logged or printed is in the report's notes."""
    with reporting() as report:
        if bool(macro) == bool(sql) or (sql and args):
            raise UsageError("give either a macro, with any --args, or --sql.")
        project = read_project(project_dir, target, vars)
        found = find_macro(project.scope, macro) if macro else None

        def say(text: str, warning: bool) -> None:
            if warning:
                report.warn("log", text)
            else:
                report.notes += report.mask(text).split("\n")

        # The arguments and the SQL may hold a secret, so the history does not get them.
        plan = RunPlan(command=["run-operation", macro or "--sql"])
        invocation = Invocation(say=say, command="run-operation")
        with open_session(project, plan, report, observer) as session:
            register_functions(project, session.engine.connection)
            notice_hand_edits(session)
            renderer = Renderer(project, session.engine, invocation)
            if macro:
                run_macro(renderer, macro, args or {})
            elif sql:
                run_sql(renderer, sql)
                report.notes.append("The SQL has run. The next run carries any change on to models and targets.")
            update_checksums(session)
        if found:
            artifacts = Artifacts(project, report, invocation)
            write_by_products(report, artifacts.manifest, lambda: artifacts.operation_result(*found[:2]))
    return report
