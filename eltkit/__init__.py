"""eltkit: check supplier files, load them into DuckDB, model them and publish the changes.

Each function does what the command of the same name does, and returns a `Report`.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from eltkit.errors import EltkitError, ProjectError
from eltkit.results import Report

if TYPE_CHECKING:
    from eltkit.flow.backup import backup
    from eltkit.flow.compile import compile
    from eltkit.flow.debug import debug
    from eltkit.flow.dismiss import dismiss
    from eltkit.flow.import_ import import_
    from eltkit.flow.infer import infer
    from eltkit.flow.init import init
    from eltkit.flow.lineage import lineage
    from eltkit.flow.ls import ls
    from eltkit.flow.past_runs import past_runs
    from eltkit.flow.past_steps import past_steps
    from eltkit.flow.retry import retry
    from eltkit.flow.run import run
    from eltkit.flow.show import show
    from eltkit.flow.status import status
    from eltkit.flow.test import test
    from eltkit.flow.unload import unload
    from eltkit.flow.validate import validate
    from eltkit.flow.verify import verify
    from eltkit.flow.watch import watch

__all__ = [
    "EltkitError",
    "ProjectError",
    "Report",
    "backup",
    "compile",
    "debug",
    "dismiss",
    "import_",
    "infer",
    "init",
    "lineage",
    "ls",
    "past_runs",
    "past_steps",
    "retry",
    "run",
    "show",
    "status",
    "test",
    "unload",
    "validate",
    "verify",
    "watch",
]


def __getattr__(name: str) -> Any:
    """Import a function on first use, so that a command pays only for what it needs."""
    if name not in __all__:
        raise AttributeError(f"module 'eltkit' has no attribute {name!r}")
    return getattr(import_module(f"eltkit.flow.{name}"), name)
