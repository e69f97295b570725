"""Resubmitting a file from a program that must stay responsive."""

import json
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from functools import cached_property
from typing import IO, Any

from eltkit.flow.mending import FailedFile
from eltkit.project.project import Project


class Resubmission:
    """`eltkit retry`, in a process of its own.

    DuckDB's lock on the engine is lost if the same process opens the file again, as a check may. And a load that
    has begun should finish even if its starter is stopped.
    """

    def __init__(
        self, project: Project, failed: FailedFile, target: str | None, vars: Mapping[str, Any], *, force: bool
    ) -> None:
        self.failed = failed
        command = [sys.executable, "-P", "-m", "eltkit", "retry", "--json", f"--project-dir={project.root}"]
        command += ["--force"] * force + [f"--target={target}"] * bool(target)
        command += [f"--vars={json.dumps(vars, default=str)}"] * bool(vars)
        # A command line takes only text, and a retry knows a file by its canonical name too.
        path = str(failed.path) if failed.name == failed.path.name else failed.route.name
        self._out, self._err = tempfile.TemporaryFile(), tempfile.TemporaryFile("a+b")  # noqa: SIM115
        self._process = subprocess.Popen(
            [*command, "--", path], stdin=subprocess.DEVNULL, stdout=self._out, stderr=self._err, start_new_session=True
        )
        self.pid = self._process.pid

    def wait(self, seconds: float = 0) -> bool:
        """Whether it has ended."""
        try:
            self._process.wait(seconds)
        except subprocess.TimeoutExpired:
            return False
        return True

    @property
    def remarks(self) -> str:
        """What it has said so far, such as whom it waits for."""
        return _text(self._err).strip()

    @property
    def ok(self) -> bool:
        return self._process.returncode == 0

    @cached_property
    def report(self) -> dict[str, Any]:
        """Once it has ended: what `--json` printed."""
        try:
            return dict(json.loads(_text(self._out)))
        except ValueError:
            return {"errors": [self.remarks or f"The run ended with code {self._process.returncode}."]}

    @property
    def results(self) -> list[dict[str, Any]]:
        """The file's own results, one for each feed that takes records from it."""
        return [file for file in self.report.get("files", []) if file["file"] == self.failed.name]

    @property
    def accepted(self) -> bool:
        return bool(self.results) and all(result["status"] in ("loaded", "duplicate") for result in self.results)


def _text(stream: IO[bytes]) -> str:
    stream.seek(0)
    return stream.read().decode(errors="replace")
