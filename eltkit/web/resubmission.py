"""Resubmitting a failed file without blocking the server."""

import json
import subprocess
import sys
import tempfile
import threading
from collections.abc import Mapping
from typing import IO, Any

from eltkit.history.failed_files import FailedFile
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
        if force:
            command.append("--force")
        if target:
            command.append(f"--target={target}")
        if vars:
            command.append(f"--vars={json.dumps(vars, default=str)}")
        # A command line takes only text, and a retry knows a file by its canonical name too.
        path = str(failed.path) if failed.name == failed.path.name else failed.route.name
        # Files, not pipes: nobody may be there to read them.
        self._out, self._err = tempfile.TemporaryFile(), tempfile.TemporaryFile()  # noqa: SIM115
        self._process = subprocess.Popen(
            [*command, "--", path], stdin=subprocess.DEVNULL, stdout=self._out, stderr=self._err, start_new_session=True
        )
        self.pid, self._lock = self._process.pid, threading.Lock()
        # The standard error so far, such as who holds the lock, and at the end the report that `--json` printed.
        self.remarks = ""
        self.report: dict[str, Any] = {}

    def poll(self) -> bool:
        """Bring `remarks` and `report` up to date. Returns whether it has ended."""
        with self._lock:
            if not self.report:
                code, self.remarks = self._process.poll(), _text(self._err).strip()
                if code is not None:
                    self._conclude(code)
            return bool(self.report)

    def _conclude(self, code: int) -> None:
        with self._out, self._err:
            try:
                self.report = json.loads(_text(self._out))
            except ValueError:
                self.report = {"errors": [self.remarks or f"The run ended with code {code}."]}

    @property
    def ok(self) -> bool:
        return self._process.returncode == 0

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
