"""`eltkit test`: run tests on what the engine holds now. No model is built."""

from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

from eltkit.engine.engine import Engine
from eltkit.flow.building.data_testing import Suite, keep_failures
from eltkit.flow.building.previews import Preview, UnknownColumnsError, opened_for_reading
from eltkit.flow.building.unit_testing import run_unit_test
from eltkit.flow.selection import Selectors, choose
from eltkit.flow.session import journalled, reporting
from eltkit.project.data_tests import DataTest
from eltkit.project.masking import mask_for
from eltkit.project.project import Project, read_project
from eltkit.project.unit_tests import UnitTest
from eltkit.results import CheckResult, Observer, Report


def test(
    project_dir: str | Path = ".",
    *,
    select: Selectors = None,
    exclude: Selectors = None,
    target: str | None = None,
    vars: Mapping[str, Any] | None = None,
    warn_error: bool = False,
    observer: Observer | None = None,
) -> Report:
    """Run the selected tests, and those of the selected models. A model with no table yet is tested as a query."""
    with reporting() as report:
        project = read_project(project_dir, target, vars)
        items = choose(project, select, exclude).items
        observer, path = observer or Observer(), project.profile.engine_path(project.root)
        # An engine that has no file is gone when the command ends.
        path = path if path and path.exists() else None
        report.mask = mask_for(project)
        report.warn("project", *project.notices)
        with (
            journalled(project, path, "test", report, observer, set()) as journal,
            opened_for_reading(project, path) as engine,
        ):
            for result in run_tests(project, engine, items, report, warn_error=warn_error):
                result.kept = result.kept if path else None
                report.add(result)
                observer.finished(result)
            journal.record(report.tests)
        if not report.tests:
            report.notes.append("There is no test to run.")
    return report


def run_tests(
    project: Project, engine: Engine, items: Collection[str], report: Report, *, warn_error: bool
) -> Iterator[CheckResult]:
    """The verdicts of the tests among `items`, and of the controlfiles of the models among them."""
    renderer, unbuilt = Preview(project, engine), []
    for gate in dict.fromkeys([*project.graph.order, *project.gates]):
        chosen = [test for test in project.gates.get(gate, ()) if test.id in items]
        data, model = [test for test in chosen if isinstance(test, DataTest)], project.models.get(gate)
        controlfile = model.controlfile if model and gate in items else None
        verdicts = [run_unit_test(project, engine, test) for test in chosen if isinstance(test, UnitTest)]
        try:
            verdicts += Suite(renderer, gate, data, controlfile).run() if data or controlfile else []
        except UnknownColumnsError as error:
            report.warn("not_checked", f"The tests of {gate} did not run: {error}")
        if (data or controlfile) and model and model.stores_rows and not engine.kind(project.table(model)):
            unbuilt.append(gate)
        keep_failures(engine, project.profile.schema, verdicts)
        for result in (verdict.result for verdict in verdicts):
            result.status = "failed" if warn_error and result.status == "warned" else result.status
            yield result
    if unbuilt:
        report.notes.append(f"Not built yet, so tested as queries: {', '.join(unbuilt)}.")
