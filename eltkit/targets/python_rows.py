"""Rows as Python values. Arrow's own conversion would drop a time's zone, wrap 24:00 and give a BIT's inner bytes."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

from duckdb import DuckDBPyRelation

from eltkit.sql.text import quote

# DuckDB's ids of the types whose values Python gets exactly.
NATIVE = ("boolean", "tinyint", "smallint", "integer", "bigint", "utinyint", "usmallint", "uinteger", "double")
Converter = Callable[[Any], Any]


def python_rows(rows: DuckDBPyRelation, converters: Mapping[str, Converter]) -> Iterator[list[dict[str, Any]]]:
    """The rows, in batches. At any depth, a value that is not `NATIVE` comes as the engine's text.

    Each value then goes through the converter for its type's id, if there is one.
    """
    plans = {name: _plan(type, converters) for name, type in zip(rows.columns, rows.types, strict=True)}
    casts = ", ".join(f"{quote(name)}::{type} AS {quote(name)}" for name, (type, _) in plans.items())
    with rows.project(casts).to_arrow_reader(2048) as batches:
        for batch in batches:
            columns = (
                column.to_pylist() if convert is _same else map(convert, column.to_pylist())
                for column, (_, convert) in zip(batch.columns, plans.values(), strict=True)
            )
            yield [dict(zip(plans, row, strict=True)) for row in zip(*columns, strict=True)]


def _plan(type: Any, converters: Mapping[str, Converter]) -> tuple[str, Converter]:
    """The type to fetch a value in, and what to do with it then."""
    if type.id in ("list", "array"):
        item, convert = _plan(type.children[0][1], converters)
        return f"{item}[]", _unless_null(lambda items: [convert(own) for own in items])
    if type.id == "map":
        (key, of_key), (value, of_value) = (_plan(child, converters) for _, child in type.children)
        return f"MAP({key}, {value})", _unless_null(lambda pairs: [(of_key(k), of_value(v)) for k, v in pairs])
    if type.id == "struct" and all(name for name, _ in type.children):
        fields = {name: _plan(child, converters) for name, child in type.children}
        spelt = ", ".join(f"{quote(name)} {own}" for name, (own, _) in fields.items())
        return f"STRUCT({spelt})", _unless_null(lambda struct: {k: fields[k][1](v) for k, v in struct.items()})
    fetched = str(type) if type.id in NATIVE else "VARCHAR"
    return fetched, _unless_null(converters[type.id]) if type.id in converters else _same


def _same(value: Any) -> Any:
    return value


def _unless_null(convert: Converter) -> Converter:
    return lambda value: None if value is None else convert(value)
