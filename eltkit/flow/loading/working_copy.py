"""The copy of a file that `pre` scripts may rewrite. The file itself is hashed and archived as it arrived."""

import shutil
import tempfile
from pathlib import Path

from eltkit.flow.loading.reading import Reading


class WorkingCopy:
    """One file's copy, which all the feeds that share the file read. It is made only if a script asks for it."""

    def __init__(self, original: Path) -> None:
        self.original, self.readings = original, list[Reading]()
        self._folder: tempfile.TemporaryDirectory[str] | None = None

    @property
    def path(self) -> Path:
        """Where the records are read from."""
        return Path(self._folder.name, self.original.name) if self._folder else self.original

    def make(self) -> Path:
        if not self._folder:
            self._folder = tempfile.TemporaryDirectory(prefix="eltkit-")
            shutil.copy2(self.original, self.path)
            self.path.chmod(0o600)
        return self.path

    def share(self) -> None:
        """Have each reading that has not begun take the copy, as the scripts have left it."""
        for reading in self.readings if self._folder else ():
            reading.read_from(self.path)

    def discard(self) -> None:
        self.readings = []
        if self._folder:
            self._folder.cleanup()
