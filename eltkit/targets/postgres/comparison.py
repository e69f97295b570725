"""Comparing a table with the engine's rows, inside Postgres, so that neither side is held in memory."""

from eltkit.project.names import FILE_ID
from eltkit.results import Comparison
from eltkit.sql.text import literal, quote
from eltkit.targets.comparing import summaries, summarise
from eltkit.targets.postgres.writer import row_of
from eltkit.targets.relational.sender import Sender


def compare(sender: Sender, result: Comparison) -> None:
    delivery, connection, names = sender.delivery, sender.connection, sender.names()
    after, foreign = delivery.after, "false"
    if after and after.adopted:
        file_id, last_id = quote(sender.names([FILE_ID])[0]), after.notes.get("last_foreign_id", 0)
        foreign = f"coalesce(t.{file_id}::bigint <= {last_id}, true)" if delivery.from_files else "true"
    staged = sender.stage(delivery.rows)
    naming = sender.names(delivery.key) if delivery.unique else names
    label = " || ', ' || ".join(f"{literal(f'{name}=')} || coalesce(t.{quote(name)}::text, 'NULL')" for name in naming)
    identity = row_of(naming, "t") if delivery.unique else "''"
    connection.execute(f"""
        CREATE TEMP TABLE eltkit_differences ON COMMIT DROP AS
        WITH uneven AS (
          SELECT content, identity, min(label) AS label, sum(side) AS balance, bool_or(adopted) AS adopted
          FROM (
            SELECT {row_of(names, "t")} AS content, {identity} AS identity, left({label}, 200) COLLATE "C" AS label,
              1 AS side, false AS adopted FROM {staged} t
            UNION ALL
            SELECT {row_of(names, "t")}, {identity}, left({label}, 200) COLLATE "C", -1, {foreign} FROM {sender.sql} t
          ) sides GROUP BY content, identity HAVING sum(side) <> 0
        ), tallied AS (
          SELECT min(label) AS label, sum(greatest(balance, 0))::bigint AS lacking,
            sum(greatest(-balance, 0))::bigint AS surplus, bool_or(adopted) AS adopted
          FROM uneven GROUP BY {"identity" if delivery.unique else "content"}
        )
        SELECT label, least(lacking, surplus) AS changed, lacking - least(lacking, surplus) AS missing,
          surplus - least(lacking, surplus) AS surplus, adopted
        FROM tallied""")
    totals, examples = summaries("eltkit_differences")
    summarise(connection.rows(totals)[0], connection.rows(examples), result)
