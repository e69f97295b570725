"""Comparing values exactly. DuckDB takes 30 days for 1 month, -0.0 for 0.0 and, under a collation, `bo` for `Bo`."""

from collections.abc import Iterable, Sequence

from eltkit.sql.positions import numbered
from eltkit.sql.text import any_of, quote
from eltkit.sql.types import FLOATS, TEXT, Column, decimal_digits, is_nested


def aspects(value: str, type: str) -> list[str]:
    """Expressions that are all equal for two values only if those are the same."""
    if type == TEXT:
        return [f"encode({value})"]
    if type in FLOATS:
        return [value, f"({value} = 0 AND signbit({value}))"]
    return [value, f"encode({value}::VARCHAR)"] if type == "INTERVAL" or is_nested(type) else [value]


def exactly(columns: Iterable[Column], alias: str = "") -> list[str]:
    """What to group or compare whole rows by."""
    return [own for name, type in columns for own in aspects(f"{alias}{'.' if alias else ''}{quote(name)}", type)]


def differs(columns: Sequence[Column]) -> str:
    """True if the rows `s` and `t` differ in any of the columns."""
    pairs = zip(exactly(columns, "s"), exactly(columns, "t"), strict=True)
    return any_of(f"{left} IS DISTINCT FROM {right}" for left, right in pairs)


def differs_from_previous(columns: Iterable[Column]) -> str:
    """True if a row differs from the one before it in the window `earlier`."""
    return any_of(f"{value} IS DISTINCT FROM lag({value}) OVER earlier" for value in exactly(columns))


def beyond(rows: str, others: str, columns: Sequence[Column], shown: Sequence[str] = ()) -> str:
    """A query with a row for each of `rows` that `others` lack, counting repeats. It has the `shown` columns."""
    hidden = (f'{value} AS "#{at}"' for at, value in enumerate(exactly(columns)))
    picked = ", ".join([*map(quote, shown), *hidden]) or "1"
    return f"(SELECT {picked} FROM {rows} EXCEPT ALL SELECT {picked} FROM {others})"


def unmatched(old: str, new: str, columns: Sequence[Column]) -> str:
    """A query for the rows of which `old` and `new` have different counts. Those of `old` keep their `#row`."""
    names = ", ".join(quote(name) for name, _ in columns)
    both = f'SELECT "#row", {names} FROM {old} UNION ALL SELECT NULL, {names} FROM {new}'
    surplus = f"""sum(if("#row" IS NULL, 1, -1)) OVER (PARTITION BY {", ".join(exactly(columns))})"""
    return f"FROM ({both}) QUALIFY {surplus} <> 0"


def row_hash(columns: Iterable[Column], *first: str) -> str:
    """A hash of the `first` values and of these columns, which any change to one of them alters."""
    values = list(first)
    for name, type in columns:
        # DuckDB's hash of a 128-bit number is the same for 0 and -1.
        wide = type in ("HUGEINT", "UHUGEINT", "UUID") or (decimal_digits(type) or (0,))[0] > 18
        values += [f"{quote(name)}::VARCHAR"] if wide else aspects(quote(name), type)
    return f"hash(hash({', '.join(values) or 1}))"


def checksum(table: str, columns: Sequence[Column], *, in_order: bool = False) -> str:
    """A query for a table's count of rows, and a sum that any change to them alters."""
    if not in_order:
        return f"SELECT count(*), sum({row_hash(columns)}) FROM {table}"
    rows = numbered(table, [name for name, _ in columns])
    # Until they are committed, a table's rows are numbered from a great height.
    position = f'"#row" - (SELECT min("#row") FROM {rows})'
    return f"SELECT count(*), sum({row_hash(columns, position)}) FROM {rows}"
