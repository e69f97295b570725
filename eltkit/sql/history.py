"""Type 2 history: one row for each version of a key, valid over a half-open interval."""

from eltkit.project.strategy import Strategy
from eltkit.sql.exact import differs, differs_from_previous
from eltkit.sql.plan import DELTA, MISSING, Load, Plan
from eltkit.sql.text import listed, literal, quote, same_key
from eltkit.sql.types import Column

_ROWS = 'temp."#versions"'
_TOUCHED = 'temp."#touched"'
EVENTS = 'temp."#events"'
_OLD = 'temp."#old"'
# An observation is ordered by `#at`, then `#step`. Steps above 0 are a key's deletions and returns, timed by `#from`.
OBSERVATION_COLUMNS = '''NULL::TIMESTAMP AS "#at", 0 AS "#step", NULL::TIMESTAMP AS "#from", false AS "#gone"'''
# The step of a record that deletes. Only a newer row follows it.
DELETION_STEP = 1 << 30


def history_columns(strategy: Strategy) -> list[Column]:
    types = ("BIGINT", "TIMESTAMP", "TIMESTAMP", "BOOLEAN")
    return [Column(*pair) for pair in zip(vars(strategy.scd_columns).values(), types, strict=True)]


def clocked(load: Load, current: str) -> Plan:
    """Without `updated_at`: a version starts when it is loaded."""
    scd_id, valid_from, valid_to, is_current = names(load)
    key, columns, open_end = listed(load.key), listed(load.written), open_end_of(load)
    # A key's changes fall into versions. One that `#began` in no file is the stored version, overwritten.
    versions = f"""SELECT *, CASE WHEN "#starts" THEN "#file" END AS "#began", NULL AS "#ended", true AS "#earliest"
  FROM {DELTA}"""
    if load.staged.overlap:
        by_file = f'OVER (PARTITION BY {key} ORDER BY "#file")'
        versions = f"""SELECT *, lead("#began") {by_file} AS "#ended", row_number() {by_file} = 1 AS "#earliest" FROM (
    SELECT *, max("#file") FILTER ("#starts") {by_file} AS "#began" FROM {DELTA}
    QUALIFY coalesce(lead("#starts") {by_file}, true)
  )"""
    began, ended = load.load_time('"#began"'), load.load_time('"#ended"')
    ending = f'coalesce({ended}, {open_end}) AS {valid_to}, "#ended" IS NULL AS {is_current}'
    new_id = f'{load.next_id - 1} + row_number() OVER (ORDER BY "#began", {key})'
    rows = f"""CREATE OR REPLACE TEMP TABLE {_ROWS} AS
WITH versions AS NOT MATERIALIZED (
  {versions}
)
SELECT {columns}, {new_id} AS {scd_id}, {began} AS {valid_from}, {ending} FROM versions WHERE "#began" IS NOT NULL
UNION ALL
SELECT {columns}, {scd_id}, {valid_from}, {ending} FROM versions WHERE "#began" IS NULL
UNION ALL
SELECT {columns}, {scd_id}, {valid_from}, {ended}, false
FROM {current} JOIN (
  SELECT "#row", "#began" AS "#ended" FROM versions WHERE "#earliest" AND "#began" IS NOT NULL
  UNION ALL SELECT "#row", {load.first_file} FROM {MISSING}
) USING ("#row")"""
    steps = [*load.find_changes(current, tracked(load), (scd_id, valid_from)), load.find_missing(current), rows]
    return load.changes_plan(steps, f"FROM {_ROWS} ORDER BY {scd_id}")


