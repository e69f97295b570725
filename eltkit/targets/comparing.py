"""Comparing a target's rows with the engine's, value by value, inside the engine, which spills to disk as it needs."""

from collections.abc import Mapping, Sequence

from duckdb import DuckDBPyConnection, DuckDBPyRelation

from eltkit.project.names import FILE_ID
from eltkit.results import Comparison
from eltkit.sql import conversions
from eltkit.sql.text import all_of, listed, literal, quote
from eltkit.sql.types import TEXT, Column
from eltkit.targets.base import Delivery

EXAMPLES = 20
ODD = "#odd"


def typed(rows: DuckDBPyRelation, values: Mapping[Column, str]) -> DuckDBPyRelation:
    """Each column from its expression. A cast would round a stray value, or make it NULL, so its row is marked."""
    plain = rows.project(", ".join(f"{value} AS {quote(name)}" for (name, _), value in values.items()))
    columns, odd = [], []
    for (name, type), came in zip(values, map(str, plain.types), strict=True):
        conversion, source = conversions.between(came, type), quote(name)
        columns.append(f"{conversion.value(source)} AS {source}")
        if (exact := conversion.exact(source, value := conversion.value(source))) != "true":
            same_text = f"WHEN {value}::VARCHAR = {source} THEN false" if came == TEXT else ""
            odd.append(f"CASE WHEN {source} IS NULL THEN false {same_text} ELSE NOT coalesce({exact}, false) END")
    return plain.project(", ".join([*columns, f"{' OR '.join(odd) or 'false'} AS {quote(ODD)}"]))


def in_engine_types(delivery: Delivery, rows: DuckDBPyRelation) -> DuckDBPyRelation:
    """Rows from `typed`, brought from the target's types to the engine's. Those that were marked stay so."""
    values = {column: quote(column.name) for column in delivery.columns} | {Column("#was odd", "BOOLEAN"): quote(ODD)}
    return typed(rows, values).project(f'* EXCLUDE ("#was odd") REPLACE ({quote(ODD)} OR "#was odd" AS {quote(ODD)})')


def beyond(rows: DuckDBPyRelation, other: DuckDBPyRelation, names: Sequence[str]) -> DuckDBPyRelation:
    """The rows that `other` has too few copies of, going by these columns. Unlike EXCEPT ALL, it keeps the rest."""
    # In the order of their files, so that a file's rows are matched together.
    order = f" ORDER BY {FILE_ID}" if FILE_ID in rows.columns and FILE_ID in other.columns else ""
    numbered = f'*, row_number() OVER (PARTITION BY {listed(names)}{order}) AS "#copy"'
    same = all_of(f"s.{name} IS NOT DISTINCT FROM t.{name}" for name in map(quote, [*names, "#copy"]))
    surplus = rows.project(numbered).set_alias("s").join(other.project(numbered).set_alias("t"), same, "anti")
    return surplus.project(listed(rows.columns))


def uncollated(text: str) -> str:
    """Text that equals only the same text. Under a column's collation, `uk` may equal `UK`."""
    return f"decode(encode({text}))"


def count_rows(rows: DuckDBPyRelation) -> int:
    return int(rows.count("*").fetchall()[0][0])


def stored(engine: DuckDBPyConnection, name: str, rows: DuckDBPyRelation) -> DuckDBPyRelation:
    """A copy of rows that can be read only once, in a temporary table that takes the place of any of this name."""
    engine.register("#stream", rows)
    engine.execute(f'CREATE OR REPLACE TEMP TABLE {quote(name)} AS FROM "#stream"')
    return engine.sql(f"FROM {quote(name)}")


def compare_rows(
    delivery: Delivery, ours: DuckDBPyRelation, theirs: DuckDBPyRelation, foreign: str, result: Comparison
) -> None:
    """Fill in `result` with how the target's rows differ from the engine's.

    `theirs` is from `typed`, and is read once. `foreign` is true of a row that eltkit may not have written.
    """
    engine, names, odd = delivery.engine, listed(ours.columns), quote(ODD)
    naming = delivery.key if delivery.unique else ours.columns
    label = ", ', ', ".join(f"{literal(f'{name}=')}, coalesce({quote(name)}::VARCHAR, 'NULL')" for name in naming)
    exact = (
        f"{uncollated(name)} AS {name}" if str(type) == TEXT else name
        for name, type in zip(map(quote, ours.columns), ours.types, strict=True)
    )
    engine.register("#ours", ours.project(", ".join(exact)))
    engine.register("#theirs", theirs)
    engine.execute(f"""CREATE OR REPLACE TEMP TABLE "#differences" AS
        WITH uneven AS (
          SELECT {names}, {odd}, sum("#side") AS "#balance", bool_or("#adopted") AS "#adopted"
          FROM (SELECT {names}, false AS {odd}, 1 AS "#side", false AS "#adopted" FROM "#ours"
            UNION ALL SELECT {names}, {odd}, -1, {foreign} FROM "#theirs")
          GROUP BY {names}, {odd} HAVING sum("#side") <> 0
        ), tallied AS (
          SELECT left(concat({label}), 200) AS "#label", sum(greatest("#balance", 0)) AS "#lacking",
            sum(greatest(-"#balance", 0)) AS "#surplus", bool_or("#adopted") AS "#adopted"
          FROM uneven GROUP BY {listed(naming)}
        )
        SELECT "#label" AS label, least("#lacking", "#surplus") AS changed, "#lacking" - changed AS missing,
          "#surplus" - changed AS surplus, "#adopted" AS adopted FROM tallied""")
    result.changed, result.missing, result.extra, result.foreign = (
        total or 0
        for total in engine.execute(
            "SELECT sum(changed), sum(missing), sum(surplus) FILTER (NOT adopted), sum(surplus) FILTER (adopted) "
            'FROM "#differences"'
        ).fetchall()[0]
    )
    result.target_rows = result.engine_rows - result.missing + result.extra + result.foreign
    examples = engine.execute(f"""
        SELECT CASE WHEN changed > 0 THEN 'changed' WHEN missing > 0 THEN 'missing' ELSE 'extra' END || ': ' || label
        FROM "#differences" WHERE changed > 0 OR missing > 0 OR NOT adopted ORDER BY label LIMIT {EXAMPLES}""")
    result.examples = [example for (example,) in examples.fetchall()]


def note_absent(result: Comparison, message: str) -> None:
    result.status, result.missing, result.message = "different", result.engine_rows, message
