"""Keeping Arrow from importing pandas, which takes longer than loading a small file.

Arrow does that when it first converts a Python value, only to see whether the value is a pandas object. None of
eltkit's is. So the `eltkit` command runs as if pandas were not installed, until it comes to code that may need it.
"""

import sys
from contextlib import suppress


class _NoPandas:
    """An import hook for which there is no pandas."""

    hidden = False

    @classmethod
    def find_spec(cls, name: str, path: object = None, target: object = None) -> None:
        if name == "pandas" and cls.hidden:
            raise ModuleNotFoundError("No module named 'pandas'", name=name)


def hide_pandas() -> None:
    """Make `import pandas` fail. This is only for a process that is eltkit's own."""
    _NoPandas.hidden = True
    sys.meta_path.insert(0, _NoPandas)


def reveal_pandas() -> None:
    """Call it before running the project's Python, a plugin's, or a library that uses pandas."""
    if _NoPandas.hidden:
        _NoPandas.hidden = False
        if pyarrow := sys.modules.get("pyarrow"):
            # Arrow remembers that pandas was missing, and looks again only for a call that can't do without it.
            with suppress(ImportError):
                pyarrow.table({}).to_pandas()
