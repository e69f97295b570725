"""Timing whole processes, and checking what each one did."""

import os
import shutil
import statistics
import subprocess
import sys
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from benchmarks.datasets import DataSet, prices
from tests.support.postgres import Database, running_server

QUIET = {
    "DO_NOT_TRACK": "1",
    "DBT_SEND_ANONYMOUS_USAGE_STATS": "false",
    "RUNTIME__DLTHUB_TELEMETRY": "false",
    "SQLMESH__DISABLE_ANONYMIZED_ANALYTICS": "true",
    "SLING_DISABLE_TELEMETRY": "true",
}
ENVIRONMENT = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"} | QUIET
OURS = ("eltkit", "floor")
# Floe runs no rule and leaves dates as text, so its time is shown but is not the one to beat.
UNRANKED = (*OURS, "Floe")
ELTKIT = str(Path(sys.executable).with_name("eltkit"))


@dataclass
class Bench:
    """What workloads share. `cache` keeps generated files between runs. `peers` is the peers' virtual environment."""

    cache: Path
    days: int
    peers: Path | None
    stack: ExitStack
    engine_settings: dict = field(default_factory=dict)
    data: DataSet = prices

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
    """Each contender is `prepare(bench, folder, stack) -> Trial`. Names other than eltkit and floor are peers.

    A workload with `any_data` works on `bench.data`, and is run for each kind. The others are given prices.
    """

    name: str
    contenders: dict[str, Callable[[Bench, Path, ExitStack], Trial]]
    by_default: bool = True
    any_data: bool = False


@dataclass(frozen=True)
class Timing:
    seconds: float
    megabytes: float
    cpu: float


def call(command, folder, status=0):
    """Run a command. Returns its timing and its output."""
    launch = [sys.executable, "-S", str(Path(__file__).with_name("launch.py")), *command]
    done = subprocess.run(launch, cwd=folder, env=ENVIRONMENT, capture_output=True, text=True)
    if done.returncode != status:
        raise RuntimeError(f"{' '.join(command)} exited {done.returncode}:\n{done.stderr[-3000:]}")
    return Timing(*map(float, done.stdout.split())), done.stderr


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
