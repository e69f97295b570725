"""dbt's incremental models: its strategies, and `on_schema_change`."""

from eltkit.build import materialize
from eltkit.engine.exchange import exchange, key_by
from eltkit.engine.table import Table
from eltkit.errors import DataError, suggest
from eltkit.project.materializations import Incremental
from eltkit.results import ModelResult
from eltkit.sql.positions import numbered
from eltkit.sql.staging import STAGED
from eltkit.sql.text import listed, quote, same_key


def start(table: Table, settings: Incremental, sql: str, result: ModelResult) -> None:
    """Build the table from nothing: the first time, or for a full refresh."""
    if table.strategy.unique_key:
        materialize.merge(table, materialize.stage(table, sql), result, anew=True)
        return
    materialize.replace(table, sql, result)
    if settings.key:
        table.engine.execute(f"SELECT {', '.join(settings.key)} FROM {table.sql} LIMIT 0")
        key_by(table, settings.key)


def extend(table: Table, settings: Incremental, sql: str, result: ModelResult) -> list[str]:
    """Add the query's rows to the stored table by the model's strategy. Returns warnings."""
    rows = materialize.stage(table, sql)
    warnings = [] if table.strategy.mode == "replace" else _follow_schema(table, settings)
    if settings.method == "strategy":
        if not table.strategy.unique_key and table.strategy.mode == "replace":
            materialize.replace(table, f"FROM {STAGED}", result)
        else:
            _keep_unmerged_columns(table, settings)
            materialize.merge(table, rows, result, anew=False)
        return warnings
    staged = materialize.staged_rows(table)
    table.conform(staged.columns, declared=False)
    key_by(table, settings.key)
    load = table.load_of(staged)
    rows_as_stored = f"SELECT {listed(load.written)} FROM {load.rows}"
    result.add(exchange(table, _superseded(table, settings, rows_as_stored), rows_as_stored))
    return warnings


def _superseded(table: Table, settings: Incremental, rows: str) -> str | None:
    """A query for the positions of the stored rows that new ones replace. As in dbt, a NULL key matches nothing."""
    if not settings.key:
        return None
    stored = ", ".join(f'{sql} AS "#key{at}"' for at, sql in enumerate(settings.key))
    limits = " AND ".join(f"({sql})" for sql in settings.incremental_predicates) or "true"
    old = f'SELECT "#row", {stored} FROM {numbered(table.sql, table.names)} AS DBT_INCREMENTAL_TARGET WHERE {limits}'
    same = same_key(f"#key{at}" for at in range(len(settings.key)))
    return f'SELECT "#row" FROM ({old}) t SEMI JOIN (SELECT {stored} FROM ({rows})) s ON {same}'


def _follow_schema(table: Table, settings: Incremental) -> list[str]:
    engine, rule = table.engine, settings.on_schema_change
    old, new = ({column.name.lower(): column for column in engine.describe(rows)} for rows in (table.sql, STAGED))
    for name in engine.state(table.name).shape.get("own", ()):
        old.pop(name.lower(), None)
    added, removed = ([a[name].name for name in a if name not in b] for a, b in ((new, old), (old, new)))
    retyped = [new[name] for name in new if name in old and old[name].type != new[name].type]
    advice = "Run with --full-refresh, or set on_schema_change to append_new_columns or sync_all_columns."
    if (rule == "fail" and (added or removed or retyped)) or (rule == "ignore" and removed):
        kinds = {"new": added, "missing": removed, "of another type": [name for name, _ in retyped]}
        changes = "; ".join(f"{kind}: {', '.join(names)}" for kind, names in kinds.items() if names)
        raise DataError(f"its columns differ from its table's ({changes}), and on_schema_change is {rule}. {advice}")
    if rule == "ignore" and added:
        engine.execute(*(f"ALTER TABLE {STAGED} DROP COLUMN {quote(name)}" for name in added))
        return [f"its table lacks the new {', '.join(added)}, since on_schema_change is ignore. {advice}"]
    if rule == "sync_all_columns" and removed:
        engine.create(table.name, "TABLE", f"AS SELECT * EXCLUDE ({listed(removed)}) FROM {table.sql}")
    elif not settings.merges:
        engine.execute(*(f"ALTER TABLE {STAGED} ADD COLUMN {quote(name)} {old[name.lower()].type}" for name in removed))
    return []


def _keep_unmerged_columns(table: Table, settings: Incremental) -> None:
    """Give the staged rows the stored values of the columns that a merge must not update."""
    only, never = settings.merge_update_columns, settings.merge_exclude_columns
    if not only and not never:
        return
    staged = materialize.staged_rows(table)
    materialize.check_keys(table, staged)
    for name in (*only, *never):
        if name.lower() not in map(str.lower, staged.names):
            raise DataError(f'the merge names "{name}", which is not a column.{suggest(name, staged.names)}')
    stored = {name.lower() for name, _ in table.engine.describe(table.sql)} - set(map(str.lower, staged.key))
    # The query's own types may be too narrow for the stored values.
    table.conform(staged.columns, declared=False)
    if not set(table.columns).issuperset(staged.columns):
        materialize.stage(table, f"SELECT {listed(staged.names)} FROM {table.load_of(staged).rows}")
    frozen = stored - set(map(str.lower, only)) if only else stored & set(map(str.lower, never))
    if kept := ", ".join(f"{quote(name)} = t.{quote(name)}" for name in staged.names if name.lower() in frozen):
        table.engine.execute(f"UPDATE {STAGED} s SET {kept} FROM {table.sql} t WHERE {same_key(staged.key)}")
