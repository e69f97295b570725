"""How one run takes its input."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field

from eltkit.inboxes.readiness import Sightings


@dataclass(frozen=True)
class Intake:
    """With `read_locally`, no server is asked for input, and each database feed takes its last extract again.

    Under `watch`, `due` names the feeds whose turn it is, and `sightings` holds what has been seen of each inbox.
    The run fills `looked_at` with the feeds whose input it asked for.
    """

    read_locally: bool = False
    due: Collection[str] | None = None
    sightings: dict[str, Sightings] = field(default_factory=lambda: defaultdict(Sightings))
    looked_at: set[str] = field(default_factory=set)

    @property
    def watching(self) -> bool:
        return self.due is not None
