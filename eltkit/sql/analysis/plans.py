"""What the plan that DuckDB binds for a query says about how its result follows a change of its tables.

By then every view, macro and subquery is resolved, and every aggregate is known as one. Whatever has no rule here
counts as unproved.
"""

import json
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any

from duckdb import DuckDBPyConnection

from eltkit.project.names import TableName
from eltkit.sql.text import literal

_Operator = dict[str, Any]
_ROW_BY_ROW = ("PROJECTION", "FILTER", "UNNEST")
_SYMMETRIC_JOINS = ("COMPARISON_JOIN", "ANY_JOIN", "CROSS_PRODUCT")
# With these, what a row on the left gives does not depend on the other rows on the left.
_LEFT_DRIVEN = ("INNER", "LEFT", "SEMI", "ANTI", "MARK", "SINGLE")
_ORDER_SENSITIVE = {"first", "last", "arbitrary", "any_value", "list", "array_agg", "string_agg", "group_concat"}
_ORDER_SENSITIVE |= {"listagg", "approx_quantile", "approx_top_k", "reservoir_quantile"}
# The aggregate that combines two results of each aggregate.
_COMBINED_BY = {"sum": "sum", "count": "sum", "count_star": "sum", "count_if": "sum", "min": "min", "max": "max"}
_COMBINED_BY |= {"bool_and": "bool_and", "bool_or": "bool_or"}
_INTEGERS = ("TINYINT", "SMALLINT", "INTEGER", "BIGINT", "HUGEINT")


@dataclass(frozen=True)
class Additive:
    """A proof that new rows in `tables` can be put through a query by themselves, and the result added to its table.

    If the query groups its rows, `combiners` has an item for each of its columns: the aggregate that combines a stored
    value with a new one, or None for a column that names the group.
    """

    tables: frozenset[str]
    combiners: tuple[str | None, ...] | None = None


class _UnprovedError(Exception):
    pass


class Plan:
    """A query's plan, before it is optimised. Tables are given by id."""

    def __init__(self, root: _Operator, *, collates: bool, reads_positions: bool) -> None:
        self.root, self.collates, self.reads_positions = root, collates, reads_positions
        self._ctes = {own["table_index"]: own["children"][0] for own in _all(root) if _kind(own) == "MATERIALIZED_CTE"}
        self._read: dict[int, frozenset[str]] = {}

    @classmethod
    def of(cls, connection: DuckDBPyConnection, sql: str) -> "Plan | None":
        """None if DuckDB gives none. It raises nothing for a query that does not bind, so a transaction survives."""
        plan = f"json_serialize_plan({literal(sql)}, optimize := false, skip_null := true, skip_empty := true)"
        text, default = connection.execute(f"SELECT {plan}, current_setting('default_collation')").fetchall()[0]
        try:
            answer = json.loads(text)
            if answer["error"]:
                return None
            collates = bool(default) or '"collation"' in text
            return cls(answer["plans"][0], collates=collates, reads_positions="rowid" in (sql + text).lower())
        # DuckDB writes a negative NaN in a way that is not JSON.
        except (RecursionError, json.JSONDecodeError):
            return None

    @property
    def obstacle(self) -> str | None:
        """Why its rows can't be treated as a bag of plain values, if they can't."""
        if any(_kind(operator) == "ORDER_BY" for operator in _all(self.root)):
            return "it orders its rows"
        if self.reads_positions:
            return "it uses rowid"
        return "it has text under a collation" if self.collates else None

    def order_dependence(self, tables: Collection[str]) -> str | None:
        """What makes its result depend on the order in which these tables' rows are read, if anything does."""
        for operator in _all(self.root):
            if (found := _depends_on_order(operator)) and not self.reads(operator).isdisjoint(tables):
                return found
        return None

    def reads(self, operator: _Operator) -> frozenset[str]:
        if id(operator) not in self._read:
            below = [*operator.get("children", ()), *filter(None, [self._ctes.get(operator.get("cte_index"))])]
            self._read[id(operator)] = frozenset(filter(None, [_table(operator)])).union(*map(self.reads, below))
        return self._read[id(operator)]

    def additive(self, lead: str) -> Additive | None:
        """The proof for `lead`, if there is one. It covers one table of each other branch of a UNION ALL too."""
        try:
            operator, combiners = self._grouping()
            others: set[str] = set()
            tables = self._drivers(operator, lead, others)
        except (_UnprovedError, RecursionError):
            return None
        return Additive(tables, combiners) if lead in tables and tables.isdisjoint(others) else None

    def _through_ctes(self, operator: _Operator) -> _Operator:
        if _kind(operator) == "MATERIALIZED_CTE":
            return self._through_ctes(operator["children"][1])
        if _kind(operator) == "CTE_REF" and operator["cte_index"] in self._ctes:
            return self._through_ctes(self._ctes[operator["cte_index"]])
        return operator

    def _drivers(self, operator: _Operator, lead: str, others: set[str]) -> frozenset[str]:
        """The tables of which each row gives its own rows of the result. Those that they meet go into `others`."""
        operator = self._through_ctes(operator)
        kind, children = _kind(operator), operator.get("children", [])
        if table := _table(operator):
            return frozenset([table])
        if kind in _ROW_BY_ROW or (kind == "UNION" and operator.get("setop_all")):
            return frozenset[str]().union(*(self._drivers(child, lead, others) for child in children))
        join = operator.get("join_type", "INNER")
        sides = [0] if kind in (*_SYMMETRIC_JOINS, "ASOF_JOIN", "DELIM_JOIN") and join in _LEFT_DRIVEN else []
        sides += [1] if kind in _SYMMETRIC_JOINS and join in ("INNER", "RIGHT") else []
        if not sides or operator.get("delim_flipped"):
            raise _UnprovedError
        side = next((side for side in sides if lead in self.reads(children[side])), sides[0])
        others |= self.reads(children[1 - side])
        return self._drivers(children[side], lead, others)

    def _grouping(self) -> tuple[_Operator, tuple[str | None, ...] | None]:
        """If the query ends in a GROUP BY, what it groups and the combiners of its columns. Otherwise its root."""
        operator, projections = self._through_ctes(self.root), []
        while _kind(operator) == "PROJECTION":
            projections.append(operator["expressions"])
            operator = self._through_ctes(operator["children"][0])
        if _kind(operator) != "AGGREGATE_AND_GROUP_BY":
            return self.root, None
        groups = range(len(operator.get("groups", ())))
        if len(operator.get("grouping_sets", ())) > 1 or operator.get("grouping_functions") or not projections:
            raise _UnprovedError
        roles: list[_Role] = [*groups, *map(_combiner, operator.get("expressions", ()))]
        for expressions in reversed(projections):
            roles = [_role(expression, roles) for expression in expressions]
        if _UNCOMBINABLE in roles or not set(groups).issubset(roles):
            raise _UnprovedError
        return operator["children"][0], tuple(role if isinstance(role, str) else None for role in roles)


