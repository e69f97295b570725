"""How far an incremental database feed has read."""

import glob
import json
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

from eltkit.engine.changes import side_table, watermark_tables
from eltkit.engine.engine import Engine
from eltkit.project.names import TableName
from eltkit.sql import conversions
from eltkit.sql.text import all_of, listed, literal, qualified, quote
from eltkit.sql.types import TEXT


@dataclass(frozen=True)
class Candidate:
    """A value that becomes the watermark once no row can still be committed below it.

    `writers` are the source's transactions that were open at the time `seen`, if it could tell.
    """

    value: pa.Scalar
    seen: float
    writers: Collection[str] | None


class Watermark:
    """How far a database feed has read its source.

    Each pull starts at the `watermark`, which is kept behind the highest value, since rows may be committed late.

    So the engine keeps the edge: the rows already taken that the next pull will bring again. Rows with no value are
    among them.
    """

    def __init__(self, engine: Engine, table: TableName, feed: str, column: str, *, keyed: bool) -> None:
        self.engine, self.column, self._keyed = engine, column, keyed
        self._mark, self._edge, self._next = watermark_tables(table, feed)
        self.extracts, self.started = 0, False
        self.watermark: pa.Scalar | None = None
        self.candidate: Candidate | None = None
        if engine.kind(self._mark):
            extracts, name, value = self._read(self._mark)
            self.extracts, self.started = extracts.as_py(), name.as_py() == column.lower()
            self.watermark = value if self.started and value.is_valid else None
        if self.started and engine.kind(self._next):
            value, seen, writers = self._read(self._next)
            self.candidate = Candidate(value, seen.as_py(), json.loads(writers.as_py()))

    def _read(self, table: TableName) -> list[pa.Scalar]:
        return [column[0] for column in self.engine.connection.sql(f"FROM {qualified(table)}").to_arrow_table().columns]

    def copy_new_rows(self, pulled: Path, out: Path) -> int:
        """A row that is there twice, and was taken once, is taken once more.

        Without a key, an older row that has changed is not new: below the highest value, only further rows are taken.
        """
        rows, edge, column = _parquet(pulled), qualified(self._edge), quote(self.column)
        now = {name.lower(): type for name, type in self.engine.describe(rows)}
        then = {name.lower(): type for name, type in self.engine.describe(edge) if name.lower() in now}
        compared = [f"#value{at}" for at in range(len(then))]

        def numbered(source: str, types: Mapping[str, str], others: Mapping[str, str]) -> str:
            values = (
                f"{_comparable(name, types[name], others[name])} AS {quote(own)}"
                for name, own in zip(then, compared, strict=True)
            )
            copy = f'row_number() OVER (PARTITION BY {listed(compared)}) AS "#copy"'
            return f"(SELECT *, {copy} FROM (SELECT *, {', '.join(values)} FROM {source}))"

        added = [*compared, "#copy"]
        same = all_of(f"p.{name} IS NOT DISTINCT FROM e.{name}" for name in map(quote, added))
        sides = f"{numbered(rows, now, then)} p ANTI JOIN {numbered(edge, then, now)} e"
        query = f"SELECT * EXCLUDE ({listed(added)}) FROM {sides} ON {same}"
        if not self._keyed:
            column += "::VARCHAR" if then.get(self.column.lower()) != now[self.column.lower()] == TEXT else ""
            had, has = (
                f'(SELECT {column} AS "#value", count(*) AS "#count" FROM {own} GROUP BY 1)' for own in (edge, rows)
            )
            older = f'FROM {had} WHERE "#value" < (SELECT max({column}) FROM {edge})'
            gains = (
                f'SELECT "#value", b."#count" - a."#count" AS "#gain" FROM ({older}) a JOIN {has} b USING ("#value")'
            )
            query = (
                f'SELECT q.* FROM ({query}) q LEFT JOIN ({gains}) g ON q.{column} = g."#value" '
                f'QUALIFY coalesce(row_number() OVER (PARTITION BY q.{column}) <= g."#gain", true)'
            )
        return int(self.engine.value(f"COPY ({query}) TO {literal(out)} (FORMAT parquet)"))

    def advance(
        self, pulled: Path, watermark: pa.Scalar | None, candidate: Candidate | None, *, extracted: bool
    ) -> None:
        """Store the state after a pull. It has `extracted` a file, unless it brought nothing new."""
        engine, column = self.engine, quote(self.column)
        # The source may order text in its own way, so then all that was pulled is kept until the next pull.
        ordered = watermark is not None and not pa.types.is_string(watermark.type)
        with engine.transaction():
            mark = {"extracts": self.extracts + extracted, "name": self.column.lower(), "highest": watermark}
            self._write(self._mark, mark)
            highest = f"SELECT highest FROM {qualified(self._mark)}"
            if dict(engine.describe(f"(SELECT {column} AS value FROM {_parquet(pulled)})"))["value"] == TEXT:
                column = f"TRY_CAST({column} AS {engine.describe(f'({highest})')[0].type})"
            at_edge = f"coalesce({column} >= ({highest}), true)" if ordered else "true"
            engine.create(self._edge, "TABLE", f"AS FROM {_parquet(pulled)} WHERE {at_edge}")
            if candidate:
                writers = json.dumps(None if candidate.writers is None else list(candidate.writers))
                self._write(self._next, {"value": candidate.value, "seen": candidate.seen, "writers": writers})
            else:
                engine.drop(self._next)

    def resume(self, extracts: Sequence[Path], count: int, key: Sequence[str]) -> None:
        """Take in extracts that another engine pulled, oldest first and `count` in all. Call it in a transaction."""
        sources = [*([qualified(self._edge)] if self.started else []), *map(_parquet, extracts)]
        if sources:
            taken = " UNION ALL BY NAME ".join(f'SELECT *, {at} AS "#age" FROM {own}' for at, own in enumerate(sources))
            names = {name.lower() for name, _ in self.engine.describe(f"({taken})")}
            # A row that goes back to an earlier state has changed.
            has_key = key and names.issuperset(map(str.lower, key))
            latest = f' QUALIFY "#age" = max("#age") OVER (PARTITION BY {listed(key)})' if has_key else ""
            self.engine.create(self._edge, "TABLE", f'AS SELECT * EXCLUDE ("#age") FROM ({taken}){latest}')
            mark = {"extracts": max(count, self.extracts), "name": self.column.lower(), "highest": self.watermark}
            self._write(self._mark, mark)

    def _write(self, table: TableName, row: dict[str, object]) -> None:
        self.engine.connection.register("#row", pa.table({name: pa.array([value]) for name, value in row.items()}))
        try:
            self.engine.create(table, "TABLE", 'AS FROM "#row"')
        finally:
            self.engine.connection.unregister("#row")


def _comparable(name: str, type: str, other_type: str) -> str:
    """A column may have become text, to hold a value such as NaN. The source may then spell 10.0 as 10."""
    column = quote(name)
    if type == other_type or TEXT not in (type, other_type):
        return column
    if type != TEXT:
        return f"{column}::VARCHAR"
    conversion = conversions.between(TEXT, other_type)
    value = conversion.value(column)
    return f"CASE WHEN {conversion.exact(column, value)} THEN {value}::VARCHAR ELSE {column} END"


def _parquet(path: Path) -> str:
    return f"read_parquet({literal(glob.escape(str(path)))}, hive_partitioning = false)"


def forget_cursor(engine: Engine, table: TableName, feed: str) -> None:
    """Once the table has been dropped, the next pull starts from the beginning."""
    if engine.kind(mark := side_table("cursor", TableName(table.id, feed))):
        engine.execute(f"UPDATE {qualified(mark)} SET name = ''")
