"""Which partitions of a query's result a changed input row can reach.

Recomputing a partition is always right, since it is the whole query with a filter on top. What needs proof is
that no other partition changes. So the partition column is followed down to each table that the query reads,
past only those steps that keep rows of different partitions apart.
"""

import re
from collections.abc import Iterator, Mapping, Sequence

import sqlglot
from sqlglot import exp
from sqlglot.errors import SqlglotError
from sqlglot.optimizer.normalize_identifiers import normalize_identifiers
from sqlglot.optimizer.qualify import qualify

from eltkit.project.names import TableName
from eltkit.sql.analysis.dependencies import Locality

_DIALECT = "duckdb"
_MOST_NODES = 200_000
_KNOWN_CLAUSES = {
    "expressions",
    "from_",
    "joins",
    "where",
    "group",
    "having",
    "qualify",
    "distinct",
    "order",
    "windows",
}


class _NotLocalError(Exception):
    pass


def locality(sql: str, column: str, views: Mapping[str, str], tables: Mapping[TableName, Sequence[str]]) -> Locality:
    """Trace the partition `column` to the query's tables. `views` has their SQL by id, and `tables` their columns."""
    return localities(sql, [column], views, tables)[0]


def localities(
    sql: str, wanted: Sequence[str], views: Mapping[str, str], tables: Mapping[TableName, Sequence[str]]
) -> list[Locality]:
    """The locality of each of the `wanted` columns, by itself."""
    try:
        schema: dict[str, dict[str, dict[str, str]]] = {}
        for table, columns in tables.items():
            schema.setdefault(table.schema, {})[table.name] = dict.fromkeys(columns, "UNKNOWN")
        tree = _flattened(_parse(sql), {}, views)
        tree = qualify(
            tree,
            db="main",
            schema=dict(schema),
            dialect=_DIALECT,
            expand_alias_refs=False,
            validate_qualify_columns=False,
        )
        if tree.find(exp.Collate, exp.Columns):
            raise _NotLocalError("it has COLLATE or COLUMNS()")
        stored = {name.lower() for columns in tables.values() for name in columns}
        return [_traced(tree, column, [table.id for table in tables], stored) for column in wanted]
    except (SqlglotError, RecursionError, _NotLocalError) as error:
        reason = str(error) if isinstance(error, _NotLocalError) else "its SQL can't be analysed"
        return [Locality(reasons={table.id: reason for table in tables}) for _ in wanted]


def _traced(tree: exp.Expr, column: str, tables: Sequence[str], stored: set[str]) -> Locality:
    _Tracer(found := Locality(), stored).query(tree, exp.column(column.lower(), quoted=True))
    for id in tables:
        if id not in found.keys:
            found.reasons.setdefault(id, f"{column} does not come from it")
    return Locality({id: keys for id, keys in found.keys.items() if id not in found.reasons}, found.reasons)


def _parse(sql: str) -> exp.Expr:
    return normalize_identifiers(sqlglot.parse_one(sql, read=_DIALECT), dialect=_DIALECT)


def _id(table: exp.Table) -> str:
    return TableName(table.db or "main", table.name).id


def _flattened(node: exp.Expr, ctes: Mapping[str, exp.Expr], views: Mapping[str, str]) -> exp.Expr:
    """The tree with a subquery wherever a CTE or view is named, so that each use is judged by itself."""
    if clause := node.args.get("with_"):
        if clause.args.get("recursive"):
            raise _NotLocalError("it is recursive")
        node.set("with_", None)
        for cte in clause.expressions:
            ctes = {**ctes, cte.alias: exp.Subquery(this=_flattened(cte.this, ctes, views), alias=cte.args["alias"])}
            if sum(1 for _ in ctes[cte.alias].walk()) > _MOST_NODES:
                raise _NotLocalError("its SQL is too large to analyse")
    if isinstance(node, exp.Table) and isinstance(node.this, exp.Identifier):
        inner = ctes[node.name].copy() if not node.db and node.name in ctes else None
        if inner is None and _id(node) in views:
            inner = exp.Subquery(this=_flattened(_parse(views[_id(node)]), {}, views))
        if inner is not None:
            if node.alias_column_names or any(node.args.get(key) for key in ("pivots", "joins", "sample")):
                raise _NotLocalError(f"{node.name} is pivoted, renamed or joined inside brackets")
            columns = inner.args["alias"].columns if inner.args.get("alias") else None
            inner.set("alias", exp.TableAlias(this=exp.to_identifier(node.alias_or_name, True), columns=columns))
            return inner
    for child in list(node.iter_expressions()):
        if (new := _flattened(child, ctes, views)) is not child:
            child.replace(new)
    return node


