"""Running a Python file of the project's: its functions, or a model."""

import ast
import sys
import traceback
from pathlib import Path
from types import ModuleType

from eltkit.pandas_import import reveal_pandas


def run_module(tree: ast.Module, root: Path, path: str) -> ModuleType:
    reveal_pandas()
    module = ModuleType(f"<{path}>")
    module.__file__ = str(root / path)
    # A dataclass looks its module up by name.
    sys.modules[module.__name__] = module
    exec(compile(tree, path, "exec"), vars(module))
    return module


def failing_line(error: BaseException, path: str) -> int | None:
    """The last line of the file at `path` that the error passed through."""
    lines = [line for frame, line in traceback.walk_tb(error.__traceback__) if frame.f_code.co_filename == path]
    return lines[-1] if lines else None