# What a column above a GROUP BY is: a group's number, None if it is made from groups alone, or its combiner.
_Role = int | str | None
_UNCOMBINABLE = ""


def _combiner(aggregate: _Operator) -> str:
    plain = aggregate.get("aggregate_type") == "NON_DISTINCT" and aggregate.get("state_export", "NONE") == "NONE"
    # With a second argument, min and max give lists.
    plain = plain and len(aggregate.get("children", ())) < 2
    return _COMBINED_BY.get(_function(aggregate), _UNCOMBINABLE) if plain else _UNCOMBINABLE


def _role(expression: _Operator, below: list[_Role]) -> _Role:
    if expression["expression_class"] == "BOUND_REF":
        return below[int(expression["index"])]
    used = [part for part in _parts(expression) if part.get("expression_class") in ("BOUND_REF", "BOUND_COLUMN_REF")]
    # A lambda numbers its own parameters. The columns that it uses are among its function's arguments too.
    combined = {at for at, role in enumerate(below) if isinstance(role, str)}
    if all("binding" not in part and part["index"] not in combined for part in used):
        return None
    if expression["type"] == "OPERATOR_CAST" and not expression["function_data"]["try_cast"]:
        (inner,) = expression["children"]
        before, after = _scale(inner["return_type"]), _scale(expression["return_type"])
        if before is not None and after is not None and before <= after:
            return _role(inner, below)
    return _UNCOMBINABLE


def _scale(type: dict[str, Any]) -> int | None:
    """The count of decimal places of an exact number."""
    if type["id"] == "DECIMAL":
        return int(type["type_info"].get("scale", 0))
    return 0 if type["id"] in _INTEGERS else None


def _depends_on_order(operator: _Operator) -> str | None:
    if _kind(operator) == "DISTINCT" and operator["distinct_type"] == "DISTINCT_ON" and not operator.get("order_by"):
        return "DISTINCT ON with no ORDER BY"
    if any(_function(group) == "normalized_interval" for group in operator.get("groups", ())):
        # 30 days and 1 month are one group, which DuckDB names after the first that it meets.
        return "grouping by an interval"
    for own in operator.get("expressions", ()) if _kind(operator) in ("AGGREGATE_AND_GROUP_BY", "WINDOW") else ():
        if own.get("order_bys") or own.get("orders") or own.get("arg_orders"):
            continue
        if _function(own) in _ORDER_SENSITIVE:
            return f"{_function(own)}() with no ORDER BY"
        if "start" in own and (own["type"] != "WINDOW_AGGREGATE" or "ROWS" in own["start"] + own["end"]):
            return "a window with no ORDER BY"
    return None


def _function(expression: _Operator) -> str:
    return str(expression.get("qname", {"path": [""]})["path"][-1])


def _kind(operator: _Operator) -> str:
    return str(operator["type"]).removeprefix("LOGICAL_")


def _table(operator: _Operator) -> str | None:
    if _kind(operator) != "GET" or _function(operator) != "seq_scan":
        return None
    return TableName(operator["function_data"]["schema"], operator["function_data"]["table"]).id


def _all(root: _Operator) -> Iterator[_Operator]:
    waiting = [root]
    while waiting:
        yield (operator := waiting.pop())
        waiting += operator.get("children", ())


def _parts(part: object) -> Iterator[dict[str, Any]]:
    if isinstance(part, dict):
        yield part
    for inner in part.values() if isinstance(part, dict) else part if isinstance(part, list) else ():
        yield from _parts(inner)
