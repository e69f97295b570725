"""`eltkit source freshness`: check that each source's newest row is recent enough."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from eltkit.artifacts.writer import Artifacts, write_by_products
from eltkit.build.model_hooks import run_project_hooks
from eltkit.build.model_sql import Renderer
from eltkit.build.previews import reading_engine
from eltkit.build.source_freshness import measure, verdict
from eltkit.project.dbt.context import Names
from eltkit.project.dbt.rendering import Invocation
from eltkit.project.masking import mask_for
from eltkit.project.project import read_project
from eltkit.project.source_freshness import read_freshness
from eltkit.results import Observer, Report
from eltkit.runner.selection import Selectors, choose, with_selector
from eltkit.session import reporting


def source_freshness(
    project_dir: str | Path = ".",
    *,
    select: Selectors = None,
    exclude: Selectors = None,
    selector: str | None = None,
    target: str | None = None,
    vars: Mapping[str, Any] | None = None,
    warn_error: bool = False,
    output: str | Path | None = None,
    observer: Observer | None = None,
) -> Report:
    """Check the selected sources that have a `freshness`. Each is one of the report's tests.

    The results go to `output`, by default `target/sources.json`.
    """
    with reporting() as report:
        project, observer = read_project(project_dir, target, vars), observer or Observer()
        report.mask = mask_for(project)
        items = choose(project, with_selector(project, select, exclude, selector), exclude).items
        sources = [source for source in project.scope.sources.values() if source.id in items]
        rules = [(source, read_freshness(source, Names(project.scope))) for source in sources]
        invocation, readings = Invocation(dry_run=True), []
        with reading_engine(project, "source freshness", observer) as engine:
            renderer = Renderer(project, engine, invocation)
            # They may attach the databases that hold the sources.
            run_project_hooks(renderer, "on-run-start")
            for source, freshness in (pair for pair in rules if pair[1].has_limit):
                readings.append(measure(renderer, source, freshness))
                report.add(result := verdict(readings[-1], warn_error=warn_error))
                observer.finished(result)
        if not readings:
            report.notes.append("No source has a freshness to check.")
        artifacts = Artifacts(project, report, invocation)
        write_by_products(report, artifacts.manifest, lambda: artifacts.freshness(readings, output))
    return report
