"""The load statements, written once as sqlglot trees. A dialect chooses among their forms, and compares values.

A stage is given as SQL text, and called `s`. The table is `t`.
"""

from collections.abc import Iterable, Mapping, Sequence
from functools import reduce
from typing import Any

from sqlglot import exp

from eltkit.targets.relational.dialect import Dialect

Tree = Any


def _raw(sql: str) -> Tree:
    return exp.Var(this=sql)


def _name(name: str) -> Tree:
    return exp.to_identifier(name, quoted=True)


def _columns(names: Iterable[str], alias: str | None = None) -> list[Tree]:
    return [exp.Column(this=_name(name), table=_raw(alias) if alias else None) for name in names]


def _table(sql: str, alias: str | None = None) -> Tree:
    return exp.Table(this=_raw(sql), alias=exp.TableAlias(this=exp.to_identifier(alias)) if alias else None)


def _all(*conditions: Tree) -> Tree:
    given = [condition for condition in conditions if condition is not None]
    return reduce(lambda left, right: exp.And(this=left, expression=right), given)


def _select(columns: Sequence[Tree], source: Tree, condition: Tree = None) -> Tree:
    where = condition and exp.Where(this=condition)
    return exp.Select(expressions=list(columns), from_=exp.From(this=source), where=where)


def _exists(source: Tree, condition: Tree) -> Tree:
    return exp.Exists(this=_select([exp.Literal.number(1)], source, condition))


