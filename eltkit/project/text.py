"""Reading the project's own text files."""

import os
from pathlib import Path

from eltkit.errors import ProjectError, SourceLocation


def shown(path: Path, root: Path) -> str:
    """A path as messages give it: from the project's root, if it lies inside."""
    return storable(str(path).removeprefix(f"{root}{os.sep}"))


def storable(name: str) -> str:
    """A file name with any bytes that are not UTF-8 spelt out."""
    return os.fsencode(name).decode(errors="backslashreplace")


def read_text(path: Path, root: Path, errors: str = "strict") -> str:
    try:
        return path.read_text(encoding="utf-8-sig", errors=errors)
    except UnicodeDecodeError as error:
        place = SourceLocation(shown(path, root), error.object.count(b"\n", 0, error.start) + 1)
        raise ProjectError("the encoding is not UTF-8. Save the file as UTF-8.", place) from None
    except OSError as error:
        raise ProjectError(f"can't be read: {error.strerror}.", SourceLocation(shown(path, root))) from None
