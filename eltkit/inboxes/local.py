"""The folder that an inbox's files are loaded from."""

import os
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from eltkit.errors import ProjectError
from eltkit.inboxes.folders import writing
from eltkit.inboxes.inlets import Inlet
from eltkit.project.routing import ignored
from eltkit.project.text import shown


def file_names(folder: Path) -> list[str]:
    try:
        with os.scandir(folder) as entries:
            return [entry.name for entry in entries if entry.is_file()]
    except FileNotFoundError:
        return []


def buried_files(inlet: Inlet) -> Iterator[Path]:
    """One file from each subfolder of an inbox that has any. An inbox that holds the project has other subfolders."""
    if inlet.kind != "folder" or inlet.project.root.is_relative_to(inlet.folder):
        return

    def is_unused(folder: Path) -> bool:
        return not folder.name.startswith(".") and folder not in inlet.folders_in_use

    def files_in(top: Path) -> Iterator[Path]:
        for folder, inner, names in os.walk(top):
            inner[:] = sorted(name for name in inner if is_unused(Path(folder, name)))
            yield from (Path(folder, name) for name in sorted(names) if not ignored(name))

    subfolders = (inlet.folder / name for name in sorted(next(os.walk(inlet.folder), ("", [], []))[1]))
    for subfolder in filter(is_unused, subfolders):
        yield from islice(files_in(subfolder), 1)


def claim(inlet: Inlet, root: Path, engine: Path, *, keep: bool) -> None:
    """Raise ProjectError if the inbox serves another engine file. With `keep`, it serves this one from now on."""
    folder = inlet.folder
    # Beside the inbox where possible: senders list and clear the inbox itself.
    beside, inside = folder.with_name(f".{folder.name}.engine"), folder / ".engine"
    if marker := next((path for path in (beside, inside) if path.exists()), None):
        owner = (folder / marker.read_text(encoding="utf-8").strip()).resolve()
        if owner != engine:
            raise ProjectError(
                f"the inbox {inlet.shown} serves the engine {shown(owner, root)}, not {shown(engine, root)}. Give this "
                f"engine its own inbox, or use --dry-run. If the engine file has moved, delete {shown(marker, root)}."
            )
    elif keep:
        with writing(beside if inlet.kind != "folder" or os.access(folder.parent, os.W_OK) else inside) as out:
            # Relative, so that the project can be moved or copied whole.
            out.write(f"{os.path.relpath(engine, folder)}\n".encode())
