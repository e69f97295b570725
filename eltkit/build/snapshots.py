"""dbt's snapshots, with its columns and its rules for what counts as a change."""

from eltkit.build import materialize
from eltkit.engine.exchange import exchange, key_by
from eltkit.engine.keys import spelt
from eltkit.engine.table import Table
from eltkit.errors import DataError, plural
from eltkit.project.materializations import Snapshot
from eltkit.results import ModelResult
from eltkit.sql.exact import differs
from eltkit.sql.positions import numbered
from eltkit.sql.staging import STAGED
from eltkit.sql.text import any_of, listed, literal, quote, same_key
from eltkit.sql.types import Column

_NOW = "now()::TIMESTAMP"
_CHANGES = 'temp."#snapshot"'


def snapshot(table: Table, settings: Snapshot, sql: str, result: ModelResult) -> None:
    engine, scd_id = table.engine, settings.columns[0]
    materialize.stage(table, sql)
    _check_keys(table, settings)
    if engine.kind(table.name) != "TABLE":
        if engine.state(table.name).build.snapshot:
            # Dropped by hand. With its old state, the targets would follow it and lose their history too.
            engine.forget(table.name)
        materialize.replace(table, _versions(settings, _NOW), result)
        key_by(table, [scd_id])
        return
    stored = {column.name.lower() for column in engine.describe(table.sql)}
    if missing := [name for name in _own(settings) if name.lower() not in stored]:
        raise DataError(
            f"its table lacks {', '.join(missing)}.",
            advice="Give the snapshot an alias, or add and fill that with eltkit run-operation --sql.",
        )
    checked = engine.describe(f"(SELECT {', '.join(settings.check_cols) or '*'} FROM {STAGED})")
    # As in dbt, a newly checked column starts a version of every row.
    types = {name.lower(): type for name, type in engine.describe(table.sql)}
    alike = [Column(name, type if types.get(name.lower()) == type else "") for name, type in checked]
    changed = differs(alike) if stored.issuperset(name.lower() for name, _ in checked) else "true"
    versions = _versions(settings, now := _clock(table, settings))
    table.conform(engine.describe(f"({versions})"), declared=False)
    key_by(table, [scd_id])
    engine.execute(f"CREATE OR REPLACE TEMP TABLE {_CHANGES} AS {_changes(table, settings, changed, now)}")
    rows = ", ".join(f"{quote(name)}::{type} AS {quote(name)}" for name, type in table.columns)
    exchange(table, f'SELECT "#row" FROM {_CHANGES} WHERE "#row" IS NOT NULL', f"SELECT {rows} FROM {_CHANGES}")
    counts = (f"count_if(\"#change\" = '{kind}')" for kind in ("inserted", "updated", "deleted"))
    found = engine.rows(f"SELECT {', '.join(counts)} FROM {_CHANGES}")[0]
    result.inserted, result.updated, result.deleted = (count or 0 for count in found)


def _check_keys(table: Table, settings: Snapshot) -> None:
    """A row with a NULL or repeated key matches no version or several, so each run would add copies of it."""
    keys = ", ".join(f'{sql} AS "#key{at}"' for at, sql in enumerate(settings.unique_key))
    counted = f'SELECT {keys}, count(*) AS "#count" FROM {STAGED} GROUP BY ALL'
    faulty = any_of(['"#count" > 1', *(f'"#key{at}" IS NULL' for at in range(len(settings.unique_key)))])
    for *values, count in table.engine.rows(f"SELECT COLUMNS(*)::VARCHAR FROM ({counted}) WHERE {faulty} LIMIT 1"):
        raise DataError(
            f"its unique_key is NULL or repeated, as in {plural(int(count), 'row')} with "
            f"{spelt(settings.unique_key, values)}.",
            advice="Have its query give one row for each key.",
        )


def _own(settings: Snapshot) -> list[str]:
    return settings.columns[: 5 if settings.hard_deletes == "new_record" else 4]


