"""How far an incremental database feed has read."""

import glob
from datetime import datetime
from pathlib import Path

import pyarrow as pa

from eltkit.engine.changes import side_table
from eltkit.engine.engine import Engine
from eltkit.project.names import TableName
from eltkit.sql.text import all_of, listed, literal, qualified, quote

_OVERLAP = "10 MINUTES"


class Cursor:
    """Each pull starts at the `last` value, not after it, since more rows may have come with that value.

    So the engine keeps the edge: the rows already taken that the next pull will bring again. Rows with no value
    are among them.

    A row is stamped before it is committed, so it can appear behind the latest time. If the rows are `keyed`, which
    makes a second look at one harmless, `last` is kept a little behind.
    """

    def __init__(self, engine: Engine, table: TableName, feed: str, column: str, *, keyed: bool) -> None:
        self.engine, self.column, self._keyed = engine, column, keyed
        self._mark, self._edge = (side_table(kind, TableName(table.id, feed)) for kind in ("cursor", "edge"))
        self.extracts, self.started, self.last = 0, False, None
        if engine.kind(self._mark):
            self.extracts, name, last = engine.rows(f"FROM {qualified(self._mark)}")[0]
            self.started = name == column.lower()
            self.last = last if self.started else None

    @property
    def _at_edge(self) -> str:
        column = quote(self.column)
        last = f"(SELECT highest FROM {qualified(self._mark)})"
        # Only times have a width, since the source may order text in its own way.
        width = f" OR {column} > {last} AND {column} <= (SELECT max({column}) FROM {qualified(self._edge)})"
        return f"coalesce({column} = {last}{width * isinstance(self.last, datetime)}, {column} IS NULL)"

    def copy_new_rows(self, pulled: Path, out: Path) -> int:
        """A row that is there twice, and was taken once, is taken once more."""
        rows, edge = _parquet(pulled), qualified(self._edge)
        now = {name.lower() for name, _ in self.engine.describe(rows)}
        common = [name for name, _ in self.engine.describe(edge) if name.lower() in now]
        numbered = f'SELECT *, row_number() OVER (PARTITION BY {listed(common)}) AS "#copy" FROM'
        same = all_of(f"p.{name} IS NOT DISTINCT FROM e.{name}" for name in map(quote, [*common, "#copy"]))
        query = (
            f'SELECT * EXCLUDE ("#copy") FROM ({numbered} {rows} WHERE {self._at_edge}) p '
            f"ANTI JOIN ({numbered} {edge}) e ON {same} UNION ALL FROM {rows} WHERE NOT {self._at_edge}"
        )
        return int(self.engine.value(f"COPY ({query}) TO {literal(out)} (FORMAT parquet)"))

    def advance(self, pulled: Path, highest: pa.ChunkedArray) -> None:
        engine = self.engine
        engine.connection.register("#highest", pa.table({"highest": highest}))
        try:
            with engine.transaction():
                # If the newest rows have been deleted, the cursor must not go back over older ones.
                if self.last is not None and not engine.value(
                    f"SELECT count({quote(self.column)}) FROM {_parquet(pulled)}"
                ):
                    source = qualified(self._mark)
                else:
                    source = '"#highest"'
                timed, value = pa.types.is_timestamp(highest.type), "highest"
                if timed and self._keyed and source == '"#highest"':
                    before = "NULL" if self.last is None else f"(SELECT highest FROM {qualified(self._mark)})"
                    value = f"greatest(highest - INTERVAL {_OVERLAP}, {before})"
                mark = f"{self.extracts + 1} AS extracts, {literal(self.column.lower())} AS name, {value} AS highest"
                engine.create(self._mark, "TABLE", f"AS SELECT {mark} FROM {source}")
                column, last = quote(self.column), f"(SELECT highest FROM {qualified(self._mark)})"
                at_edge = f"coalesce({column} {'>=' if timed else '='} {last}, {column} IS NULL)"
                engine.create(self._edge, "TABLE", f"AS FROM {_parquet(pulled)} WHERE {at_edge}")
        finally:
            engine.connection.unregister("#highest")


def _parquet(path: Path) -> str:
    return f"read_parquet({literal(glob.escape(str(path)))}, hive_partitioning = false)"


def forget_cursor(engine: Engine, table: TableName, feed: str) -> None:
    """Once the table has been dropped, the next pull starts from the beginning."""
    if engine.kind(mark := side_table("cursor", TableName(table.id, feed))):
        engine.execute(f"UPDATE {qualified(mark)} SET name = ''")
