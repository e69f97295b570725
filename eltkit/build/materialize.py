"""Storing a query's rows as a view, a table, or by one of eltkit's strategies. All inside the open transaction."""

from collections.abc import Sequence

from eltkit.build import costs
from eltkit.build.outside import collations, rows_digest
from eltkit.engine import row_changes, schema
from eltkit.engine.keys import conflicting_rows, settle_repeats, spelt
from eltkit.engine.table import Table
from eltkit.errors import DataError, plural
from eltkit.project.models import Model
from eltkit.project.names import TableName
from eltkit.results import ModelResult
from eltkit.sql import staging
from eltkit.sql.exact import beyond, unmatched
from eltkit.sql.positions import numbered
from eltkit.sql.staging import STAGED, Staged
from eltkit.sql.text import qualified
from eltkit.sql.types import Column


def protect_stored_rows(table: Table, model: Model) -> None:
    """Refuse to build over a feed's rows or a history, which can't be worked out again."""
    state = table.engine.state(table.name)
    at_risk = (state.shape.get("own") and model.strategy.mode != "scd2") or (
        state.build.snapshot and not model.snapshot
    )
    if at_risk and table.engine.kind(table.name) and table.count():
        raise DataError(
            f"the table {table.name.name} holds loaded files or history, which this model would discard.",
            advice=f"Give the model an alias or, if they can go, run: {table.engine.command_to_drop(table.name)}",
        )


def create_view(table: Table, sql: str) -> None:
    table.engine.create(table.name, "VIEW", f"AS {sql}")
    note_new_definition(table)


def note_new_definition(table: Table) -> None:
    schema.remember(table.engine, table.name, table.engine.describe(table.sql), table.strategy, from_files=False)
    table.note_replaced()


def replace(table: Table, sql: str, result: ModelResult, *, compare: bool = False, ordered: bool = False) -> None:
    """Replace the table with the query's rows. With `compare`, a table that gets the same rows keeps its version.

    If they are `ordered`, they must be in the same order too.
    """
    engine, state = table.engine, table.engine.state(table.name)
    before = table.count() if engine.kind(table.name) == "TABLE" else None
    # Comparing costs less than sending every row to a target again.
    logged = before is not None and logs_differences(table, before)
    needed = any(not follower.optional for follower in state.followers.values())
    compare = before is not None and (compare or logged or needed) and not state.key
    fresh = TableName(table.name.schema, f"{table.name.name}#new") if compare else table.name
    result.rows = rows = engine.create(fresh, "TABLE", f"AS {sql}")
    if compare:
        columns = engine.describe(qualified(fresh))
        same_columns, differs = [list(column) for column in columns] == state.columns, True
        same_columns = same_columns and collations(engine, qualified(fresh)) == collations(engine, table.sql)
        if logged := logged and same_columns and rows <= costs.MOST_COMPARED:
            differs = _log_differences(table, qualified(fresh), columns)
        elif same_columns and rows == before:
            differs = bool(engine.rows(f"FROM {beyond(qualified(fresh), table.sql, columns)} LIMIT 1"))
        if not differs and ordered and not _is_in_order_of(table, qualified(fresh)):
            differs, logged = True, False
        engine.rename(fresh, table.name)
        if not differs:
            result.unchanged = rows
            return
    result.inserted, result.deleted = rows, before or 0
    if not logged:
        note_new_definition(table)


def _is_in_order_of(table: Table, other: str) -> bool:
    return rows_digest(table.engine, table.sql, in_order=True) == rows_digest(table.engine, other, in_order=True)


def logs_differences(table: Table, rows: int | None) -> bool:
    """Whether a table of so many rows is compared with its replacement, so that the models after it can follow."""
    state = table.engine.state(table.name)
    wanted = any(follower.optional for follower in state.followers.values())
    plain = not state.key and table.strategy.mode == "replace" and not table.strategy.unique_key
    return wanted and plain and rows is not None and rows <= costs.MOST_COMPARED


