"""Names and values as SQL text, for DuckDB and for any dialect that quotes as the standard does."""

from collections.abc import Iterable

from eltkit.project.names import TableName


def quote(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def literal(value: object) -> str:
    return "'" + str(value).replace("'", "''") + "'"


def qualified(table: TableName) -> str:
    return f"{quote(table.schema)}.{quote(table.name)}"


def listed(names: Iterable[str], alias: str = "") -> str:
    return ", ".join(f"{alias}.{quote(name)}" if alias else quote(name) for name in names)


def same_key(key: Iterable[str], left: str = "s", right: str = "t") -> str:
    return " AND ".join(f"{left}.{quote(name)} = {right}.{quote(name)}" for name in key)


def any_of(conditions: Iterable[str]) -> str:
    return "(" + (" OR ".join(conditions) or "false") + ")"


def all_of(conditions: Iterable[str]) -> str:
    return "(" + (" AND ".join(conditions) or "true") + ")"


def matches(text: str, pattern: str) -> str:
    return f"regexp_full_match({text}, {literal(pattern)})"


def among(expression: str, numbers: Iterable[int]) -> str:
    return f"{expression} IN ({', '.join(map(str, numbers)) or 'NULL'})"


def each_of(numbers: Iterable[int]) -> str:
    """An expression that gives a row for each number. As one string, a long list is parsed many times as quickly."""
    return f"unnest('{list(numbers)}'::BIGINT[])"


def nth(position: str, values: Iterable[str], type: str) -> str:
    """The one of `values` that stands at a position, counted from 0."""
    return f"([{', '.join(values)}]::{type}[])[{position} + 1]"
