"""The order in which a feed's files apply, whenever they came."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

from eltkit.engine.engine import Engine
from eltkit.engine.receipts import Receipt
from eltkit.engine.rules import text_cells
from eltkit.errors import EltkitError
from eltkit.inboxes.inbox import kind_of
from eltkit.ledger.dates import READINGS, Dates, dates_in
from eltkit.project.feeds import ARRIVAL, Feed
from eltkit.project.origins import from_name
from eltkit.project.strategy import Strategy
from eltkit.sql.checks import CONVERTED
from eltkit.sql.scan import converting
from eltkit.sql.text import literal
from eltkit.sql.types import TIMESTAMPTZ

# A value that can be compared with the others, or None, for each file's name.
Ages = Mapping[str, Any]
# The dates in the newest of some files' names, as text, under each reading that fits all those names.
Newest = dict[str, list[str]]


class AmbiguousOrderError(EltkitError):
    """The dates in the names can be read in two ways, and those give different orders."""


def goes_by_names(feed: Feed) -> bool:
    """eltkit itself names the files that hold messages and extracts."""
    return feed.order_by != ARRIVAL and feed.strategy.mode != "append" and kind_of(feed) in ("folder", "remote")


def in_order(engine: Engine, feed: Feed, loads: Sequence[Receipt]) -> list[Receipt]:
    """Sort the loads of a feed's table. Raises AmbiguousOrderError."""
    names = _telling_names(loads) if goes_by_names(feed) else set()
    readings = [_by_field(engine, feed, names)] if names and feed.order_by else _by_dates(names)
    first, *others = (sort_loads(loads, ages, whole_deliveries=feed.strategy.deletes) for ages in readings)
    for one, other in (pair for order in others for pair in zip(first, order, strict=True) if pair[0] is not pair[1]):
        raise AmbiguousOrderError(
            f"the dates in {one.file} and {other.file} can be read in two ways, so either may be the newer.",
            advice="In rules.csv, set order_by to arrival, or to a field that takes its date from the name, "
            r"like: day N date(%d-%m-%Y);from(file_name, qr/_([\d-]+)/)",
        )
    return first


def _telling_names(loads: Sequence[Receipt]) -> set[str]:
    return {load.file for load in loads if not load.original and not load.forced}


def newest_among(loads: Sequence[Receipt], others: Newest | None = None) -> Newest | None:
    """The newest of these loads and of some `others`. None unless their names can be read in just one way."""
    dated = [found for name in _telling_names(loads) if (found := dates_in(name))]
    fitting = [reading for reading in others or READINGS if all(reading in found for found in dated)]
    if not fitting or any(found[reading] != found[fitting[0]] for found in dated for reading in fitting[1:]):
        return None
    newest = _as_text(max((found[fitting[0]] for found in dated), default=()))
    return {reading: max(newest, others[reading] if others else []) for reading in fitting}


def in_order_after(newest: Newest, feed: Feed, loads: Sequence[Receipt]) -> list[Receipt] | None:
    """Sort loads that have new turns, if their names show that they all go after the `newest`. Otherwise None."""
    if not (together := newest_among(loads, newest)):
        return None
    reading = next(iter(together))
    ages = {load.file: _as_text(dates_in(load.file).get(reading, ())) for load in loads}
    if any(load.original or load.forced for load in loads) or not all(
        age and age >= newest[reading] for age in ages.values()
    ):
        return None
    return sort_loads(loads, ages, whole_deliveries=feed.strategy.deletes)


def _as_text(dates: Dates) -> list[str]:
    return [own.isoformat(timespec="microseconds") for own in dates]


def sort_loads(loads: Sequence[Receipt], ages: Ages, *, whole_deliveries: bool) -> list[Receipt]:
    """A file with no age goes after all that had come before it. Rows that were set aside follow their file."""
    keys: dict[int, tuple[Any, ...]] = {}
    of_files: dict[int, tuple[Any, ...]] = {}
    of_deliveries: dict[int | None, tuple[Any, ...]] = {}
    newest: tuple[Any, ...] = ()
    for load in sorted(loads, key=lambda load: (load.turn, not load.superseded, load.serial)):
        age = None if load.forced or load.original else ages.get(load.file)
        own = newest if age is None else (age,)
        newest = max(newest, own)
        key = keys[load.serial] = (own, load.turn, not load.superseded, load.serial)
        if not load.original:
            of_files[load.file_id] = key
        if whole_deliveries and load.delivery:
            of_deliveries[load.delivery] = min(of_deliveries.get(load.delivery, key), key)

    def position(load: Receipt) -> tuple[Any, ...]:
        leader = of_files.get(load.file_id) if load.original and not load.forced else of_deliveries.get(load.delivery)
        return leader or keys[load.serial], load.serial

    return sorted(loads, key=position)


def _by_dates(names: Collection[str]) -> list[Ages]:
    """The dates under each reading that fits every name. If none does, a name falls back on one that fits it."""
    dated = {name: found for name in names if (found := dates_in(name))}
    fitting = [reading for reading in READINGS if all(reading in found for found in dated.values())]
    readings: list[Ages] = []
    for reading in fitting or READINGS:
        ages = {name: found.get(reading) or next(iter(found.values())) for name, found in dated.items()}
        if ages not in readings:
            readings.append(ages)
    return readings


def _by_field(engine: Engine, feed: Feed, names: Collection[str]) -> Ages:
    """The values of `order_by`. A name that has none breaks that field's rules, and fails when it is read."""
    known: dict[str, Any] = engine.remembered.setdefault(f"ages {feed.name}", {})
    if new := [name for name in names if name not in known]:
        (cell,) = (cell for cell in text_cells(feed.layout, Strategy()) if cell.name == feed.order_by)
        spelt: Callable[[str | None], str] = lambda text: "NULL::VARCHAR" if text is None else literal(text)  # noqa: E731
        rows = ", ".join(f"({at}, {spelt(from_name(cell.field, name))})" for at, name in enumerate(new))
        value = f"{cell.value}::TIMESTAMP" if cell.type == TIMESTAMPTZ else cell.value
        given = f'(FROM (VALUES {rows}) AS given("#at", {cell.raw}))'
        found = engine.rows(f'{converting([cell], given)} SELECT "#at", {value} FROM {CONVERTED}')
        known.update((new[at], age) for at, age in found)
    return known
