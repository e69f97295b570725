"""Getting the engine's rows into Postgres, in the types of the table's own columns."""

from collections.abc import Sequence
from itertools import count

from duckdb import DuckDBPyRelation

from eltkit.project.names import FILE_ID
from eltkit.sql.text import listed, qualified, quote
from eltkit.sql.types import Column, family
from eltkit.targets.base import Delivery, TableRefusedError
from eltkit.targets.fitting import find_misfit, fitted
from eltkit.targets.postgres.catalog import Found
from eltkit.targets.postgres.connection import Connection
from eltkit.targets.postgres.types import Route, natural, route

_BATCH_ROWS = 1 << 15
_stages = count(1)


class Sender:
    def __init__(self, connection: Connection, table: Found, delivery: Delivery) -> None:
        self.connection, self.table, self.delivery = connection, table, delivery
        self.sql = qualified(table.name)

    def names(self, names: Sequence[str] | None = None) -> list[str]:
        """The engine's column names, or some of them, as the table spells them."""
        wanted = [name for name, _ in self.delivery.columns] if names is None else names
        return [self.table.column(name) or name for name in wanted]

    def insert(self, rows: DuckDBPyRelation) -> int:
        routes = self._routes(rows)
        if any(way.as_text for way in routes.values()):
            names = listed(self.names())
            return self.connection.execute(
                f"INSERT INTO {self.sql} ({names}) SELECT {names} FROM {self._stage(rows, routes)} s"
            )
        return self.connection.copy(self.table.name, self._project(rows, routes).to_arrow_reader(_BATCH_ROWS))

    def stage(self, rows: DuckDBPyRelation) -> str:
        """Put rows in a temporary table. Returns a subquery on it, with its row ids as `"#row"`."""
        return self._stage(rows, self._routes(rows))

    def _stage(self, rows: DuckDBPyRelation, routes: dict[Column, Route]) -> str:
        name = f"eltkit_stage_{next(_stages)}"
        columns = [
            (quote(own), self.table.columns[own], way)
            for own, way in zip(self.names(rows.columns), routes.values(), strict=True)
        ]
        definitions = ", ".join(f"{own} {'text' if way.as_text else type}" for own, type, way in columns)
        self.connection.execute(f"CREATE TEMP TABLE {name} ({definitions}) ON COMMIT DROP")
        self.connection.copy(name, self._project(rows, routes).to_arrow_reader(_BATCH_ROWS))
        casts = ", ".join(f"{own}::{type} AS {own}" if way.as_text else own for own, type, way in columns)
        return f'(SELECT ctid AS "#row", {casts} FROM pg_temp.{name})'

    def _routes(self, rows: DuckDBPyRelation) -> dict[Column, Route]:
        columns = {column.name.lower(): column for column in self.delivery.columns}
        routes = {}
        for column in (columns[name.lower()] for name in rows.columns):
            if not (way := route(column.type, self._type_of(column))):
                raise self._refusal(column, f"eltkit can't tell whether {column.type} values would arrive exactly")
            routes[column] = way
        from_files = self.delivery.from_files and FILE_ID in rows.columns
        if misfit := find_misfit(rows, [(column, way.room) for column, way in routes.items()], from_files=from_files):
            shown = repr(misfit.value[:80])
            raise self._refusal(misfit.column, f"it can't hold {shown} exactly", by_rows=True, file_id=misfit.file_id)
        # The driver would turn an infinite time into a finite one.
        if moments := [column for column in routes if family(column.type) == "moment"]:
            infinite = rows.aggregate(", ".join(f"bool_or(isinf({quote(name)}))" for name, _ in moments)).fetchall()[0]
            routes |= {
                c: Route(routes[c].room, as_text=True) for c, found in zip(moments, infinite, strict=True) if found
            }
        return routes

    def _project(self, rows: DuckDBPyRelation, routes: dict[Column, Route]) -> DuckDBPyRelation:
        values = [fitted(column, way.room) + "::VARCHAR" * way.as_text for column, way in routes.items()]
        return rows.project(
            ", ".join(f"{v} AS {quote(n)}" for v, n in zip(values, self.names(rows.columns), strict=True))
        )

    def _type_of(self, column: Column) -> str:
        return self.table.columns[self.names([column.name])[0]]

    def _refusal(
        self, column: Column, problem: str, *, by_rows: bool = False, file_id: int | None = None
    ) -> TableRefusedError:
        own, present = self.names([column.name])[0], self._type_of(column)
        wider = natural(column.type) if natural(column.type) != present else "text"
        mend = f"ALTER TABLE {self.sql} ALTER COLUMN {quote(own)} TYPE {wider} USING {quote(own)}::text::{wider};"
        message = f"the column {own} is {present}, and {problem}. To make room, run in the target: {mend}"
        return TableRefusedError(message, by_rows=by_rows, file_id=file_id)
