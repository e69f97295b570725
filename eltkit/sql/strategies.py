"""The strategies. Each turns staged rows into a plan, for feeds and models alike."""

from dataclasses import replace

from eltkit.sql import change_files, history
from eltkit.sql.plan import DELTA, Load, Plan, only_met
from eltkit.sql.text import listed, quote


def append(load: Load) -> Plan:
    counts = f'SELECT "#file", count(*), 0, 0 FROM {load.rows} GROUP BY ALL'
    return Plan([], counts, None, f"SELECT {listed(load.written)} FROM {load.rows}", tell_all=True)


def merge(load: Load) -> Plan:
    """Upsert, insert_new and keyed replace: only rows that are new or differ are written."""
    stored = current_rows(load)
    rows = f'SELECT {listed(load.written)} FROM {DELTA} WHERE "#last"'
    # In their earlier order, which is likely a target's too, so that it updates its pages one after another.
    rows += ' ORDER BY "#row"' if load.shares > 1 or load.stretches else ""
    steps = [*load.find_changes(stored), *([load.find_missing(stored)] if load.strategy.deletes else [])]
    return replace(load.changes_plan(steps, rows), tell_all=True)


def only_adds_new_keys(load: Load) -> bool:
    """Whether, if no staged key is stored, the rows load as into an empty table."""
    strategy = load.strategy
    return not (strategy.deletes or strategy.deleted_when or strategy.mode == "scd2" or load.staged.overlap)


def meets_in_parts(load: Load) -> bool:
    """Whether the plan joins each staged row to one stored row, and so can do that for some of them at a time."""
    dated_history = load.strategy.mode == "scd2" and load.strategy.updated_at
    return bool(load.key) and not (load.strategy.deleted_when or dated_history or load.staged.overlap)


def plan(load: Load, *, into_empty: bool) -> Plan:
    strategy = load.strategy
    if strategy.deleted_when:
        return change_files.plan(load, current_rows(load), into_empty=into_empty)
    if strategy.mode == "scd2":
        return (history.dated if strategy.updated_at else history.clocked)(load, current_rows(load))
    return merge(load) if strategy.unique_key and (load.staged.overlap or not into_empty) else append(load)


def current_rows(load: Load) -> str:
    """The stored rows that a staged row with the same key would take the place of."""
    only = f" WHERE {quote(load.strategy.scd_columns.is_current)}" if load.strategy.mode == "scd2" else ""
    rows = f"(FROM {load.numbered}{only})"
    return only_met(rows) if load.has_met else rows
