"""Noticing that a project's own files have changed."""

import os
from collections.abc import Hashable, Iterator
from contextlib import suppress
from pathlib import Path

_FOLDERS = ("controlfiles", "models", "macros", "seeds", "snapshots", "tests", "hooks", "templates", "queries")
_FILES = ("rules.csv", "profiles.yml", "dbt_project.yml", "eltkit.yml", "packages.yml")


def fingerprint(root: Path) -> Hashable:
    """It differs after any of them is edited, added or removed."""
    marks = []
    for path in _paths(root):
        with suppress(OSError):
            status = os.stat(path)  # noqa: PTH116 - pathlib would cost more than the rest.
            marks.append((path, status.st_size, status.st_mtime_ns, status.st_ctime_ns))
    return frozenset(marks)


def _paths(root: Path) -> Iterator[str]:
    yield from (str(root / name) for name in _FILES)
    for top in _FOLDERS:
        for folder, inner, names in os.walk(root / top):
            inner[:] = [name for name in inner if not name.startswith((".", "__pycache__"))]
            yield from (f"{folder}{os.sep}{name}" for name in names if not name.startswith("."))
