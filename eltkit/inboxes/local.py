"""The folder that an inbox's files are loaded from."""

import os
from pathlib import Path

from eltkit.errors import ProjectError
from eltkit.inboxes.folders import writing
from eltkit.inboxes.inlets import Inlet
from eltkit.project.text import shown


def file_names(folder: Path) -> list[str]:
    try:
        with os.scandir(folder) as entries:
            return [entry.name for entry in entries if entry.is_file()]
    except FileNotFoundError:
        return []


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
