"""Values that were written as text in a project's own files, as typed SQL."""

import json
from collections.abc import Mapping, Sequence

from eltkit.sql import conversions
from eltkit.sql.text import literal, quote
from eltkit.sql.types import TEXT, TIMESTAMPTZ, Column, is_nested


def typed(text: str, type: str, label: str) -> str:
    """`text` as `type`. A value that it can't hold exactly raises an error, which starts with the SQL `label`."""
    if type == TEXT:
        return text
    conversion = conversions.from_text(type) if type != TIMESTAMPTZ else None
    value = conversion.value(text) if conversion else f"TRY_CAST({text} AS {type})"
    if is_nested(type):
        value = f"coalesce(try({text}::JSON::{type}), {value})"
    exact = conversion.exact(text, value) if conversion else f"{value} IS NOT NULL"
    problem = f"""{label} || ' "' || {text} || '" does not fit ' || {literal(type)} || '.'"""
    return f"CASE WHEN {text} IS NULL THEN NULL WHEN {exact} THEN {value} ELSE error({problem}) END"


def rows_sql(rows: Sequence[Mapping[str, object]], columns: Sequence[Column]) -> str:
    """A query for `rows`, with NULL in each column that one leaves out."""
    lowered = [{name.lower(): value for name, value in row.items()} for row in rows]
    cells = [", ".join(_text(row.get(name.lower())) for name, _ in columns) for row in lowered or [{}]]
    picked = ", ".join(
        f"({typed(f'col{at}', type, literal(name))})::{type} AS {quote(name)}"
        for at, (name, type) in enumerate(columns)
    )
    names = ", ".join(f"col{at}" for at in range(len(columns)))
    return f"SELECT {picked} FROM (VALUES ({'), ('.join(cells)})) AS given({names}) LIMIT {len(rows)}"


def guessed_columns(rows: Sequence[Mapping[str, object]]) -> list[Column]:
    """For rows whose table is not known, by the types that YAML gave them."""
    kinds = {"bool": "BOOLEAN", "int": "BIGINT", "float": "DOUBLE", "date": "DATE", "datetime": "TIMESTAMP"}
    columns = []
    for name in dict.fromkeys(name for row in rows for name in row):
        found = {kinds.get(type(row[name]).__name__, TEXT) for row in rows if row.get(name) is not None}
        columns.append(
            Column(name, found.pop() if len(found) == 1 else "DOUBLE" if found == {"BIGINT", "DOUBLE"} else TEXT)
        )
    return columns


def _text(value: object) -> str:
    if value is None:
        return "NULL::VARCHAR"
    return literal(json.dumps(value, default=str) if isinstance(value, list | dict | bool) else value)