class _Tracer:
    """Follows the partition column down a query's tree, and records in `found` what it learns of each table."""

    def __init__(self, found: Locality, stored: set[str]) -> None:
        self.found, self.stored = found, stored
        self.traced: set[int] = set()

    def query(self, node: exp.Expr, key: exp.Expr) -> None:
        """Trace one query or table. `key` gives the partition, from the columns that `node` yields."""
        reason = None
        try:
            self._follow(node, key)
        except _NotLocalError as error:
            reason = str(error)
        for table in node.find_all(exp.Table):
            if id(table) not in self.traced and table.name:
                self.found.reasons.setdefault(_id(table), reason or "it is not joined on the partition column")

    def _follow(self, node: exp.Expr, key: exp.Expr) -> None:
        if node.args.get("limit") or node.args.get("offset"):
            raise _NotLocalError("a LIMIT spans partitions")
        if any(node.args.get(part) for part in ("pivots", "sample")) or node.alias_column_names:
            raise _NotLocalError("columns are pivoted or renamed by position")
        if isinstance(node, exp.Select):
            self._select(node, key)
        elif node.args.get("joins"):
            raise _NotLocalError("a join is inside brackets")
        elif isinstance(node, exp.Table) and isinstance(node.this, exp.Identifier):
            self.traced.add(id(node))
            self.found.keys.setdefault(_id(node), []).append(key.sql(_DIALECT))
        elif isinstance(node, exp.Subquery):
            self.query(node.this, key)
        elif isinstance(node, exp.SetOperation):
            self._branches(node, key)
        else:
            raise _NotLocalError("the partition column does not come from a table")

    def _branches(self, node: exp.SetOperation, key: exp.Expr) -> None:
        # A branch's values may be converted on the way, which could change what a function makes of them.
        if not isinstance(key, exp.Column) or key.name not in node.named_selects:
            raise _NotLocalError("the partition column is computed after a UNION")
        at = node.named_selects.index(key.name)
        for branch in (node.this, node.expression):
            names = branch.named_selects
            if "*" in names or len(names) != len(branch.selects) or len(set(names)) < len(names):
                raise _NotLocalError("the columns of a UNION can't be told apart")
            self.query(branch, key if node.args.get("by_name") else exp.column(names[at], quoted=True))

    def _select(self, node: exp.Select, key: exp.Expr) -> None:
        if any(value for clause, value in node.args.items() if clause not in _KNOWN_CLAUSES) or node.is_star:
            raise _NotLocalError("its SQL can't be analysed")
        _simplify_using(node)
        key = _in_source_terms(key, node)
        if key.find(exp.AggFunc, exp.Window, exp.Query, exp.Explode, exp.Unnest):
            raise _NotLocalError("the partition column is computed from many rows")
        _check_grouping(node, key, self.stored)
        names = {column.table for column in key.find_all(exp.Column)}
        joins = node.args.get("joins") or []
        sources = [node.args["from_"].this, *(join.this for join in joins)] if node.args.get("from_") else []
        at = next((at for at, source in enumerate(sources) if {source.alias_or_name} == names - {""} == names), None)
        if at is None:
            raise _NotLocalError("the partition column does not come from one table")
        if any(join.side in ("RIGHT", "FULL") or join.method in ("POSITIONAL", "NATURAL") for join in joins):
            raise _NotLocalError("it has a right, full, natural or positional join")
        if at and (joins[at - 1].side or joins[at - 1].method or joins[at - 1].kind in ("SEMI", "ANTI")):
            raise _NotLocalError("the partition column is on the optional side of a join")
        self.query(sources[at], _unqualified(key))
        for other, twin in _equated(joins, key, at):
            if sources[other].alias_or_name == twin.table:
                self.query(sources[other], _unqualified(twin))
        for source, twin in (*_correlated(node, key), *_sought_in(node, key)):
            self.query(source, _unqualified(twin))


def _simplify_using(select: exp.Select) -> None:
    """sqlglot spells a USING column as a COALESCE of both sides. After an inner or left join, that is the first."""
    equal = {
        (test.this, test.expression)
        for join in select.args.get("joins") or ()
        for test in _conditions(join)
        if isinstance(test, exp.EQ) and test.expression.text("table") == join.this.alias_or_name
    }
    for found in reversed(list(select.find_all(exp.Coalesce))):
        if found.parent_select is select and all((found.this, other) in equal for other in found.expressions):
            found.replace(found.this)


def _conditions(join: exp.Join) -> list[exp.Expr]:
    return _conjuncts(join.args.get("on"))


def _filters(select: exp.Select) -> list[exp.Expr]:
    return _conjuncts(where.this) if (where := select.args.get("where")) else []


def _conjuncts(condition: exp.Expr | None) -> list[exp.Expr]:
    return list(condition.flatten()) if isinstance(condition, exp.And) else [condition] if condition else []


