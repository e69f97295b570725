"""Starting a table's part of a ledger from its receipts: after an upgrade, a rename or a change of archive."""

import json
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime, timedelta

from eltkit.engine.changes import side_table
from eltkit.engine.engine import Engine
from eltkit.engine.ledger import LedgerCopy
from eltkit.engine.receipts import Receipt, Receipts, archive_of, feeds_of, receipts_of
from eltkit.history.store import Store
from eltkit.project.feeds import Feed
from eltkit.project.names import FILE_ID
from eltkit.project.project import Project
from eltkit.sql.text import qualified, quote

_TICK = timedelta(microseconds=1)


def start_record(project: Project, engine: Engine, history: Store, feed: Feed) -> None:
    """Tell the ledger all that the table's receipts say. Call it in a transaction."""
    receipts = receipts_of(project, engine, feed)
    state = engine.state(receipts.table, change=True)
    loads, failures = receipts.all(), receipts.failures()
    if upgraded := any(load.loaded_at is None for load in loads):
        loads = _completed(project, history, receipts, loads)
        state.clock = max(state.clock, *(load.loaded_at or "" for load in loads))
        state.load.read_by = ""
        state.load.edited_by = state.load.edited_by or _edited_by(project, history, feed)
        engine.drop(side_table("seen", receipts.table))
    state.load.archive, state.load.borrowed, state.load.begun = archive_of(receipts.owner), False, 0
    receipts.become([], {})
    receipts.record("restate", {})
    receipts.add(loads)
    receipts.set_failures(failures)
    if state.load.edited_by:
        receipts.record("edit", {"by": state.load.edited_by})
    if state.load.periods:
        receipts.record("mode", {"periods": state.load.periods})
    if state.load.rule_versions:
        receipts.record("rules", {"kept": 0, "versions": state.load.rule_versions})
    if state.load.replay:
        receipts.record("replay", {"id": state.load.replay, "to": state.load.replayed_to, "ids": state.load.ids_file})
    if upgraded:
        _list_tokens(project, engine, feed)


def _list_tokens(project: Project, engine: Engine, feed: Feed) -> None:
    """Targets that were published to before there was a ledger hold tokens that tell nothing of it."""
    copy = LedgerCopy(engine, archive_of(feeds_of(project, feed)[0]))
    if not engine.remembered.get("tokens listed"):
        engine.remembered["tokens listed"] = True
        states = (engine.state(project.table(node)) for node in project.graph.nodes.values())
        tokens = {token for state in states if state.followers for token in (state.token, *state.tokens.values())}
        copy.record([{"event": "published", "tokens": sorted(tokens)}])


def _completed(project: Project, history: Store, receipts: Receipts, loads: Sequence[Receipt]) -> list[Receipt]:
    """The first release kept no load times, and archived a file as its `pre` scripts had left it."""
    feeds = {feed.name: feed for feed in feeds_of(project, receipts.owner)}
    completed = []
    for load, time in zip(loads, _load_times(history, receipts, loads), strict=True):
        feed = feeds.get(load.feed, receipts.owner)
        shaped = any(hook.point == "pre" and hook.language != "sql" for hook in project.hooks.get(feed.name, ()))
        delivery = load.place if feed.delivery else None
        completed.append(replace(load, loaded_at=str(time), shaped=shaped, delivery=delivery))
    return completed


def _load_times(history: Store, receipts: Receipts, loads: Sequence[Receipt]) -> list[datetime]:
    """To the second from the run history, and exactly where the table's own history has them."""
    steps = history.rows(
        "SELECT json_extract(result, '$.file_id'), name, ended, json_extract(result, '$.inserted') + "
        "json_extract(result, '$.updated') + json_extract(result, '$.deleted') FROM steps "
        "WHERE kind = 'file' AND status = 'loaded' AND node IN (SELECT value FROM json_each(?))",
        [json.dumps([receipts.owner.name, *{load.feed for load in loads}])],
    )
    logged = {(file_id, name): (datetime.fromisoformat(ended), changes) for file_id, name, ended, changes in steps}
    instants, starts = _instants(receipts)
    times = [datetime(1970, 1, 1)]
    for load in loads:
        ended, changes = logged.get((load.file_id, load.file), (None, None))
        started_one = bool(instants) and instants[0] <= starts.get(load.file_id, datetime.min)
        # Each instant is that of one load which changed the history. The logged time is cut to the second.
        if instants and (started_one if ended is None else changes and instants[0] < ended + timedelta(seconds=1)):
            times.append(instants.pop(0))
        else:
            latest = instants[0] - timedelta(milliseconds=1) if instants else datetime.max
            times.append(max(times[-1] + _TICK, min(ended or times[-1], latest)))
    return times[1:]


def _instants(receipts: Receipts) -> tuple[list[datetime], dict[int, datetime]]:
    """The load times that an scd2 table shows, in order, and the last at which a version of each file starts."""
    engine, strategy, table = receipts.engine, receipts.owner.strategy, qualified(receipts.table)
    names = [name for name, _ in engine.state(receipts.table).columns]
    if strategy.mode != "scd2" or strategy.scd_columns.valid_from not in names or not engine.kind(receipts.table):
        return [], {}
    if strategy.updated_at:
        if not engine.kind(observations := side_table("observations", receipts.table)):
            return [], {}
        found = engine.rows(f'SELECT DISTINCT "#from" FROM {qualified(observations)} WHERE "#step" > 0 ORDER BY 1')
        return [instant for (instant,) in found], {}
    _, valid_from, valid_to, is_current = map(quote, vars(strategy.scd_columns).values())
    found = engine.rows(
        f"SELECT {valid_from} FROM {table} UNION SELECT {valid_to} FROM {table} WHERE NOT {is_current} ORDER BY 1"
    )
    starts = dict(engine.rows(f"SELECT {FILE_ID}, max({valid_from}) FROM {table} GROUP BY 1"))
    return [instant for (instant,) in found if instant], starts


def _edited_by(project: Project, history: Store, feed: Feed) -> str | None:
    """The first release kept no record of this, but its history names the tables that each hook changed."""
    replayed = {hook.path for hook in project.hooks.get(feed.name, ()) if hook.point in ("pre", "intermediate")}
    query = "SELECT DISTINCT name FROM steps, json_each(result, '$.changed') WHERE kind = 'hook' AND value = ?"
    return min({name for (name,) in history.rows(query, [feed.name])} - replayed, default=None)
