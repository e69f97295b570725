"""Sending just the change of a table that has no key and has lost rows.

Any columns can stand in as a key that is not unique. The target drops all that it has under the values of the lost
rows, and takes the present rows with those values again.
"""

from dataclasses import replace

from eltkit.engine.engine import Engine
from eltkit.engine.row_changes import changed_rows, row_count
from eltkit.project.names import TableName
from eltkit.sql.text import listed, qualified, quote, same_key
from eltkit.sql.types import Column, family, is_discrete
from eltkit.targets.base import Delivery

# A smaller table is replaced in less time than its change takes to work out.
FEWEST_ROWS = 20_000
_MOST_COLUMNS = 8


def by_stand_in_key(engine: Engine, source: TableName, whole: Delivery, version: int) -> Delivery | None:
    """The change since `version`. None if it is not known, or if to replace the table would cost no more."""
    if (count := row_count(engine, source)) < FEWEST_ROWS or not (change := changed_rows(engine, source, version)):
        return None
    if not change.withdrawn:
        return replace(whole, scope="delta", rows=whole.engine.sql(change.added))
    if not (key := _stand_in(engine, whole, change.withdrawn)):
        return None
    gone = f"SELECT DISTINCT {listed(key)} FROM ({change.withdrawn})"
    under_them = f"JOIN ({gone}) s ON {same_key(key)}"
    again = f"FROM {qualified(source)} t SEMI {under_them}"
    if not is_worth_sending(engine.value(f"SELECT (SELECT count(*) {again}) + (SELECT count(*) FROM ({gone}))"), count):
        return None
    rows = f"{again} UNION ALL FROM ({change.added}) t ANTI {under_them}"
    return replace(whole, scope="delta", key=key, rows=whole.engine.sql(rows), gone=whole.engine.sql(gone))


def is_worth_sending(touched: int, rows: int) -> bool:
    """Whether to look for and send so many of a table's `rows`, which costs more for each than a replace does."""
    return 2 * touched <= rows


def _stand_in(engine: Engine, whole: Delivery, lost: str) -> list[str]:
    """The columns in which no lost row has a NULL, since a database can't join quickly on those. Times come first."""
    columns = sorted(filter(_compares_alike, whole.columns), key=lambda column: family(column.type) != "moment")
    filled = ", ".join(f"count({quote(name)}) = count(*)" for name, _ in columns)
    found = engine.rows(f"SELECT {filled} FROM ({lost})")[0] if columns else ()
    return [name for (name, _), is_filled in zip(columns, found, strict=True) if is_filled][:_MOST_COLUMNS]


def _compares_alike(column: Column) -> bool:
    """Text is left out, since a target's collation may take two values for one and so drop a row that stays."""
    return is_discrete(column.type) and family(column.type) in ("moment", "number", "UUID")
