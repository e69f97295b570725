"""One file for each table, in any of several formats."""

from eltkit.targets.file.target import FileTarget

__all__ = ["FileTarget"]