def dated(load: Load, current: str, *, deletions: str | None = None, whole: Load | None = None) -> Plan:
    """With `updated_at`: every observation is kept, and a key's history is worked out again from all of its own.

    A repeat of the same values makes no version, yet must be remembered: a late row may split the run that hides it.

    For a file of changes, `load` has the records that are rows, `whole` has them all, and the table `deletions` has
    the keys whose deletions have changed.
    """
    scd_id = names(load)[0]
    key, everything = listed(load.key), [*load.written, *vars(load.strategy.scd_columns).values()]
    identical = f"s.{scd_id} = t.{scd_id} AND NOT {differs(load.typed(everything))}"
    marked = f"""(
  SELECT s."#file", t."#row" IS NULL AND s."#at" = min(s."#at") OVER (PARTITION BY {listed(load.key, "s")}) AS "#new",
    d."#known" OR e."#at" IS NOT NULL AS "#effective"
  FROM (SELECT *, {load.moment("s")} AS "#at" FROM {load.rows} s) s
  LEFT JOIN {current} t ON {same_key(load.key)}
  LEFT JOIN {DELTA} d ON {same_key([*load.key, "#at"], right="d")}
  LEFT JOIN {EVENTS} e ON {same_key([*load.key, "#at"], "d", "e")} AND e."#step" = 0
)"""
    old = f"""CREATE OR REPLACE TEMP TABLE {_OLD} AS
FROM {load.numbered} SEMI JOIN {_TOUCHED} USING ({key})"""
    return Plan(
        [
            (whole or load).find_missing(current),
            *_observe(load, current, deletions),
            _changes(load),
            old,
            _versions(load),
        ],
        load.counts('"#new"', '"#effective" AND NOT "#new"', marked),
        f'SELECT t."#row" FROM {_OLD} t ANTI JOIN {_ROWS} s ON {identical}',
        f"SELECT {listed(everything, 's')} FROM {_ROWS} s ANTI JOIN {_OLD} t ON {identical} ORDER BY s.{scd_id}",
    )


def _observe(load: Load, current: str, deletions: str | None) -> list[str]:
    """Record what is news in the staged rows, and fill _TOUCHED with the keys concerned."""
    key, columns, seen = listed(load.key), listed(load.written), load.observations
    same_time = f"""{same_key(load.key)} AND t."#at" = {load.moment("s")}"""
    corrected = ", ".join(f"{quote(name)} = s.{quote(name)}" for name in load.written if name not in load.key)
    news = f"(FROM {DELTA} UNION ALL BY NAME FROM {deletions})" if deletions else DELTA
    steps = [
        f"""CREATE OR REPLACE TEMP TABLE {DELTA} AS
SELECT {load.merged}, s."#file", {load.moment("s")} AS "#at", t."#at" IS NOT NULL AS "#known"
FROM {load.rows} s LEFT JOIN (FROM {seen} WHERE "#step" = 0) t ON {same_time}
WHERE t."#at" IS NULL OR {differs(load.compared)}""",
        f"""UPDATE {seen} t SET {corrected} FROM {DELTA} s WHERE s."#known" AND {same_key([*load.key, "#at"])}""",
        f"""INSERT INTO {seen} BY NAME
SELECT {columns}, "#at", 0 AS "#step", "#at" AS "#from", false AS "#gone" FROM {DELTA} WHERE NOT "#known\"""",
        f'CREATE OR REPLACE TEMP TABLE {_TOUCHED} AS SELECT DISTINCT {key}, "#file" FROM {news}',
    ]
    when = load.load_time('"#file"')
    if load.strategy.dated_by_name:
        when = f"coalesce((SELECT max({load.moment('s')}) FROM {load.rows} s), {when})"
    # A key that was deleted can return after hard_deletes is turned off too.
    flipped = f"""SELECT {key}, true AS "#now_gone", {load.first_file} AS "#file"
FROM {current} SEMI JOIN {MISSING} USING ("#row")
UNION ALL
SELECT DISTINCT {key}, false, "#file" FROM {load.rows} s SEMI JOIN (FROM {seen} WHERE "#gone") USING ({key})"""
    return [
        *steps,
        f"""CREATE OR REPLACE TEMP TABLE {EVENTS} AS
SELECT {columns}, "#file", "#at", "#step" + 1 AS "#step", {when} AS "#from", "#now_gone" AS "#gone"
FROM (
  FROM {seen} JOIN ({flipped}) USING ({key})
  QUALIFY row_number() OVER (PARTITION BY {key} ORDER BY "#at" DESC, "#step" DESC) = 1
) t WHERE t."#gone" <> "#now_gone" AND t."#step" < {DELETION_STEP}""",
        f'INSERT INTO {seen} BY NAME SELECT * EXCLUDE ("#file") FROM {EVENTS}',
        f'INSERT INTO {_TOUCHED} SELECT {key}, "#file" FROM {EVENTS} ANTI JOIN {_TOUCHED} USING ({key})',
    ]


