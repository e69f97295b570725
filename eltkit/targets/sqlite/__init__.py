"""A SQLite file as a target."""

from eltkit.targets.sqlite.target import SqliteTarget

__all__ = ["SqliteTarget"]
