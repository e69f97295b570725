"""Measuring a delivery's text, for databases whose columns have a size."""

from eltkit.sql.text import quote
from eltkit.sql.types import TEXT
from eltkit.targets.base import Delivery
from eltkit.targets.fitting import ColumnLimits, fitted
from eltkit.targets.relational.dialect import Dialect, Size


def measure(dialect: Dialect, delivery: Delivery) -> dict[str, Size]:
    """Of each column that is stored as text, in one scan."""
    texts = [column for column in delivery.columns if dialect.natural(column.type) == dialect.natural(TEXT)]
    if not (dialect.longest_text and texts):
        return {}
    if delivery.query:
        return {name: Size(dialect.longest_text, dialect.longest_text) for name, _ in texts}
    values = [quote(column.name) if column.type == TEXT else fitted(column, ColumnLimits(TEXT)) for column in texts]
    longest = ", ".join(f"[coalesce(max(length({value})), 0), coalesce(max(strlen({value})), 0)]" for value in values)
    found = delivery.rows.aggregate(longest).fetchall()[0]
    return {
        name: Size(characters, octets, delivery.lengths.get(name.lower()))
        for (name, _), (characters, octets) in zip(texts, found, strict=True)
    }
