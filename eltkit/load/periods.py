"""The modes in which a feed's files were applied. The ledger keeps them, so that a recovery makes the same table."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from typing import Any

from eltkit.engine.receipts import Receipt, Receipts
from eltkit.engine.state import LoadState, Period
from eltkit.errors import ReplayError
from eltkit.project.feeds import Feed, sparing_derived
from eltkit.project.strategy import Strategy


def settings_of(strategy: Strategy) -> dict[str, Any]:
    """Those settings that decide what a file does to the stored rows, without the ones that are not set."""
    settings = {
        "mode": strategy.mode,
        "unique_key": [name.lower() for name in strategy.unique_key],
        "updated_at": strategy.updated_at and strategy.updated_at.lower(),
        "check_cols": [name.lower() for name in strategy.check_cols],
        "hard_deletes": strategy.hard_deletes,
    }
    return {name: value for name, value in settings.items() if value}


def strategy_of(period: Period) -> Strategy:
    strategy = Strategy(**period["settings"])
    return replace(strategy, unique_key=tuple(strategy.unique_key), check_cols=tuple(strategy.check_cols))


def note_period(receipts: Receipts, strategy: Strategy, *, anew: bool) -> None:
    """Record that the next loads apply by this strategy or, if the table is made `anew`, that all of them do."""
    state = receipts.engine.state(receipts.table, change=True).load
    period = Period(after=0, settings=settings_of(strategy), partial_to=state.partial_to if strategy.deletes else 0)
    if anew or not state.periods:
        periods = [period]
    elif state.periods[-1]["settings"] != period["settings"]:
        periods = [*state.periods, period | {"after": receipts.last_serial}]
    else:
        return
    if periods != state.periods:
        state.periods = periods
        receipts.record("mode", {"periods": periods})


def are_all_of(periods: Sequence[Period], strategy: Strategy) -> bool:
    return all(period["settings"] == settings_of(strategy) for period in periods)


def by_period(periods: Sequence[Period], loads: Sequence[Receipt]) -> Iterator[tuple[Period, list[Receipt]]]:
    """Divide loads that are in the order of their serials."""
    for period, own in groupby(loads, lambda load: next(p for p in reversed(periods) if p["after"] < load.serial)):
        yield period, list(own)


def restore_marks(state: LoadState, periods: Sequence[Period], loads: Sequence[Receipt]) -> None:
    """Work out from the periods which of the loads overwrote rows, and which had only some of the rows."""
    for period, own in by_period(periods, loads):
        strategy, last = strategy_of(period), max(load.file_id for load in own)
        state.overwrote_to = max(state.overwrote_to, 0 if strategy.mode == "append" else last)
        state.partial_to = max(state.partial_to, period["partial_to"] if strategy.deletes else last)


def as_it_was(feed: Feed, period: Period, *, must_fit: bool) -> Feed:
    """The feed with the mode of that period. Raises ReplayError if that `must_fit` today's fields, and does not."""
    if settings_of(feed.strategy) == period["settings"]:
        return feed
    strategy, controlfile = strategy_of(period), feed.layout.controlfile
    if strategy.mode in ("upsert", "scd2"):
        strategy = replace(strategy, deleted_when=feed.strategy.deleted_when)
    if strategy.mode == feed.strategy.mode:
        strategy = replace(strategy, scd_columns=feed.strategy.scd_columns, open_end=feed.strategy.open_end)
    try:
        strategy = strategy.bound_to(controlfile.column_names) if controlfile and must_fit else strategy
    except ValueError as error:
        raise ReplayError(
            f"some of its files were loaded in a mode that its controlfile no longer fits: {error}",
            advice=f"Put the field back or, to apply today's mode to them all: eltkit reload --select {feed.name}",
        ) from None
    return replace(feed, strategy=sparing_derived(strategy, controlfile))
