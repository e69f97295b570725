"""Making a table fit the rows that are coming: new columns are added, and types widened where nothing is lost."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from eltkit.engine.changes import ChangeLog, side_table
from eltkit.engine.engine import Engine
from eltkit.engine.released import ReleasedFiles
from eltkit.errors import DataError
from eltkit.project.feeds import Feed
from eltkit.project.names import FILE_ID, TableName
from eltkit.project.project import Project
from eltkit.project.strategy import Strategy
from eltkit.sql import conversions
from eltkit.sql.history import history_columns
from eltkit.sql.text import any_of, listed, qualified, quote
from eltkit.sql.types import FLOATS, TEXT, Column, decimal_digits, holds, widens

# The side tables that have a table's own columns, and all that hold anything of its rows.
_SHAPED_ALIKE = ("log", "observations")
SIDE_TABLES = (*_SHAPED_ALIKE, "keys", "released")


def own_columns(strategy: Strategy, from_files: bool) -> list[Column]:
    """The columns that eltkit adds, after the user's."""
    return ([Column(FILE_ID, "BIGINT")] if from_files else []) + (
        history_columns(strategy) if strategy.mode == "scd2" else []
    )


def change_key(strategy: Strategy, from_files: bool) -> tuple[list[str], bool]:
    """The columns by which a copy of the table is changed, and whether they are unique."""
    if strategy.mode == "scd2":
        return [strategy.scd_columns.scd_id], True
    return (list(strategy.unique_key), True) if strategy.unique_key else (([FILE_ID] if from_files else []), False)


def conform(
    engine: Engine, table: TableName, columns: Sequence[Column], strategy: Strategy, *, from_files: bool, declared: bool
) -> list[Column]:
    """Return the table's columns, less eltkit's own. Raises DataError, having changed nothing, if they can't fit.

    `declared` types come from a controlfile, so the table must follow them. Others need only fit in it.
    """
    own = own_columns(strategy, from_files)
    if engine.kind(table) != "TABLE":
        if engine.state(table).shape.get("own"):
            # Dropped by hand. An empty table under the old story would empty the targets too.
            engine.forget(table)
            ReleasedFiles(engine, table).clear()
        engine.create(table, "TABLE", f"({', '.join(f'{quote(name)} {type}' for name, type in [*columns, *own])})")
        return _settle(engine, table, list(columns), strategy, from_files, afresh=True)
    state, present = engine.state(table), engine.describe(qualified(table))
    foreign = [list(column) for column in present] != state.columns
    owned = {name.lower() for name in [*(column.name for column in own), *state.shape.get("own", ())]}
    stored = {column.name.lower(): column for column in present if column.name.lower() not in owned}
    reshaped = shape_of(strategy, from_files) != state.shape
    wanted = dict(stored)
    for column in columns:
        old = wanted.setdefault(column.name.lower(), column)
        if old.type != column.type:
            wanted[column.name.lower()] = Column(old.name, _wider(engine, table, old, column.type, declared))
    if reshaped:
        _check_reshaping(engine, table, strategy, from_files, stored)
    layout = [*wanted.values(), *own]
    if layout != present:
        _rebuild(engine, table, present, layout)
    elif not foreign and not reshaped:
        return list(wanted.values())
    respelt = any(wanted[name].type == TEXT and _is_spelt_variously(old.type) for name, old in stored.items())
    return _settle(engine, table, list(wanted.values()), strategy, from_files, afresh=foreign or reshaped or respelt)


def _is_spelt_variously(type: str) -> bool:
    """Whether a target that turns such values into text itself may get other text than the engine, as 2 for 2.0."""
    digits = decimal_digits(type)
    return type in (*FLOATS, "INTERVAL", "BLOB") or bool(digits and digits[0] == digits[1])


@lru_cache(1)
def _columns_at_first(engine: Engine) -> dict[str, list[list[str]]]:
    """A table that has changed since no longer matches its entry, and only gets the full check."""
    return engine.all_columns()


def is_in_step(engine: Engine, table: TableName, columns: Sequence[Column], strategy: Strategy) -> bool:
    """Whether `conform` would find nothing to do for a feed's table. For all the tables, it takes one statement."""
    state = engine.state(table)
    return (
        _columns_at_first(engine).get(table.id) == state.columns
        and shape_of(strategy, from_files=True) == state.shape
        and (strategy.mode == "replace" or not state.replaced)
        and all(list(column) in state.columns for column in columns)
    )


def remember(engine: Engine, table: TableName, columns: Sequence[Column], strategy: Strategy, from_files: bool) -> None:
    state = engine.state(table, change=True)
    state.columns = [list(column) for column in columns]
    state.shape = shape_of(strategy, from_files)
    key, state.unique = change_key(strategy, from_files)
    spelling = {name.lower(): name for name, _ in columns}
    state.key = [spelling[name.lower()] for name in key if name.lower() in spelling]


def shape_of(strategy: Strategy, from_files: bool) -> dict[str, Any]:
    """The settings that stored rows depend on."""
    history = [strategy.updated_at and strategy.updated_at.lower(), strategy.open_end]
    return {
        "key": sorted(name.lower() for name in strategy.unique_key),
        "own": [name for name, _ in own_columns(strategy, from_files)],
        "history": history if strategy.mode == "scd2" else None,
    }