def _log_differences(table: Table, fresh: str, columns: Sequence[Column]) -> bool:
    """Start a version with the rows that differ as its change, if any do."""
    engine, differing = table.engine, unmatched(numbered(table.sql, table.names), fresh, columns)
    engine.execute(f"CREATE OR REPLACE TEMP TABLE {row_changes.CHANGE} AS {differing}")
    if any(counts := row_changes.tally(engine)):
        row_changes.note_change(table, counts)
        # Another program may have edited the earlier rows, so a target is not to rely on them.
        state = engine.state(table.name, change=True)
        state.replaced = state.version
    engine.execute(f"DROP TABLE {row_changes.CHANGE}")
    return any(counts)


def replace_by_digest(table: Table, sql: str, result: ModelResult, content: str, *, ordered: bool) -> str:
    """As `replace`, for a table whose rows have the digest `content`. Returns that of the new rows."""
    before = table.count()
    result.rows = table.engine.create(table.name, "TABLE", f"AS {sql}")
    if (digest := rows_digest(table.engine, table.sql, in_order=ordered)) == content:
        result.unchanged = result.rows
    else:
        result.inserted, result.deleted = result.rows, before
        note_new_definition(table)
    return digest


def stage(table: Table, sql: str) -> int:
    return int(table.engine.value(f"CREATE OR REPLACE TEMP TABLE {STAGED} AS {sql}"))


def staged_rows(table: Table) -> Staged:
    columns = table.engine.describe(STAGED)
    try:
        return Staged(tuple(columns), table.strategy.bound_to([name for name, _ in columns]), from_files=False)
    except ValueError as error:
        raise DataError(str(error)) from None


def merge(table: Table, rows: int, result: ModelResult, *, anew: bool) -> None:
    """Apply the staged `rows`. With `anew`, the table is to hold only those, unless it is a history."""
    engine, strategy, staged = table.engine, table.strategy, staged_rows(table)
    copies = check_keys(table, staged)
    state = engine.state(table.name)
    if strategy.mode == "scd2":
        rebuilt = not state.shape.get("own")
    elif strategy.mode == "replace":
        rebuilt = [list(column) for column in staged.columns] != state.columns or list(staged.key) != state.key
    else:
        rebuilt = anew
    if rebuilt and (kind := engine.kind(table.name)):
        result.deleted = table.count() if kind == "TABLE" else 0
        engine.drop(table.name)
    table.conform(staged.columns, declared=False)
    result.add(table.apply(staged)[0])
    result.unchanged = rows - copies - result.inserted - result.updated


def replace_by_key(table: Table, sql: str, result: ModelResult, *, ordered: bool, afresh: bool) -> None:
    """Give the table the query's rows, and log just those that differ.

    With `afresh` the table is then made anew, as one with no key always is, so that it loses any index of a hook's.
    """
    engine, token, rows = table.engine, table.engine.state(table.name).token, stage(table, sql)
    if engine.kind(table.name) == "TABLE" and collations(engine, table.sql) != collations(engine, STAGED):
        result.deleted = table.count()
        engine.drop(table.name)
    merge(table, rows, result, anew=True)
    if ordered or afresh:
        if ordered and engine.state(table.name).token == token and not _is_in_order_of(table, STAGED):
            table.note_replaced()
        engine.create(table.name, "TABLE", f"AS FROM {STAGED}")


def check_keys(table: Table, staged: Staged) -> int:
    """Refuse NULL and conflicting keys in the staged rows. Exact repeats are dropped, and their count is returned."""
    if not staged.key:
        return 0
    count, example = table.engine.rows(staging.null_keys(staged))[0]
    if count:
        needed = " or ".join(staged.strategy.required)
        raise DataError(
            f"{plural(count, 'row')} with a NULL or unusable {needed}, such as: {spelt(staged.names, example)}."
        )
    repeats = settle_repeats(table.engine, staged, 1)
    if repeats.conflicts:
        count, (conflict,) = repeats.conflicts[0]
        rows = "".join(f"\n  {row}" for row in conflicting_rows(table.engine, staged, conflict))
        raise DataError(f"{plural(count, 'row')} with a duplicate key and other values, such as {conflict.key}:{rows}")
    return repeats.copies.get(0, 0)
