"""Which input columns each column of a query is made from."""

from collections.abc import Iterator, Mapping, Sequence

import sqlglot
from sqlglot import exp
from sqlglot.errors import SqlglotError
from sqlglot.lineage import lineage
from sqlglot.optimizer.qualify import qualify
from sqlglot.optimizer.scope import Scope, build_scope

_DIALECT = "duckdb"
Origin = tuple[str, str]


def origins(sql: str, inputs: Mapping[str, Sequence[str]]) -> tuple[dict[str, set[Origin]], set[Origin]]:
    """Each column's (table, column) pairs, and all the pairs that the query reads, in filters and joins too.

    `inputs` has each table's columns. All names are lower case. Raises ValueError for SQL that can't be analysed.
    """
    schema: dict[str, object] = {name: dict.fromkeys(columns, "UNKNOWN") for name, columns in inputs.items() if columns}
    try:
        tree = qualify(
            sqlglot.parse_one(sql, read=_DIALECT), schema=schema, dialect=_DIALECT, validate_qualify_columns=False
        )
        if not isinstance(tree, exp.Query) or not (scope := build_scope(tree)):
            raise ValueError("it is not a plain SELECT")
        return {name: set(_made_from(scope, name)) for name in tree.named_selects}, set(_mentions(scope))
    except (SqlglotError, RecursionError) as error:
        raise ValueError(str(error).split("\n")[0]) from None


def _made_from(scope: Scope, name: str) -> Iterator[Origin]:
    column = exp.column(name, quoted=True)
    for step in lineage(
        column, scope.expression, {}, dialect=_DIALECT, scope=scope, trim_selects=False, copy=False
    ).walk():
        if isinstance(step.expression, exp.Table):
            yield step.expression.name, exp.to_column(step.name, dialect=_DIALECT).name


def _mentions(root: Scope) -> Iterator[Origin]:
    """The columns that choose or group rows."""
    for scope in root.traverse():
        for column in scope.columns:
            clause = column.find_ancestor(exp.Where, exp.Join, exp.Group, exp.Having, exp.Qualify, exp.Select)
            source = None if isinstance(clause, exp.Select) else scope.sources.get(column.table)
            if isinstance(source, exp.Table):
                yield source.name, column.name
            elif source and isinstance(source.expression, exp.Query) and column.name in source.expression.named_selects:
                yield from _made_from(source, column.name)