def _in_source_terms(key: exp.Expr, select: exp.Select) -> exp.Expr:
    def definition(node: exp.Expr) -> exp.Expr:
        if not isinstance(node, exp.Column):
            return node
        found = [column for column in select.selects if column.alias_or_name == node.name]
        names = [column.alias_or_name for column in select.selects]
        # DuckDB numbers a name that is given twice, and the result may be another column's name.
        if len(found) != 1 or names.count(re.sub(r"(_\d+)+$", "", node.name)) > 1:
            raise _NotLocalError(f"the column {node.name} can't be traced")
        if any(earlier.find(exp.Explode, exp.Unnest) for earlier in select.selects[: found[0].index]):
            raise _NotLocalError(f"an UNNEST before {node.name} may give any number of columns")
        inner = found[0].unalias().copy()
        return inner if isinstance(inner, exp.Column) or node.parent is None else exp.Paren(this=inner)

    return key.copy().transform(definition)


def _unqualified(key: exp.Expr) -> exp.Expr:
    return key.copy().transform(lambda node: exp.column(node.this) if isinstance(node, exp.Column) else node)


def _check_grouping(select: exp.Select, key: exp.Expr, stored: set[str]) -> None:
    """A plain GROUP BY needs no check: SQL itself makes the key a function of the grouped columns."""
    if (group := select.args.get("group")) and group.find(exp.Rollup, exp.Cube, exp.GroupingSets):
        raise _NotLocalError("it has totals across partitions")
    named = {window.name: window for window in select.args.get("windows") or ()}
    for window in select.find_all(exp.Window):
        if window.parent_select is select and window.arg_key != "windows":
            keys = window.args.get("partition_by") or named.get(window.alias, window).args.get("partition_by")
            if not _determined(key, _unambiguous(keys or [], select, stored)):
                raise _NotLocalError("a window spans partitions")
    on = (distinct := select.args.get("distinct")) and distinct.args.get("on")
    if on and not _determined(key, _unambiguous(on.expressions if isinstance(on, exp.Tuple) else [on], select, stored)):
        raise _NotLocalError("DISTINCT ON spans partitions")


def _unambiguous(keys: Sequence[exp.Expr], select: exp.Select, stored: set[str]) -> list[exp.Expr]:
    """Aliases are replaced by what they stand for. A name that is both a column and another's alias is left out."""
    aliases = {column.alias_or_name: column.unalias() for column in select.selects}
    below = stored | {alias.alias for alias in select.find_all(exp.Alias) if alias.parent is not select}
    below |= {column.name for alias in select.find_all(exp.TableAlias) for column in alias.columns}

    def is_clear(part: exp.Column) -> bool:
        meant = aliases.get(part.name, part)
        if part.table:
            return meant == part
        return part.name not in below or (isinstance(meant, exp.Column) and meant.name == part.name)

    resolved = [aliases.get(key.name, key) if isinstance(key, exp.Column) and not key.table else key for key in keys]
    return [
        key for key, written in zip(resolved, keys, strict=True) if all(map(is_clear, written.find_all(exp.Column)))
    ]


def _determined(key: exp.Expr, by: Sequence[exp.Expr]) -> bool:
    return key in by or (not isinstance(key, exp.Column) and all(_determined(c, by) for c in key.iter_expressions()))


def _equated(joins: Sequence[exp.Join], key: exp.Expr, at: int) -> Iterator[tuple[int, exp.Column]]:
    """The other sources whose rows meet only rows of one partition, each with its column for the key."""
    for number, join in enumerate(joins, 1):
        tests = _conditions(join) if isinstance(key, exp.Column) else []
        if join.method == "ASOF" and all(isinstance(test, exp.EQ) for test in tests):
            # It was written with USING, whose last column is the inequality.
            tests = tests[:-1]
        for test in tests:
            if twin := _twin(test, key):
                if number > at:
                    yield number, twin
                elif number == at == 1:
                    yield 0, twin


def _twin(test: exp.Expr, key: exp.Expr) -> exp.Column | None:
    """The column that a test requires to equal the key, if it is of that form."""
    sides = [test.this, test.expression] if isinstance(test, exp.EQ) and isinstance(key, exp.Column) else []
    return twin if key in sides and isinstance(twin := sides[1 - sides.index(key)], exp.Column) else None


def _correlated(select: exp.Select, key: exp.Expr) -> Iterator[tuple[exp.Expr, exp.Column]]:
    """The sources of those subqueries, as in NOT EXISTS, that keep only rows with the key of the row outside."""
    for inner in (own for part in (*select.selects, *_filters(select)) for own in part.find_all(exp.Select)):
        if inner.parent_select is select and inner.args.get("from_") and not inner.args.get("joins"):
            source = inner.args["from_"].this
            twins = filter(None, (_twin(test, key) for test in _filters(inner)))
            if twin := next((own for own in twins if own.table == source.alias_or_name != key.text("table")), None):
                yield source, twin


def _sought_in(select: exp.Select, key: exp.Expr) -> Iterator[tuple[exp.Expr, exp.Column]]:
    """The subqueries in which a filter must find the key. Under NOT IN, one NULL would reach every partition."""
    for test in _filters(select) if isinstance(key, exp.Column) else ():
        if isinstance(test, exp.In) and test.this == key and (query := test.args.get("query")):
            yield from ((query, exp.column(name, quoted=True)) for name in query.named_selects[:1])