class Statements:
    """The load statements for one table. `types` has each column that eltkit fills, under the table's spelling."""

    def __init__(self, dialect: Dialect, table: str, name: str, types: Mapping[str, str], key: Sequence[str]) -> None:
        self.dialect, self.table, self.types, self.key = dialect, table, types, key
        # The columns that an INSERT may fill, and that no UPDATE may name.
        self.unchangeable: Sequence[str] = ()
        # What a DELETE calls the table, and the stage beside it.
        self.deleted = "t" if dialect.delete_alias else dialect.quote(name)
        self._beside = "s" if dialect.delete_alias or name != "s" else "staged"

    def insert(self, staged: str, *, only_new: bool = False) -> str:
        new = exp.Not(this=_exists(_table(self.table, "t"), self._same(self.key, "s", "t"))) if only_new else None
        return self._insert(_select(_columns(self.types), _table(staged, "s"), new))

    def insert_lacking(self, staged: str, stored: str | None = None) -> str:
        """Add the staged rows that the table, or the part of it that is `stored`, has too few copies of."""
        return self._insert(self._beyond(staged, stored or self.table))

    def beyond(self, source: str, other: str, ignoring: str | None = None) -> str:
        """The rows of `source` that `other` has too few copies of."""
        return self._sql(self._beyond(source, other, ignoring))

    def update(self, staged: str) -> str | None:
        """Overwrite the rows that differ. None if there is no column that it could change."""
        if not (others := [name for name in self.types if name not in (*self.key, *self.unchangeable)]):
            return None
        return self._update(staged, others, _all(self._same(self.key, "s", "t"), self._differ(others, "s", "t")))

    def _update(self, staged: str, names: Sequence[str], changed: Tree) -> str:
        changes = [
            exp.EQ(this=own, expression=new) for own, new in zip(_columns(names), _columns(names, "s"), strict=True)
        ]
        table, stage = _table(self.table, "t"), _table(staged, "s")
        if self.dialect.joins_in_changes:
            return self._sql(
                exp.Update(this=table, expressions=changes, from_=exp.From(this=stage), where=exp.Where(this=changed))
            )
        source = _select(_columns(self.types, "s"), stage).join(exp.Join(this=table.copy(), on=changed)).subquery("s")
        overwrite = exp.When(matched=True, then=exp.Update(expressions=changes))
        on = exp.Paren(this=self._same(self.key, "s", "t"))
        return self._sql(exp.Merge(this=table, using=source, on=on, whens=exp.Whens(expressions=[overwrite])))

    def delete(self, condition: str | None = None) -> str:
        """`condition` calls the table `self.deleted`."""
        return self._delete(condition and _raw(condition))

    def delete_matching(self, staged: str, names: Sequence[str], *, nulls_match: Sequence[str] = ()) -> str:
        """Delete the rows that equal a staged one in `names`, and also in `nulls_match`, where NULL equals NULL."""
        stage, s, t = _table(staged, self._beside), self._beside, self.deleted
        same = _all(
            self._same(names, s, t) if names else None,
            exp.EQ(this=exp.case().when(self._differ(nulls_match, s, t), "1").else_("0"), expression=_raw("0"))
            if nulls_match
            else None,
        )
        return self._delete(same, stage) if self.dialect.joins_in_changes else self._delete(_exists(stage, same))

    def delete_missing(self, staged: str, only: str | None) -> str:
        staged_too = _exists(_table(staged, self._beside), self._same(self.key, self._beside, self.deleted))
        return self._delete(_all(only and _raw(only), exp.Not(this=staged_too)))

    def first_missing(self, staged: str) -> str:
        """A key of the table that the stage lacks."""
        return self._first(exp.Not(this=_exists(_table(staged, "s"), self._same(self.key, "s", "t"))))

    def first_clash(self, staged: str, names: Sequence[str]) -> str:
        """A key under which the table and the stage differ in `names`."""
        same = _all(self._same(self.key, "s", "t"), self._differ(names, "s", "t"))
        return self._first(_exists(_table(staged, "s"), same))

    def repeated_keys(self, source: str) -> str:
        keyed = _all(*(exp.Not(this=column.is_(exp.null())) for column in _columns(self.key)))
        groups = _select(_columns(self.key), _table(source, "t"), keyed).group_by(*self._grouped(self.key))
        return self._sql(groups.having("COUNT(*) > 1"))

    def distinct(self, source: str) -> str:
        return self._sql(_select(_columns(self.types), _table(source, "t")).group_by(*self._grouped(self.types)))

    def under_keys(self, staged: str) -> str:
        """The table's rows that have one of the staged keys, none of which is repeated."""
        keyed = exp.Join(this=_table(staged, "s"), on=self._same(self.key, "s", "t"))
        return self._sql(_select(_columns(self.types, "t"), _table(self.table, "t")).join(keyed))

    def _grouped(self, names: Iterable[str]) -> list[Tree]:
        dialect = self.dialect
        return [_raw(part) for name in names for part in dialect.grouped(dialect.quote(name), self.types[name])]

    def _first(self, condition: Tree) -> str:
        """It has no LIMIT, under which Postgres would count on an early match, and try every pair of rows."""
        key, number = _columns(self.key, "t"), self.dialect.fold("eltkit_number")
        # Not every type can be sorted, and any order will do.
        order = exp.Order(expressions=[exp.case().when(key[0].is_(exp.null()), "1").else_("0")])
        numbered = exp.alias_(exp.Window(this=exp.RowNumber(), order=order), number, quoted=True)
        found = _select([*key, numbered], _table(self.table, "t"), condition).subquery("found")
        return self._sql(_select(_columns(self.key), found, _columns([number])[0].eq(1)))

    def _beyond(self, source: str, other: str, ignoring: str | None = None) -> Tree:
        """EXCEPT ALL, which Redshift and Oracle 19c lack."""
        names, compared = list(self.types), [name for name in self.types if name != ignoring]
        side, copy, copies = (self.dialect.fold(f"eltkit_{name}") for name in ("side", "copy", "copies"))
        ours, theirs = (
            _select([*_columns(names), exp.alias_(_raw(mark), side, quoted=True)], _table(rows, "u"))
            for mark, rows in (("0", source), ("1", other))
        )
        order = exp.Order(expressions=_columns([ignoring or side]))
        numbers = {
            copy: exp.Window(
                this=exp.RowNumber(), partition_by=[*self._grouped(compared), *_columns([side])], order=order
            ),
            copies: exp.Window(this=exp.Sum(this=_columns([side])[0]), partition_by=self._grouped(compared)),
        }
        counted = _select(
            [*_columns([*names, side]), *(exp.alias_(value, name, quoted=True) for name, value in numbers.items())],
            exp.union(ours, theirs, distinct=False).subquery("sides"),
        )
        at_side, at_copy, at_copies = _columns([side, copy, copies])
        return _select(_columns(names), counted.subquery("counted"), _all(at_side.eq(0), at_copy > at_copies))

    def _insert(self, query: Tree) -> str:
        into = exp.Schema(this=_table(self.table), expressions=[_name(name) for name in self.types])
        return self._sql(exp.Insert(this=into, expression=_raw(self.dialect.overriding + self._sql(query))))

    def _delete(self, condition: Tree, using: Tree = None) -> str:
        table = _table(self.table, "t" if self.dialect.delete_alias else None)
        return self._sql(exp.Delete(this=table, using=using and [using], where=condition and exp.Where(this=condition)))

    def _pairs(self, names: Iterable[str], left: str, right: str) -> list[tuple[str, str, str]]:
        quote = self.dialect.quote
        return [(f"{left}.{quote(name)}", f"{right}.{quote(name)}", self.types[name]) for name in names]

    def _same(self, names: Iterable[str], left: str, right: str) -> Tree:
        return _all(*(_raw(self.dialect.same(*pair)) for pair in self._pairs(names, left, right)))

    def _differ(self, names: Iterable[str], left: str, right: str) -> Tree:
        return exp.Paren(this=_raw(self.dialect.differ(self._pairs(names, left, right))))

    def _sql(self, tree: Tree) -> str:
        return str(tree.sql(dialect=self.dialect.sqlglot_name, copy=False))


class JoiningStatements(Statements):
    """The statements of a database whose DELETE names an alias from its FROM clause, as in MySQL and SQL Server."""

    def _delete(self, condition: Tree, using: Tree = None) -> str:
        if not condition:
            return f"DELETE FROM {self.table}"
        beside = f", {self._sql(using)}" if using else ""
        return f"DELETE t FROM {self.table} AS t{beside} WHERE {self._sql(condition)}"
