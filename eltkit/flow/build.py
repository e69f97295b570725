"""Building one model, in one transaction. If it fails, its previous table stays."""

import time

import duckdb

from eltkit.engine import schema
from eltkit.engine.keys import conflicting_rows, settle_repeats, spelt
from eltkit.engine.table import Table
from eltkit.errors import DataError, EltkitError, plural
from eltkit.flow.model_sql import check_syntax, located, model_sql
from eltkit.flow.session import Session
from eltkit.project.models import Model
from eltkit.project.names import TableName
from eltkit.results import ModelResult
from eltkit.sql import staging
from eltkit.sql.staging import STAGED, Staged
from eltkit.sql.text import qualified


def build_model(session: Session, model: Model, *, full_refresh: bool) -> ModelResult:
    engine, start = session.engine, time.perf_counter()
    result = ModelResult(name=model.name, status="built", materialized=model.materialized)
    table = Table(engine, session.project.table(model), model.strategy, from_files=False)
    continues = engine.kind(table.name) == "TABLE" and model.materialized == "incremental" and not full_refresh
    session.observer.progress(f"Building {model.name}", 0, None)
    sql = ""
    try:
        sql = model_sql(session.project, model, incremental=continues)
        check_syntax(engine.connection, model, sql)
        with engine.transaction():
            _protect_stored_rows(table)
            if model.materialized == "view":
                _create_view(table, sql)
            elif model.strategy.unique_key or (continues and model.strategy.mode != "replace"):
                _merge(table, sql, result, anew=not continues)
            else:
                _replace(table, sql, result)
            result.rows = None if model.materialized == "view" else table.count()
    except (duckdb.Error, EltkitError) as error:
        fault = located(model, sql, error) if isinstance(error, duckdb.Error) else error
        message = str(fault if fault.place else EltkitError(str(fault), model.place))
        result = ModelResult(name=model.name, status="failed", materialized=model.materialized, message=message)
    result.seconds = time.perf_counter() - start
    return result


def _protect_stored_rows(table: Table) -> None:
    """A feed's rows, and any history, can't be worked out again."""
    own = table.engine.state(table.name).shape.get("own")
    if own and table.strategy.mode != "scd2" and table.engine.kind(table.name) and table.count():
        raise DataError(
            f"the table {table.name.name} holds loaded files or scd2 history, which this model would discard. "
            f"Give the model an alias or, if they can go, run in the engine: DROP TABLE {table.sql};"
        )


def _create_view(table: Table, sql: str) -> None:
    table.engine.create(table.name, "VIEW", f"AS {sql}")
    _note_new_definition(table)


def _note_new_definition(table: Table) -> None:
    schema.remember(table.engine, table.name, table.engine.describe(table.sql), table.strategy, from_files=False)
    table.note_replaced()


def _replace(table: Table, sql: str, result: ModelResult) -> None:
    engine, fresh = table.engine, TableName(table.name.schema, f"{table.name.name}#new")
    before = table.count() if engine.kind(table.name) == "TABLE" else None
    engine.create(fresh, "TABLE", f"AS {sql}")
    rows = engine.value(f"SELECT count(*) FROM {qualified(fresh)}")
    state, columns = engine.state(table.name), engine.describe(qualified(fresh))
    alike = rows == before and [list(column) for column in columns] == state.columns and not state.key
    # Comparing costs less than sending every row to a target again.
    same = alike and state.followers and not engine.rows(f"FROM {qualified(fresh)} EXCEPT ALL FROM {table.sql} LIMIT 1")
    engine.rename(fresh, table.name)
    if same:
        result.unchanged = rows
    else:
        result.inserted, result.deleted = rows, before or 0
        _note_new_definition(table)


def _merge(table: Table, sql: str, result: ModelResult, *, anew: bool) -> None:
    """With `anew`, the table is to hold only what the query gives, unless it is a history."""
    engine, strategy = table.engine, table.strategy
    rows = engine.value(f"CREATE OR REPLACE TEMP TABLE {STAGED} AS {sql}")
    columns = engine.describe(STAGED)
    try:
        staged = Staged(tuple(columns), strategy.bound_to([name for name, _ in columns]), from_files=False)
    except ValueError as error:
        raise DataError(str(error)) from None
    copies = _settle_keys(table, staged)
    state = engine.state(table.name)
    if strategy.mode == "scd2":
        rebuilt = not state.shape.get("own")
    elif strategy.mode == "replace":
        rebuilt = [list(column) for column in columns] != state.columns or list(staged.key) != state.key
    else:
        rebuilt = anew
    if rebuilt and (kind := engine.kind(table.name)):
        result.deleted = table.count() if kind == "TABLE" else 0
        engine.drop(table.name)
    table.conform(columns, declared=False)
    result.add(table.apply(staged)[0])
    result.unchanged = rows - copies - result.inserted - result.updated
    engine.execute(f"DROP TABLE {STAGED}")


def _settle_keys(table: Table, staged: Staged) -> int:
    """Returns the count of exact repeats."""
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
