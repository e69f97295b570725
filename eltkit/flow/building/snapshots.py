"""dbt's snapshots, with its columns and its rules for what counts as a change."""

from eltkit.engine.exchange import exchange, key_by
from eltkit.engine.table import Table
from eltkit.errors import DataError
from eltkit.flow.building import materialize
from eltkit.project.materializations import Snapshot
from eltkit.results import ModelResult
from eltkit.sql.positions import numbered
from eltkit.sql.staging import STAGED
from eltkit.sql.text import differs, listed, quote, same_key

_NOW = "now()::TIMESTAMP"
_CHANGES = 'temp."#snapshot"'


def snapshot(table: Table, settings: Snapshot, sql: str, result: ModelResult) -> None:
    engine, scd_id = table.engine, settings.columns[0]
    materialize.stage(table, sql)
    versions = f"SELECT *, {_opening(settings)} FROM {STAGED}"
    if engine.kind(table.name) != "TABLE":
        if engine.state(table.name).recipe.get("snapshot"):
            # Dropped by hand. Under the old story, the targets would lose their history too.
            engine.forget(table.name)
        materialize.replace(table, versions, result)
        key_by(table, [scd_id])
        return
    stored = {column.name.lower() for column in engine.describe(table.sql)}
    if missing := [name for name in _own(settings) if name.lower() not in stored]:
        raise DataError(f"its table lacks {', '.join(missing)}. Add that in the engine, or give the snapshot an alias.")
    checked = [name for name, _ in engine.describe(f"(SELECT {', '.join(settings.check_cols) or '*'} FROM {STAGED})")]
    # As in dbt, a newly checked column starts a version of every row.
    changed = differs(checked) if stored.issuperset(map(str.lower, checked)) else "true"
    table.conform(engine.describe(f"({versions})"), declared=False)
    key_by(table, [scd_id])
    engine.execute(f"CREATE OR REPLACE TEMP TABLE {_CHANGES} AS {_changes(table, settings, versions, changed)}")
    rows = ", ".join(f"{quote(name)}::{type} AS {quote(name)}" for name, type in table.columns)
    exchange(table, f'SELECT "#row" FROM {_CHANGES} WHERE "#row" IS NOT NULL', f"SELECT {rows} FROM {_CHANGES}")
    counts = (f"count_if(\"#change\" = '{kind}')" for kind in ("inserted", "updated", "deleted"))
    found = engine.rows(f"SELECT {', '.join(counts)} FROM {_CHANGES}")[0]
    result.inserted, result.updated, result.deleted = (count or 0 for count in found)


def _own(settings: Snapshot) -> list[str]:
    return settings.columns[: 5 if settings.hard_deletes == "new_record" else 4]


def _hashed(*parts: str) -> str:
    return "md5(" + " || '|' || ".join(f"coalesce(({part})::VARCHAR, '')" for part in parts) + ")"


def _opening(settings: Snapshot) -> str:
    """The snapshot's own columns, for a version that starts."""
    moment = settings.updated_at or _NOW
    end = f"coalesce(nullif({moment}, {moment}), {settings.dbt_valid_to_current or 'NULL'})"
    values = [_hashed(*settings.unique_key, moment), moment, moment, end, "'False'"]
    return ", ".join(f"{value} AS {quote(name)}" for value, name in zip(values, _own(settings), strict=False))


def _changes(table: Table, settings: Snapshot, versions: str, checked: str) -> str:
    """The rows to write. One that closes a stored version has that one's position as `#row`."""
    scd_id, updated_at, valid_from, valid_to, is_deleted = map(quote, settings.columns)
    names = [f"#key{at}" for at in range(len(settings.unique_key))]
    keys = ", ".join(f"{sql} AS {quote(name)}" for sql, name in zip(settings.unique_key, names, strict=True))
    same, columns = same_key(names), listed((name for name, _ in table.columns), "t")
    changed = checked if settings.strategy == "check" else f"t.{valid_from} < s.{updated_at}"
    marks = settings.hard_deletes == "new_record"
    changed += f" OR t.{is_deleted} = 'True'" * marks
    gone = f"(FROM stored t ANTI JOIN given s ON {same}" + f" WHERE t.{is_deleted} <> 'True'" * marks + ")"
    open_end = settings.dbt_valid_to_current or "NULL"
    parts = [
        f"""SELECT s.*, NULL::BIGINT AS "#row", if(t."#row" IS NULL, 'inserted', 'updated') AS "#change"
FROM given s LEFT JOIN stored t ON {same} WHERE t."#row" IS NULL OR {changed}""",
        f"""SELECT * REPLACE ("#end" AS {valid_to}) FROM stored JOIN (
  SELECT t."#row", min(s.{updated_at}) AS "#end" FROM given s JOIN stored t ON {same} WHERE {changed} GROUP BY ALL
) USING ("#row")""",
    ]
    if settings.hard_deletes != "ignore":
        parts.append(f"""SELECT * REPLACE ({_NOW} AS {valid_to}), 'deleted' AS "#change" FROM {gone}""")
    if marks:
        own = f"{_hashed(scd_id, _NOW)} AS {scd_id}, {_NOW} AS {valid_from}, {_NOW} AS {updated_at}"
        parts.append(f"SELECT * REPLACE ({own}, 'True' AS {is_deleted}) FROM (SELECT {columns} FROM {gone} t)")
    return f"""WITH given AS (SELECT *, {keys} FROM ({versions})), stored AS (
  SELECT *, {keys} FROM {numbered(table.sql, table.names)} WHERE {valid_to} IS NULL OR {valid_to} = {open_end}
)
""" + "\nUNION ALL BY NAME\n".join(parts)
