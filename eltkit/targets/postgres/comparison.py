"""Comparing a table with the engine's rows, inside Postgres, so that neither side is held in memory."""

from eltkit.results import Comparison
from eltkit.sql.text import literal, quote
from eltkit.targets.postgres.sender import Sender
from eltkit.targets.postgres.writer import row_text

EXAMPLES = 20


def compare(sender: Sender, foreign: str, result: Comparison) -> None:
    delivery, connection, names = sender.delivery, sender.connection, sender.names()
    staged = sender.stage(delivery.rows)
    naming = sender.names(delivery.key) if delivery.unique else names
    label = " || ', ' || ".join(f"{literal(f'{name}=')} || coalesce(t.{quote(name)}::text, 'NULL')" for name in naming)
    identity = row_text(naming, "t") if delivery.unique else "''"
    connection.execute(f"""
        CREATE TEMP TABLE eltkit_differences ON COMMIT DROP AS
        WITH uneven AS (
          SELECT content, identity, min(label) AS label, sum(side) AS balance, bool_or(adopted) AS adopted
          FROM (
            SELECT {row_text(names, "t")} AS content, {identity} AS identity, left({label}, 200) COLLATE "C" AS label,
              1 AS side, false AS adopted FROM {staged} t
            UNION ALL
            SELECT {row_text(names, "t")}, {identity}, left({label}, 200) COLLATE "C", -1, {foreign} FROM {sender.sql} t
          ) sides GROUP BY content, identity HAVING sum(side) <> 0
        ), tallied AS (
          SELECT min(label) AS label, sum(greatest(balance, 0))::bigint AS lacking,
            sum(greatest(-balance, 0))::bigint AS surplus, bool_or(adopted) AS adopted
          FROM uneven GROUP BY {"identity" if delivery.unique else "content"}
        )
        SELECT label, least(lacking, surplus) AS changed, lacking - least(lacking, surplus) AS missing,
          surplus - least(lacking, surplus) AS surplus, adopted
        FROM tallied""")
    totals = ("changed", "missing", "CASE WHEN NOT adopted THEN surplus END", "CASE WHEN adopted THEN surplus END")
    sums = ", ".join(f"coalesce(sum({total}), 0)::bigint" for total in totals)
    result.changed, result.missing, result.extra, result.foreign = connection.rows(
        f"SELECT {sums} FROM eltkit_differences"
    )[0]
    result.target_rows = result.engine_rows - result.missing + result.extra + result.foreign
    kind = "CASE WHEN changed > 0 THEN 'changed' WHEN missing > 0 THEN 'missing' ELSE 'extra' END"
    real = "changed > 0 OR missing > 0 OR NOT adopted"
    found = connection.rows(
        f"SELECT {kind}, label FROM eltkit_differences WHERE {real} ORDER BY label LIMIT {EXAMPLES}"
    )
    result.examples = [f"{kind}: {label}" for kind, label in found]
