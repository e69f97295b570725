"""Trying changes to a project's files without making them."""

import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from eltkit.project.project import Project, read_project
from eltkit.runner.preflight import check_project_rules


@contextmanager
def project_with(
    root: Path, files: Mapping[Path, bytes], target: str | None = None, vars: Mapping[str, Any] | None = None
) -> Iterator[Project]:
    """The project as it would be with `files` written. Raises ProjectError if that would be wrong."""
    with tempfile.TemporaryDirectory(prefix="eltkit-") as folder:
        _mirror(root, shadow := Path(folder, root.name), files)
        project = read_project(shadow, target, vars)
        check_project_rules(project)
        yield replace(project, root=root)


def _mirror(real: Path, shadow: Path, files: Mapping[Path, bytes]) -> None:
    """A folder of links to the real one's entries, but for `files`."""
    shadow.mkdir()
    changed = {real / path.relative_to(real).parts[0] for path in files if path.is_relative_to(real)}
    for entry in {*real.glob("*"), *changed}:
        if entry in files:
            (shadow / entry.name).write_bytes(files[entry])
        elif entry in changed:
            _mirror(entry, shadow / entry.name, files)
        else:
            (shadow / entry.name).symlink_to(entry, target_is_directory=entry.is_dir())
