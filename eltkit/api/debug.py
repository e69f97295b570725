"""`eltkit debug`: try the project, the engine, and each target's connection and rights."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from eltkit import plugins
from eltkit.build.previews import reading_engine
from eltkit.errors import plural
from eltkit.project.masking import mask_for
from eltkit.project.profiles import ENGINE_TYPE, Output
from eltkit.project.project import Project, read_project
from eltkit.results import Observer, Report
from eltkit.session import FAULTS, explain, reporting
from eltkit.targets.base import open_target


def debug(project_dir: str | Path = ".", *, target: str | None = None, observer: Observer | None = None) -> Report:
    """Try every output, or only `target`. Each thing that works is a note, and each that doesn't an error."""
    with reporting() as report:
        project = read_project(project_dir, target)
        report.mask = mask_for(project)
        report.notes.append(
            f"ok         the project: {plural(len(project.feeds), 'feed')}, {plural(len(project.models), 'model')}"
        )
        for output in [project.profile.output(target)] if target else project.profile.outputs.values():
            (observer or Observer()).progress(f"Trying {output.name}", 0, None)
            try:
                for step in _steps(project, output, observer):
                    report.notes.append(f"ok         {output.name}: {step}")
            except FAULTS as error:
                report.fail("debug", f"{output.name}: {explain(error)}", target=output.name)
    return report


def _steps(project: Project, output: Output, observer: Observer | None) -> Iterator[str]:
    if output.type == ENGINE_TYPE:
        with reading_engine(replace(project, profile=replace(project.profile, engine=output)), "debug", observer):
            yield "open the engine"
        return
    plugins.require("targets", output.type, output.raw.place_of("type"))
    with closing(open_target(output, project.root)) as opened:
        yield from opened.check()
