"""Noticing that a project's own files have changed."""

import os
from collections.abc import Hashable, Iterator
from contextlib import suppress
from pathlib import Path

from eltkit.errors import EltkitError
from eltkit.project.profiles import DBT_PROJECT, PROFILES, PROFILES_DIR
from eltkit.project.yaml_file import read_yaml

_FOLDERS = (
    "controlfiles",
    "models",
    "macros",
    "seeds",
    "snapshots",
    "tests",
    "hooks",
    "templates",
    "queries",
    "functions",
    "analyses",
)
_FILES = ("rules.csv", PROFILES, DBT_PROJECT)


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
    folders = set(_FOLDERS)
    if (root / DBT_PROJECT).exists():
        yield from (
            str(Path(folder, PROFILES).expanduser())
            for folder in (os.environ.get(PROFILES_DIR, ""), "~/.dbt")
            if folder
        )
        with suppress(EltkitError):
            named = [value for key, value in read_yaml(root / DBT_PROJECT, root).items() if str(key).endswith("-paths")]
            folders |= {str(folder) for value in named if isinstance(value, list) for folder in value}
    for top in folders:
        for folder, inner, names in os.walk(root / top):
            inner[:] = [name for name in inner if not name.startswith((".", "__pycache__"))]
            yield from (f"{folder}{os.sep}{name}" for name in names if not name.startswith("."))
