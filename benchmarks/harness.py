"""Timing whole processes, and checking what each one did."""

import os
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from tests.support.postgres import Database, running_server

QUIET = {
    "DO_NOT_TRACK": "1",
    "DBT_SEND_ANONYMOUS_USAGE_STATS": "false",
    "RUNTIME__DLTHUB_TELEMETRY": "false",
    "SQLMESH__DISABLE_ANONYMIZED_ANALYTICS": "true",
}
ENVIRONMENT = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"} | QUIET
ELTKIT = str(Path(sys.executable).with_name("eltkit"))


@dataclass
class Bench:
    """What workloads share. `cache` keeps generated files between runs. `peers` is the peers' virtual environment."""

    cache: Path
    days: int
    peers: Path | None
    stack: ExitStack
    engine_settings: dict = field(default_factory=dict)

    @cached_property
    def server(self):
        return self.stack.enter_context(running_server(shared_buffers="1GB", max_wal_size="8GB"))

    def database(self, trial_stack):
        database = Database(self.server.port)
        trial_stack.callback(database.drop)
        return database

    def peer(self, program):
        return str(self.peers / "bin" / program)


@dataclass(frozen=True)
class Trial:
    """A command to time, in the folder that was prepared for it. `check` is given its output, and asserts."""

    command: Sequence[str]
    check: Callable[[str], None]
    status: int = 0


@dataclass(frozen=True)
class Workload:
    """Each contender is `prepare(bench, folder, stack) -> Trial`. Names other than eltkit and floor are peers."""

    name: str
    contenders: dict[str, Callable[[Bench, Path, ExitStack], Trial]]
    by_default: bool = True


@dataclass(frozen=True)
class Timing:
    seconds: float
    megabytes: float
    cpu: float


def call(command, folder, status=0):
    """Run a command. Returns its timing and its output."""
    with (folder / "output.log").open("w+") as log:
        start = time.perf_counter()
        process = subprocess.Popen(command, cwd=folder, env=ENVIRONMENT, stdout=log, stderr=log)
        _, code, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        process.returncode = os.waitstatus_to_exitcode(code)
        log.seek(0)
        output = log.read()
    if process.returncode != status:
        raise RuntimeError(f"{' '.join(command)} exited {process.returncode}:\n{output[-3000:]}")
    return Timing(seconds, usage.ru_maxrss / 1024, usage.ru_utime + usage.ru_stime), output


def measure(bench, workload, names, repeats):
    """Medians by contender. Contenders take turns, so that drift in the machine falls on all alike."""
    timings = {name: [] for name in names}
    folder = bench.cache / f"trial-{os.getpid()}"
    for name in list(names) * repeats:
        folder.mkdir(parents=True)
        with ExitStack() as stack:
            stack.callback(shutil.rmtree, folder)
            trial = workload.contenders[name](bench, folder, stack)
            os.sync()
            timing, output = call(trial.command, folder, trial.status)
            trial.check(output)
        timings[name].append(timing)
    return {
        name: Timing(*(statistics.median(values) for values in zip(*(vars(t).values() for t in found), strict=True)))
        for name, found in timings.items()
    }
