"""Comparing a target's rows with the engine's, inside the engine, which spills to disk as it needs."""

from duckdb import DuckDBPyRelation

from eltkit.results import Comparison
from eltkit.sql.text import listed, literal, quote
from eltkit.targets.base import Delivery

EXAMPLES = 20


def compare_rows(
    delivery: Delivery, ours: DuckDBPyRelation, theirs: DuckDBPyRelation, foreign: str, result: Comparison
) -> None:
    """Both sides have the same columns. `foreign` is true of a row of `theirs` that eltkit may not have written."""
    engine, names = delivery.engine, listed(ours.columns)
    naming = delivery.key if delivery.unique else ours.columns
    label = " || ', ' || ".join(f"{literal(f'{name}=')} || coalesce({quote(name)}::VARCHAR, 'NULL')" for name in naming)
    engine.register("#ours", ours)
    engine.register("#theirs", theirs)
    engine.execute(f"""CREATE OR REPLACE TEMP TABLE "#differences" AS
        WITH uneven AS (
          SELECT {names}, sum("#side") AS "#balance", bool_or("#adopted") AS "#adopted"
          FROM (SELECT {names}, 1 AS "#side", false AS "#adopted" FROM "#ours"
            UNION ALL SELECT {names}, -1, {foreign} FROM "#theirs")
          GROUP BY {names} HAVING sum("#side") <> 0
        ), tallied AS (
          SELECT left({label}, 200) AS "#label", sum(greatest("#balance", 0)) AS "#lacking",
            sum(greatest(-"#balance", 0)) AS "#surplus", bool_or("#adopted") AS "#adopted"
          FROM uneven GROUP BY {listed(naming)}
        )
        SELECT "#label" AS label, least("#lacking", "#surplus") AS changed, "#lacking" - changed AS missing,
          "#surplus" - changed AS surplus, "#adopted" AS adopted FROM tallied""")
    totals, examples = summaries('"#differences"')
    summarise(engine.execute(totals).fetchall()[0], engine.execute(examples).fetchall(), result)


def summaries(differences: str) -> tuple[str, str]:
    """Queries for the totals and for examples, in SQL that Postgres takes too."""
    totals = ("changed", "missing", "CASE WHEN NOT adopted THEN surplus END", "CASE WHEN adopted THEN surplus END")
    sums = ", ".join(f"coalesce(sum({total}), 0)::bigint" for total in totals)
    kind = "CASE WHEN changed > 0 THEN 'changed' WHEN missing > 0 THEN 'missing' ELSE 'extra' END"
    real = "changed > 0 OR missing > 0 OR NOT adopted"
    return (
        f"SELECT {sums} FROM {differences}",
        f"SELECT {kind}, label FROM {differences} WHERE {real} ORDER BY label LIMIT {EXAMPLES}",
    )


def summarise(totals: tuple[int, ...], examples: list[tuple[str, ...]], result: Comparison) -> None:
    result.changed, result.missing, result.extra, result.foreign = totals
    result.target_rows = result.engine_rows - result.missing + result.extra + result.foreign
    result.examples = [f"{kind}: {label}" for kind, label in examples]


def note_absent(result: Comparison, message: str) -> None:
    result.status, result.missing, result.message = "different", result.engine_rows, message
