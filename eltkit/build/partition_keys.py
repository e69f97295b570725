"""Finding the columns that partition a table model, and the SQL that picks the partitions which a change reaches."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import duckdb

from eltkit.engine.engine import Engine
from eltkit.project.names import TableName
from eltkit.sql.analysis.dependencies import PartitionKeys
from eltkit.sql.analysis.tokens import tokenize
from eltkit.sql.text import all_of, qualified, quote
from eltkit.sql.types import TEXT, Column, family, is_discrete

# Any subset of the columns gives a right result, and a few give partitions that are fine enough.
_MOST_TRACED, _MOST_USED = 40, 6


def find_keys(
    engine: Engine, sql: str, views: Mapping[str, str], tables: Iterable[TableName], fingerprint: str | None
) -> PartitionKeys:
    """Try each of the query's columns as the partition column. Call it outside a transaction."""
    # Only now, since sqlglot is slow to import.
    from eltkit.sql.analysis.locality import localities

    columns = [column for column in engine.describe(f"({sql}\n)") if is_discrete(column.type)]
    # Times come first, since rows tend to be stored in their order. Text is the slowest to compare.
    columns = sorted(columns, key=lambda column: (family(column.type) != "moment", column.type == TEXT))[:_MOST_TRACED]
    stored = {table: [name for name, _ in engine.state(table).columns] for table in tables}
    traced = localities(sql, [name for name, _ in columns], views, stored)
    found = PartitionKeys(fingerprint=fingerprint)
    for table in stored:
        for column, locality in zip(columns, traced, strict=True):
            keys = list(dict.fromkeys(locality.keys.get(table.id, ())))
            if keys and all(_is_key(engine, table, key, column) for key in keys):
                found.keys.setdefault(table.id, {})[column.name] = keys
        if table.id not in found.keys:
            reasons = (locality.reasons.get(table.id, "") for locality in traced)
            # The step that mixes rows says more than that some column is no key.
            telling = next((reason for reason in reasons if reason and "column" not in reason), "")
            found.reasons[table.id] = "" if "does not come from" in telling else telling
    return found


def type_of_key(engine: Engine, table: TableName, key: str) -> str | None:
    """None unless it can be worked out from one row. Call it outside a transaction."""
    try:
        # WHERE refuses an aggregate.
        return engine.describe(f"(SELECT {key} FROM {qualified(table)} WHERE ({key}) IS NULL)")[0].type
    except duckdb.Error:
        return None


def _is_key(engine: Engine, table: TableName, key: str, column: Column) -> bool:
    # Values of another type may be equal without being the same.
    used = _types_in(key, engine.state(table).columns)
    return all(map(is_discrete, used)) and type_of_key(engine, table, key) == column.type


def _types_in(key: str, columns: Sequence[Sequence[str]]) -> list[str]:
    words = {token.text.lower() for token in tokenize(key)}
    return [type for name, type in columns if quote(name.lower()) in words]


def values_of(keys: Mapping[str, Sequence[str]], rows: str) -> str:
    """A query for the partitions that these input rows reach. At most one of the columns may have several keys."""
    # A row for which a key can't be worked out was filtered away, or fails the model anyhow.
    return " UNION ALL ".join(
        f"SELECT {', '.join(f'try({own[at % len(own)]}) AS {quote(name)}' for name, own in keys.items())} FROM ({rows})"
        for at in range(max(map(len, keys.values())))
    )


def chosen(keys: Mapping[str, Sequence[str]]) -> dict[str, Sequence[str]]:
    """Those of a table's keys to partition by. A table that is read twice may have two keys for a column."""
    single = [(name, own) for name, own in keys.items() if len(own) == 1]
    return dict(single[:_MOST_USED] or list(keys.items())[:1])


@dataclass(frozen=True)
class Scope:
    """Some partitions of a result. The temporary table `values` has a row for each, in the `columns` that name it."""

    columns: Sequence[str]
    values: str

    def _matching(self, keys: Mapping[str, str], join: str) -> str:
        # The values get names that no key can mean.
        names = ", ".join(f'{quote(name)} AS "#key {at}"' for at, name in enumerate(keys))
        same = all_of(f'({key}) IS NOT DISTINCT FROM "#key {at}"' for at, key in enumerate(keys.values()))
        return f'{join} JOIN (SELECT {names} FROM {self.values}) "#scope" ON {same}'

    def within(self, rows: str) -> str:
        return f"(FROM {rows} {self._matching({name: quote(name) for name in self.columns}, 'SEMI')})"

    def outside(self, rows: str) -> str:
        return f"(FROM {rows} {self._matching({name: quote(name) for name in self.columns}, 'ANTI')})"

    def input_rows(self, engine: Engine, table: TableName, keys: Mapping[str, Sequence[str]]) -> str | None:
        """A query for those of an input's rows that can reach these partitions, if its `keys` can tell."""
        if not (own := {name: keys[name][0] for name in self.columns if len(keys.get(name, ())) == 1}):
            return None
        computed = {name: key for name, key in own.items() if len(tokenize(key)) > 1}
        rows = f"(FROM {qualified(table)} WHERE {all_of(self._ranges(engine, table, computed))})"
        return f"FROM {rows} {self._matching(own | {name: f'try({key})' for name, key in computed.items()}, 'SEMI')}"

    def _ranges(self, engine: Engine, table: TableName, keys: Mapping[str, str]) -> Iterable[str]:
        """DuckDB skips the blocks of rows whose times rule out a range of days or months, but not a list of them."""
        for name, key in keys.items():
            if {family(type) for type in _types_in(key, engine.state(table).columns)} == {"moment"}:
                column = quote(name)
                ends = f"min({column})::VARCHAR, max({column})::VARCHAR, typeof(min({column}))"
                low, high, type, known = engine.rows(f"SELECT {ends}, bool_and({column} NOT NULL) FROM {self.values}")[
                    0
                ]
                if known and family(type) in ("moment", "number"):
                    yield f"({key}) BETWEEN '{low}'::{type} AND '{high}'::{type}"
