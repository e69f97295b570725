"""How a table is laid out in its targets. Feeds and models share these settings."""

from dataclasses import dataclass

from eltkit.project import values


@dataclass(frozen=True)
class Storage:
    pass


STORAGE_SETTINGS: dict[str, values.Parser] = {}