def _hashed(*parts: str) -> str:
    return "md5(" + " || '|' || ".join(f"coalesce(({part})::VARCHAR, '')" for part in parts) + ")"


def _clock(table: Table, settings: Snapshot) -> str:
    """The present time or, if the clock has been set back, the moment after the last that the snapshot took from it."""
    if settings.updated_at:
        return _NOW
    valid_from, valid_to = map(quote, settings.columns[2:4])
    ends = f"nullif({valid_to}, {settings.dbt_valid_to_current or 'NULL'})"
    last = f"max(greatest({valid_from}, {ends}))::TIMESTAMP + INTERVAL 1 MICROSECOND"
    return f"{literal(table.engine.value(f'SELECT greatest({_NOW}, {last})::VARCHAR FROM {table.sql}'))}::TIMESTAMP"


def _versions(settings: Snapshot, now: str) -> str:
    """The staged rows with the snapshot's own columns, as versions that start."""
    moment = settings.updated_at or now
    end = f"coalesce(nullif({moment}, {moment}), {settings.dbt_valid_to_current or 'NULL'})"
    values = [_hashed(*settings.unique_key, moment), moment, moment, end, "'False'"]
    own = (f"{value} AS {quote(name)}" for value, name in zip(values, _own(settings), strict=False))
    return f"SELECT *, {', '.join(own)} FROM {STAGED}"


def _changes(table: Table, settings: Snapshot, checked: str, now: str) -> str:
    """The rows to write. One that closes a stored version has that one's position as `#row`."""
    scd_id, updated_at, valid_from, valid_to, is_deleted = map(quote, settings.columns)
    names = [f"#key{at}" for at in range(len(settings.unique_key))]
    keys = ", ".join(f"{sql} AS {quote(name)}" for sql, name in zip(settings.unique_key, names, strict=True))
    same, columns = same_key(names), listed((name for name, _ in table.columns), "t")
    changed = checked if settings.strategy == "check" else f"t.{valid_from} < s.{updated_at}"
    flags_deletes = settings.hard_deletes == "new_record"
    changed += f" OR t.{is_deleted} = 'True'" if flags_deletes else ""
    gone = (
        f"(FROM stored t ANTI JOIN given s ON {same}"
        + (f" WHERE t.{is_deleted} <> 'True'" if flags_deletes else "")
        + ")"
    )
    open_end = settings.dbt_valid_to_current or "NULL"
    # A row's own time may be ahead of the clock.
    deleted = f"greatest({now}, {valid_from}::TIMESTAMP)"
    parts = [
        f"""SELECT s.*, NULL::BIGINT AS "#row", if(t."#row" IS NULL, 'inserted', 'updated') AS "#change"
FROM given s LEFT JOIN stored t ON {same} WHERE t."#row" IS NULL OR {changed}""",
        f"""SELECT * REPLACE ("#end" AS {valid_to}) FROM stored JOIN (
  SELECT t."#row", min(s.{updated_at}) AS "#end" FROM given s JOIN stored t ON {same} WHERE {changed} GROUP BY ALL
) USING ("#row")""",
    ]
    if settings.hard_deletes != "ignore":
        parts.append(f"""SELECT * REPLACE ({deleted} AS {valid_to}), 'deleted' AS "#change" FROM {gone}""")
    if flags_deletes:
        own = f"{_hashed(scd_id, now)} AS {scd_id}, {deleted} AS {valid_from}, {deleted} AS {updated_at}"
        parts.append(f"SELECT * REPLACE ({own}, 'True' AS {is_deleted}) FROM (SELECT {columns} FROM {gone} t)")
    return f"""WITH given AS (SELECT *, {keys} FROM ({_versions(settings, now)})), stored AS (
  SELECT *, {keys} FROM {numbered(table.sql, table.names)} WHERE {valid_to} IS NULL OR {valid_to} = {open_end}
)
""" + "\nUNION ALL BY NAME\n".join(parts)
