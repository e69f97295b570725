"""An archive in a folder. A file whose name is taken goes in a subfolder named for the time."""

import os
from contextlib import suppress
from pathlib import Path

from eltkit.archive.base import OWN_FOLDER, Archive
from eltkit.inboxes import folders
from eltkit.project.text import shown


class FolderArchive(Archive):
    """An archive on this machine's disk, or on one that it has mounted."""

    def __init__(self, folder: Path, root: Path) -> None:
        self.folder, self.root = folder, root

    def shown(self, key: str) -> str:
        return shown(self.folder / key, self.root)

    def key_for(self, name: str, digest: str) -> str:
        taken = (self.folder / name).exists()
        return f"{folders.dated(self.folder, name).parent.name}/{name}" if taken else name

    def store(self, source: Path, key: str) -> None:
        folders.copy_packing(source, self.folder / key)

    def take(self, source: Path, key: str) -> None:
        folders.archive(source, self.folder / key)

    def fetch(self, key: str) -> Path | None:
        return path if (path := self.folder / key).is_file() else None

    def keys(self) -> list[str]:
        keys = []
        for path in sorted(self.folder.glob("*")):
            if not path.is_dir():
                keys.append(path.name)
            elif path.name == OWN_FOLDER or folders.DATED_FOLDER.fullmatch(path.name):
                keys += (f"{path.name}/{name}" for name in sorted(os.listdir(path)))  # noqa: PTH208
        return keys

    def move(self, key: str, new_key: str) -> None:
        if source := self.fetch(key):
            source.replace(self.folder / new_key)
            self.delete(key)

    def delete(self, key: str) -> None:
        (path := self.folder / key).unlink(missing_ok=True)
        if path.parent != self.folder:
            with suppress(OSError):
                path.parent.rmdir()

    def read(self, key: str) -> bytes:
        try:
            return (self.folder / key).read_bytes()
        except (FileNotFoundError, NotADirectoryError):
            return b""

    def append(self, key: str, size: int, data: bytes) -> bool:
        from filelock import FileLock

        (path := self.folder / key).parent.mkdir(parents=True, exist_ok=True)
        with FileLock(path.with_suffix(".lock")), path.open("ab") as file:
            if file.tell() != size:
                return False
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        if not size:
            folders.flush_folder(path.parent)
        return True
