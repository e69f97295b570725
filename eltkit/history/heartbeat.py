"""Whether `watch` is alive. It can't say that it was killed, so it says at intervals that it was not."""

from dataclasses import dataclass

from eltkit.history.journal import stamp
from eltkit.history.store import Store

_CLOCK = "watch"
_INTERVAL = 5.0
_SILENCE = 20.0


@dataclass(frozen=True)
class Heartbeat:
    """The last sign of life from `watch`.

    `seen` is in UTC. A service that is not `alive` ended without being asked to.
    """

    seen: str
    alive: bool


def beat(store: Store, now: float) -> None:
    if not 0 <= now - (store.clock(_CLOCK) or 0) < _INTERVAL:
        store.set_clock(_CLOCK, now)


def rest(store: Store) -> None:
    store.set_clock(_CLOCK, None)


def heartbeat(store: Store, now: float) -> Heartbeat | None:
    """None if `watch` was never started or was stopped in good order, or if `run` has taken its place."""
    if not (seen := store.clock(_CLOCK)):
        return None
    alive = now - seen < _SILENCE
    last_run = "SELECT started FROM runs WHERE command GLOB 'run*' ORDER BY id DESC LIMIT 1"
    if not alive and any(started > stamp(seen) for (started,) in store.rows(last_run)):
        return None
    return Heartbeat(stamp(seen), alive)
