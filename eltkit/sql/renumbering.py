"""Fitting a history that has been worked out again to the one that it takes the place of."""

from collections.abc import Sequence

from eltkit.project.strategy import Strategy
from eltkit.sql.text import listed, quote

_SAME = 'temp."#same"'


def versions(rows: str, strategy: Strategy, values: Sequence[str] = (), *, as_text: bool = True) -> str:
    """A query for each version's id and interval, with hashes of its key and `values`.

    Those taken `as_text` are slower, and stay the same when a column gets another type.
    """
    names, cast = strategy.scd_columns, "::VARCHAR" if as_text else ""
    key, others = (", ".join(f"{quote(name)}{cast}" for name in own) for own in (strategy.unique_key, values))
    return (
        f"(SELECT hash({key}) AS key, {quote(names.scd_id)} AS id, {quote(names.valid_from)} AS since, "
        f"coalesce({quote(names.valid_to)}, 'infinity') AS until, hash({others or 0}) AS content FROM {rows})"
    )


def match_starts(new: str, old: str) -> str:
    """Pair the versions that start at the same time. Its count is that of the pairs."""
    pairs = f"SELECT a.id, b.id AS kept FROM {new} a JOIN {old} b USING (key, since)"
    return f"CREATE OR REPLACE TEMP TABLE {_SAME} AS {pairs}"


def match_overlaps(new: str, old: str) -> str:
    """Pair each other new version with the first old one that overlaps it and has the same values."""
    return f"""INSERT INTO {_SAME} SELECT arg_min(id, since), kept FROM (
  SELECT a.id, b.id AS kept, a.since FROM (FROM {new} ANTI JOIN {_SAME} USING (id)) a
  JOIN (FROM {old} t ANTI JOIN {_SAME} s ON t.id = s.kept) b
    ON a.key = b.key AND a.content = b.content AND a.since < b.until AND b.since < a.until
  QUALIFY row_number() OVER (PARTITION BY a.id ORDER BY b.since) = 1
) GROUP BY kept"""


def renumber(table: str, strategy: Strategy, last_id: int) -> str:
    """Give each version the id of the old one that it was paired with, or else one after `last_id`."""
    scd_id = quote(strategy.scd_columns.scd_id)
    return f"""UPDATE {table} t SET {scd_id} = s.kept FROM (
  FROM {_SAME} WHERE id <> kept
  UNION ALL
  SELECT id, {last_id} + row_number() OVER (ORDER BY id)
  FROM (SELECT {scd_id} AS id FROM {table}) ANTI JOIN {_SAME} USING (id)
) s WHERE t.{scd_id} = s.id"""


def keep_in_order(table: str, strategy: Strategy) -> str:
    """Move versions back until each starts before it ends, and ends by the next one's start. Ids give their order."""
    scd_id, valid_from, valid_to, is_current = map(quote, vars(strategy.scd_columns).values())
    later = f"PARTITION BY {listed(strategy.unique_key)} ORDER BY {scd_id} DESC"
    latest = f"least(epoch_us({valid_from}), CASE WHEN NOT {is_current} THEN epoch_us({valid_to}) - 1 END)"
    return f"""UPDATE {table} t SET {valid_from} = s."#from", {valid_to} = least(t.{valid_to}, s."#next") FROM (
  SELECT {scd_id}, "#from", lag("#from") OVER ({later}) AS "#next" FROM (
    SELECT *, make_timestamp(min({latest} + "#back") OVER ({later}) - "#back") AS "#from"
    FROM (SELECT *, row_number() OVER ({later}) AS "#back" FROM {table})
  )
) s WHERE s.{scd_id} = t.{scd_id} AND (s."#from" < t.{valid_from} OR s."#next" < t.{valid_to})"""
