"""Fitting a history that has been worked out again to the one that it takes the place of."""

from collections.abc import Sequence

from eltkit.project.strategy import Strategy
from eltkit.sql.text import listed, quote


def versions(rows: str, strategy: Strategy, values: Sequence[str] = ()) -> str:
    """A query for each version's id and interval, with hashes of its key and `values` that don't depend on types."""
    names = strategy.scd_columns
    key, others = (", ".join(f"{quote(name)}::VARCHAR" for name in own) for own in (strategy.unique_key, values))
    return (
        f"SELECT hash({key}) AS key, {quote(names.scd_id)} AS id, {quote(names.valid_from)} AS since, "
        f"coalesce({quote(names.valid_to)}, 'infinity') AS until, hash({others or 0}) AS content FROM {rows}"
    )


def renumber(table: str, strategy: Strategy, new: str, old: str, last_id: int) -> str:
    """Give each of the `new` versions the id of the `old` one that it continues, or else one after `last_id`.

    That is the one that starts at the same time or, failing that, the first that overlaps it with the same values.
    """
    scd_id = quote(strategy.scd_columns.scd_id)
    return f"""UPDATE {table} t SET {scd_id} = ids.wanted FROM (
  WITH new AS MATERIALIZED ({new}), old AS MATERIALIZED ({old}), same AS (
    SELECT new.id, old.id AS kept FROM new JOIN old USING (key, since)
  ), overlapping AS (
    SELECT a.id, b.id AS kept, a.since FROM (FROM new ANTI JOIN same USING (id)) a
    JOIN (FROM old ANTI JOIN same ON old.id = same.kept) b
      ON a.key = b.key AND a.content = b.content AND a.since < b.until AND b.since < a.until
    QUALIFY row_number() OVER (PARTITION BY a.id ORDER BY b.since) = 1
  ), matched AS (
    FROM same UNION ALL SELECT arg_min(id, since), kept FROM overlapping GROUP BY kept
  )
  SELECT id, coalesce(kept, {last_id} + count_if(kept IS NULL) OVER (ORDER BY id))::BIGINT AS wanted
  FROM new LEFT JOIN matched USING (id)
) ids WHERE t.{scd_id} = ids.id AND ids.wanted <> ids.id"""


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
