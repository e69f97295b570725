"""`eltkit compile`: write the SQL that a run would use, without running it."""

import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from eltkit.errors import EltkitError, ProjectError
from eltkit.flow.controlfiles import check_project_rules, text_cells
from eltkit.flow.model_sql import check_syntax, model_sql
from eltkit.flow.pipeline import Selectors, choose
from eltkit.flow.session import reporting, scratch_engine
from eltkit.project.names import normal
from eltkit.project.project import read_project
from eltkit.project.text import shown
from eltkit.readers.base import STORED_ERRORS
from eltkit.results import Report
from eltkit.sql.scan import validation_script


def compile(
    project_dir: str | Path = ".",
    *,
    select: Selectors = None,
    exclude: Selectors = None,
    target: str | None = None,
    vars: Mapping[str, Any] | None = None,
) -> Report:
    """Models go to `target/compiled/`, and each feed's validation to `target/validation/`."""
    with reporting() as report:
        project = read_project(project_dir, target, vars)
        chosen = choose(project, select, exclude).chosen
        check_project_rules(project)
        files: dict[Path, str] = {}
        with scratch_engine(project, project.root) as engine:
            for feed in (feed for feed in project.feeds.values() if feed.name in chosen and feed.layout.controlfile):
                cells = text_cells(feed.layout, feed.strategy, engine.runs_pattern)
                files[Path("validation", f"{normal(feed.name)}.sql")] = validation_script(cells, STORED_ERRORS)
            for model in (model for model in project.models.values() if model.name in chosen):
                files[Path("compiled", model.place.path)] = sql = model_sql(project, model)
                try:
                    check_syntax(engine.connection, model, sql)
                except ProjectError:
                    raise
                except EltkitError as error:
                    report.errors.append(str(error))
        for folder in () if select or exclude else ("validation", "compiled"):
            shutil.rmtree(project.root / "target" / folder, ignore_errors=True)
        for name, text in files.items():
            path = project.root / "target" / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text, encoding="utf-8")
            report.written.append(shown(path, project.root))
    return report