def _changes(load: Load) -> str:
    """Fill EVENTS with the touched keys' observations that differ from the one before, numbered by version."""

    key, starts = listed(load.key), differs_from_previous([*load.typed(["#gone"]), *tracked(load)])
    window = f'WINDOW earlier AS (PARTITION BY {key} ORDER BY "#at", "#step")'
    columns = "*"
    if load.strategy.deleted_when:
        # A record that gives no time has deleted its key at the load time, or else just before the next observation.
        by_next = 'least("#from", lead("#at") OVER earlier - INTERVAL 1 MICROSECOND)'
        columns = f'* REPLACE (if("#step" = {DELETION_STEP}, {by_next}, "#from") AS "#from")'
    return f"""CREATE OR REPLACE TEMP TABLE {EVENTS} AS
SELECT *, sum("#starts"::INTEGER) OVER earlier AS "#version"
FROM (
  SELECT {columns}, {starts} AS "#starts", {differs_from_previous(_values(load))} AS "#differs"
  FROM {load.observations} JOIN (FROM {_TOUCHED}) USING ({key}) {window}
)
WHERE "#starts" OR "#differs" {window}"""


def _versions(load: Load) -> str:
    """Fill _ROWS with the touched keys' whole history. A version keeps the id of the first old one that it covers."""
    scd_id, valid_from, valid_to, is_current = names(load)
    key, columns = listed(load.key), listed(load.written)
    by_version = f'PARTITION BY {key} ORDER BY "#version"'
    fresh = f'{load.next_id - 1} + count_if("#id" IS NULL) OVER (ORDER BY "#file", {key}, "#start")'
    return f"""CREATE OR REPLACE TEMP TABLE {_ROWS} AS
WITH latest AS (
  SELECT {columns}, "#file", "#gone", "#version"::BIGINT AS "#version",
    max("#from") FILTER ("#starts") OVER (PARTITION BY {key}, "#version") AS "#from"
  FROM {EVENTS}
  QUALIFY row_number() OVER (PARTITION BY {key}, "#version" ORDER BY "#at" DESC, "#step" DESC) = 1
), started AS (
  -- Deletions go by the load's clock and rows by their own, so each start is pushed past the one before.
  SELECT *, make_timestamp(max(epoch_us("#from") - "#version") OVER ({by_version}) + "#version") AS "#start" FROM latest
), ended AS (
  SELECT *, lead("#start") OVER ({by_version}) AS "#end" FROM started QUALIFY NOT "#gone"
), ids AS (
  SELECT {listed(load.key, "s")}, s."#version", arg_min(t.{scd_id}, t.{valid_from}) AS "#id"
  FROM {_OLD} t ASOF JOIN ended s ON {same_key(load.key)} AND t.{valid_from} >= s."#start"
  GROUP BY ALL
)
SELECT {columns}, coalesce("#id", {fresh})::BIGINT AS {scd_id}, "#start" AS {valid_from},
  coalesce("#end", {open_end_of(load)}) AS {valid_to}, "#end" IS NULL AS {is_current}
FROM ended LEFT JOIN ids USING ({key}, "#version")"""


def names(load: Load) -> list[str]:
    return [quote(name) for name in vars(load.strategy.scd_columns).values()]


def open_end_of(load: Load) -> str:
    return f"{literal(load.strategy.open_end) if load.strategy.open_end else 'NULL'}::TIMESTAMP"


def _values(load: Load) -> list[Column]:
    """The columns that describe a key, as opposed to naming or timing it."""
    others = {name.lower() for name in load.strategy.required}
    return load.typed(name for name in load.telling if name.lower() not in others)


def tracked(load: Load) -> list[Column]:
    return load.typed(load.strategy.check_cols) or _values(load)