def _settle(
    engine: Engine, table: TableName, columns: list[Column], strategy: Strategy, from_files: bool, *, afresh: bool
) -> list[Column]:
    log = ChangeLog(engine, table)
    # Records may have deleted every row, and those deletions must still be remembered.
    emptied = not (strategy.deleted_when or has_rows(engine, table))
    if shape_of(strategy, from_files) != engine.state(table).shape or emptied:
        engine.drop(side_table("observations", table))
    if afresh:
        log.begin_afresh()
    else:
        log.begin_version()
    everything = [*columns, *own_columns(strategy, from_files)]
    remember(engine, table, everything, strategy, from_files)
    for kind in _SHAPED_ALIKE:
        if engine.kind(side := side_table(kind, table)):
            present = engine.describe(qualified(side))
            layout = {column.name.lower(): column for column in present}
            for column in everything if kind == "log" else columns:
                layout[column.name.lower()] = column
            if list(layout.values()) != present:
                _rebuild(engine, side, present, list(layout.values()))
    return columns


def has_rows(engine: Engine, table: TableName) -> bool:
    return bool(engine.value(f"SELECT EXISTS (FROM {qualified(table)})"))


def _wider(engine: Engine, table: TableName, old: Column, new: str, declared: bool) -> str:
    """The type that holds both the column's values and those of type `new`."""
    if holds(old.type, new) or (not declared and old.type == "VARCHAR"):
        return old.type
    keeps_all = holds(new, old.type) or (new == TEXT and widens(old.type, new))
    if not keeps_all and ReleasedFiles(engine, table).has_column(old.name):
        raise DataError(
            f"{table.name}.{old.name} is {old.type}, and would have to become {new}, which could lose data in the rows "
            "that have left the engine.",
            advice="Keep the type, or read the archived files again with eltkit reload.",
        )
    if (value := value_at_risk(engine, qualified(table), old, new)) is not None:
        raise DataError(
            f"{table.name}.{old.name} is {old.type}, and would have to become {new}, which could lose data (it holds "
            f"{value[:60]!r}).",
            advice="Keep the type, or read the archived files again with eltkit reload."
            if FILE_ID in engine.state(table).shape.get("own", ())
            else "Keep the type or, to convert what is stored, run: "
            + engine.command_for(f"ALTER TABLE {qualified(table)} ALTER COLUMN {quote(old.name)} TYPE {new}"),
        )
    return new


def value_at_risk(engine: Engine, rows: str, column: Column, new: str) -> str | None:
    """One of the column's values that might not come through a change to the `new` type, if it has any."""
    name, conversion = quote(column.name), conversions.between(column.type, new)
    exact = conversion.exact(name, conversion.value(name)) if widens(column.type, new) else "false"
    found = engine.rows(f"SELECT {name}::VARCHAR FROM {rows} WHERE {name} NOTNULL AND ({exact}) IS NOT TRUE LIMIT 1")
    return str(found[0][0]) if found else None


def _check_reshaping(
    engine: Engine, table: TableName, strategy: Strategy, from_files: bool, stored: dict[str, Column]
) -> None:
    if ReleasedFiles(engine, table):
        raise DataError(f"rows of {table.name} have left the engine, so its mode and key can't change yet. Run first.")
    if not has_rows(engine, table):
        return
    before, after = engine.state(table).shape, shape_of(strategy, from_files)
    if not before and after["own"]:
        raise DataError(
            f"the engine has a table {table} with rows that eltkit did not write.",
            advice=f"Give the new table another name or, if those rows can go, run: {engine.command_to_drop(table)}",
        )
    before = before or {"history": None, "own": []}
    if (FILE_ID in before["own"]) != from_files:
        raise DataError(f"{table.name} holds a {'model' if from_files else 'feed'}'s rows. Give `table` a new name.")
    if before["history"] or after["history"] or before["own"] != after["own"]:
        raise DataError(
            f"{table.name} has rows that were stored under another mode, unique_key, updated_at, scd_columns or "
            "open_end, and can't be converted. Put the setting back, or "
            + ("make it again with eltkit reload." if from_files else "give `table` a new name to start afresh.")
        )
    if not strategy.unique_key:
        return
    if new := [name for name in after["key"] if name not in stored]:
        advice = "If a field has been renamed, keep its old name in the controlfile, with the new one as an alias."
        cause = f"the stored rows of {table.name} lack a column of the new unique_key: {new[0]}."
        raise DataError(cause, advice=advice if from_files else None)
    key, lacking = listed(strategy.unique_key), any_of(f"{quote(name)} IS NULL" for name in strategy.unique_key)
    found = engine.rows(f"SELECT {key} FROM {qualified(table)} GROUP BY ALL HAVING count(*) > 1 OR {lacking} LIMIT 1")
    if found:
        shown = ", ".join(f"{name}={value}" for name, value in zip(strategy.unique_key, found[0], strict=True))
        raise DataError(
            f"the stored rows of {table.name} don't fit the new unique_key: {shown} is repeated or NULL. "
            f"Put the setting back, or {'unload the files that bring it' if from_files else 'use --full-refresh'}."
        )


def _rebuild(engine: Engine, table: TableName, present: Sequence[Column], layout: Sequence[Column]) -> None:
    """A copy, since ALTER can't put a new column before `file_id`."""
    columns = conversions.in_types(present, layout)
    engine.create(table, "TABLE", f"AS SELECT {columns} FROM {qualified(table)}")


def awaits_first_file(project: Project, engine: Engine, feed: Feed) -> bool:
    """Without a controlfile, a feed has no columns until a file brings them."""
    state = engine.state(project.table(feed))
    return len(state.columns) <= len(state.shape.get("own", ()))
