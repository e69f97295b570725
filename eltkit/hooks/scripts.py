"""Running a shell or Python hook."""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from eltkit.project.hooks import Hook
from eltkit.project.times import format_duration

_KEPT_OUTPUT = 16_384


def run_script(hook: Hook, root: Path, variables: Mapping[str, str], rewritable: Path | None) -> tuple[str | None, str]:
    """Run the hook's script. Returns what went wrong, if anything, and the end of what it printed.

    If it fails and that is to be ignored, the `rewritable` file is put back as it was, since it may be half written.
    """
    if not (rewritable and hook.on_error == "ignore" and rewritable.is_file()):
        return _run(hook, root, variables)
    # Beside the file, whose folder is in memory if it has been decrypted.
    with tempfile.TemporaryDirectory(prefix=".", dir=rewritable.parent) as folder:
        before = shutil.copy2(rewritable, folder)
        problem, output = _run(hook, root, variables)
        if problem:
            Path(before).replace(rewritable)
    return problem, output


def _run(hook: Hook, root: Path, variables: Mapping[str, str]) -> tuple[str | None, str]:
    # Strict, so that a command that fails midway fails the hook.
    program = [sys.executable, "-u"] if hook.language == "py" else [shutil.which("bash") or "sh", "-e"]
    # A file, not a pipe: a child that the script leaves behind would hold a pipe open.
    with tempfile.TemporaryFile() as log:
        process = subprocess.Popen(
            [*program, hook.path],
            cwd=root,
            env={**os.environ, **variables},
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
        try:
            status = process.wait(hook.timeout)
            problem = f"it was ended by signal {-status}" if status < 0 else f"it exited with status {status}"
        except subprocess.TimeoutExpired:
            status, problem = 1, past_its_limit(hook)
        finally:
            if process.poll() is None:
                _kill(process)
        cut = log.seek(max(log.seek(0, os.SEEK_END) - _KEPT_OUTPUT, 0))
        if cut:
            log.readline(_KEPT_OUTPUT // 2)
        return problem if status else None, ("...\n" if cut else "") + log.read().decode(errors="replace").rstrip()


def past_its_limit(hook: Hook) -> str:
    return f"it ran past its time limit of {format_duration(hook.timeout)} (hook_timeout), and was stopped"


def _kill(process: "subprocess.Popen[bytes]") -> None:
    with suppress(ProcessLookupError):
        if sys.platform == "win32":
            process.kill()
        else:
            os.killpg(process.pid, signal.SIGKILL)
    process.wait()
