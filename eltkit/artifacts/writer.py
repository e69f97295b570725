"""Writing one command's artifacts."""

import time
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cached_property
from pathlib import Path

from eltkit.artifacts.catalog import StoredTable, catalog
from eltkit.artifacts.files import Json, are_wanted, folder_of, metadata, write_artifact
from eltkit.artifacts.identities import Identities
from eltkit.artifacts.manifest import manifest
from eltkit.artifacts.nodes import Describer
from eltkit.artifacts.run_results import result, results
from eltkit.artifacts.sources import freshness_result
from eltkit.project.dbt.rendering import Invocation
from eltkit.project.project import Project
from eltkit.project.source_freshness import Reading
from eltkit.project.text import shown
from eltkit.results import Report
from eltkit.session import explain


class Artifacts:
    """Writes the artifacts of one invocation. Each method returns its file's path, as messages give it."""

    def __init__(self, project: Project, report: Report, invocation: Invocation | None = None) -> None:
        self.project, self.report, self.invocation = project, report, invocation or Invocation()
        self.mask = report.mask

    @cached_property
    def ids(self) -> Identities:
        return Identities(self.project)

    def manifest(self, compiled: Mapping[str, str] | None = None) -> str:
        """`compiled` has models' SQL by name."""
        describer = Describer(self.project, self.ids, self.mask, compiled or {})
        return self._write("manifest", manifest(describer, metadata("manifest", self.invocation, self.mask)))

    def run_results(self, command: str, excluded: Collection[str] = ()) -> str:
        return self._results(command, results(self.project, self.ids, self.report, excluded))

    def operation_result(self, package: str, macro: str) -> str:
        status, message = "success" if self.report.ok else "error", " ".join(self.report.errors) or None
        entry = result(f"macro.{package}.{macro}", status, message, time.time(), self._taken)
        return self._results("run-operation", [entry])

    def catalog(self, tables: Mapping[str, StoredTable]) -> str:
        return self._write("catalog", catalog(self.ids, tables, self.mask))

    def freshness(self, readings: Sequence[Reading], file: str | Path | None = None) -> str:
        found = [freshness_result(reading, self.ids, self.mask) for reading in readings]
        return self._write("sources", {"results": found, "elapsed_time": self._taken}, file)

    @property
    def _taken(self) -> float:
        return time.time() - self.invocation.started.timestamp()

    def _results(self, command: str, found: list[Json]) -> str:
        """Of the command's arguments, the vars are left out, since any of them may be a secret."""
        profile = self.project.profile
        arguments: Json = {"which": command, "target": (profile.target or profile.engine).name, "profile": profile.name}
        arguments |= {"full_refresh": self.invocation.full_refresh}
        return self._write("run_results", {"results": found, "elapsed_time": self._taken, "args": arguments})

    def _write(self, name: str, content: Json, file: str | Path | None = None) -> str:
        path = self.project.root / file if file else folder_of(self.project) / f"{name}.json"
        whole = {"metadata": metadata(name, self.invocation, self.mask)} | content
        return shown(write_artifact(path, whole), self.project.root)


def write_by_products(report: Report, *writers: Callable[[], object]) -> None:
    """Write artifacts, unless they are turned off. Their command has done its real work, so they can't fail it."""
    for write in writers if are_wanted() else ():
        try:
            write()
        except Exception as error:
            report.warn("artifacts", f"an artifact for dbt's tools is missing or out of date: {explain(error)}")
