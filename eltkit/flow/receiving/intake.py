"""How one run takes its input."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from eltkit.inboxes.inlets import Inlet
from eltkit.inboxes.readiness import Sightings


@dataclass(frozen=True)
class Intake:
    """With `read_locally`, no server is asked for input, and each database feed takes its last extract again.

    `watch` passes on what it has seen of each inbox's files, and the `outages` of inboxes that it can't reach.
    """

    read_locally: bool = False
    adopt: bool = False
    watching: bool = False
    sightings: dict[Path, Sightings] = field(default_factory=lambda: defaultdict(Sightings))
    outages: Mapping[Path, str] = field(default_factory=dict)
    # Whether the selected feeds are only to be published.
    resting: bool = False
    # The rest is the run's own. A script may bring files, so each one clears `listings`.
    wanted: set[str] = field(default_factory=set)
    # For each feed that runs only through `next`, the feeds that name it.
    callers: dict[str, set[str]] = field(default_factory=dict)
    # The nodes that the run is to go on to, if the feed in hand succeeds.
    planned: set[str] = field(default_factory=set)
    inlets: dict[str, Inlet] = field(default_factory=dict)
    looked_at: set[str] = field(default_factory=set)
    unfinished: set[str] = field(default_factory=set)
    # The feeds and models whose tables a hook has written to.
    touched: set[str] = field(default_factory=set)
    listings: dict[Path, Any] = field(default_factory=dict)
