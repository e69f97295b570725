"""A folder on this machine."""

import os
from pathlib import Path

from eltkit.errors import ProjectError
from eltkit.inboxes.folders import writing
from eltkit.project.text import shown


class LocalInbox:
    def __init__(self, address: str, root: Path) -> None:
        self.root = root
        self.folder = (root / Path(address.removeprefix("file://")).expanduser()).resolve()

    def names(self) -> list[str]:
        try:
            with os.scandir(self.folder) as entries:
                return [entry.name for entry in entries if entry.is_file()]
        except FileNotFoundError:
            return []

    def fetch(self, name: str) -> Path:
        return self.folder / name

    def claim(self, engine: Path, *, keep: bool) -> None:
        # Beside the inbox where possible: senders list and clear the inbox itself.
        beside, inside = self.folder.with_name(f".{self.folder.name}.engine"), self.folder / ".engine"
        if marker := next((path for path in (beside, inside) if path.exists()), None):
            owner = (self.folder / marker.read_text(encoding="utf-8").strip()).resolve()
            if owner != engine:
                inbox, theirs, claim = (shown(path, self.root) for path in (self.folder, owner, marker))
                raise ProjectError(
                    f"the inbox {inbox} serves the engine {theirs}, not {shown(engine, self.root)}. Give this engine "
                    f"its own inbox, or use --dry-run. If the engine file has moved, delete {claim}."
                )
        elif keep:
            with writing(beside if os.access(self.folder.parent, os.W_OK) else inside) as out:
                # Relative, so that the project can be moved or copied whole.
                out.write(f"{os.path.relpath(engine, self.folder)}\n".encode())
