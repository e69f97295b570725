"""Analysis of a condition on one record, such as a feed's `when`."""

from functools import cache

import sqlglot
from sqlglot import exp


@cache
def parse_condition(text: str) -> tuple[str, tuple[str, ...]]:
    """A feed's `when` as SQL, and the fields that it names. Raises ValueError if it looks beyond its own record."""
    try:
        tree = sqlglot.condition(text, dialect="duckdb")
    except sqlglot.errors.SqlglotError:
        raise ValueError("it is not an SQL condition, like kind = 'bond'.") from None
    if tree.find(exp.Query, exp.Window, exp.AggFunc):
        raise ValueError("it may look at its own record only.")
    names = {column.name.lower(): column.name for column in tree.find_all(exp.Column)}
    for call in [call for call in tree.find_all(exp.Anonymous) if call.name.lower() == "occurs"]:
        if len(call.expressions) != 1 or not call.expressions[0].is_string or call is tree:
            raise ValueError("occurs takes a path and gives a count, like occurs('leg') = 2.")
        name = f"count({call.expressions[0].name})"
        call.replace(exp.column(names.setdefault(name.lower(), name), quoted=True))
        text = tree.sql(dialect="duckdb")
    return text, tuple(names.values())


def has_subquery(condition: str) -> bool:
    """Whether it has a subquery, a table or a second statement. Raises ValueError if it can't be parsed."""
    try:
        statement, *more = sqlglot.parse(f"SELECT ({condition}\n)", read="duckdb")
    except sqlglot.errors.SqlglotError:
        raise ValueError(f'"{condition}" is not a SQL condition.') from None
    reaching = (exp.Query, exp.Table, exp.Command, exp.Summarize, exp.Describe, exp.Show, exp.Pivot)
    return bool(more) or not statement or any(node is not statement for node in statement.find_all(*reaching))


def sought_texts(condition: str) -> list[str]:
    """The texts that a condition asks for, if it has the form `mail = 'x'` or `mail IN ('x', 'y')`."""
    tree = sqlglot.condition(condition, dialect="duckdb").unnest()
    literals = tree.find_all(exp.Literal) if isinstance(tree, exp.EQ | exp.In) else ()
    return [own.name for own in literals if own.is_string and own.parent is tree]
