"""How a feed or model is run unattended."""

from dataclasses import dataclass

from eltkit.project import values


@dataclass(frozen=True)
class Operations:
    pass


OPERATIONS_SETTINGS: dict[str, values.Parser] = {}
