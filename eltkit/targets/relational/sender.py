"""Getting the engine's rows into the target, in the types of the table's own columns."""

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING

import pyarrow as pa
from duckdb import DuckDBPyRelation

from eltkit.project.names import FILE_ID
from eltkit.sql.text import listed, quote
from eltkit.sql.types import TEXT, Column, holds
from eltkit.targets.base import Delivery, TableRefusedError
from eltkit.targets.batching import batch_rows
from eltkit.targets.fitting import find_lossy_value, fitted
from eltkit.targets.relational.connection import Connection, TableInfo
from eltkit.targets.relational.dialect import TypeMapping
from eltkit.targets.relational.sizes import measure

if TYPE_CHECKING:
    from eltkit.targets.relational.statements import Statements

BATCH_ROWS = 1 << 15
TypeMappings = dict[Column, TypeMapping]


class Sender:
    def __init__(self, connection: Connection, table: TableInfo, delivery: Delivery) -> None:
        self.connection, self.dialect, self.table, self.delivery = connection, connection.dialect, table, delivery
        self.sql = self.dialect.qualified(table.name)
        self.warnings: list[str] = []
        self.last_staged = 0
        # Whether this publish made the table. Until the commit, it is not there for anyone to read or to mend.
        self.is_new = False

    @cached_property
    def statements(self) -> "Statements":
        # Only now, since sqlglot takes a tenth of a second to import, and a plain COPY has no use for it.
        from eltkit.targets.relational.statements import Statements

        types = {name: self.table.columns[name] for name in self.names()}
        return Statements(self.dialect, self.sql, self.table.name.name, types, self.names(self.delivery.key))

    def names(self, names: Sequence[str] | None = None) -> list[str]:
        """The engine's column names, or some of them, as the table spells them."""
        wanted = [name for name, _ in self.delivery.columns] if names is None else names
        return [self.table.column(name) or name for name in wanted]

    def insert(self, rows: DuckDBPyRelation) -> int:
        return self.connection.execute(self.statements.insert(self.stage(rows)))

    def stage(self, rows: DuckDBPyRelation) -> str:
        """Put rows in a temporary table, in place of any sent before. Returns SQL that reads them."""
        return self._stage(rows, self.checked_routes(rows))

    def _stage(self, rows: DuckDBPyRelation, routes: TypeMappings) -> str:
        name = self.empty_stage(routes)
        self.last_staged = self.connection.load(name, self.batches(rows, routes), self.delivery.storage.copy_options)
        return self.reading(name, routes)

    def empty_stage(self, routes: TypeMappings) -> str:
        return self.connection.new_stage(self.stage_columns(routes))

    def stage_columns(self, routes: TypeMappings) -> str:
        return ", ".join(
            f"{self.dialect.quote(self.own(column))} {way.staged_as or self.type_of(column)}"
            for column, way in routes.items()
        )

    def reading(self, stage: str, routes: TypeMappings) -> str:
        if not any(way.staged_as for way in routes.values()):
            return self.dialect.quote(stage)
        return f"(SELECT {self.stored_values(routes)} FROM {self.dialect.quote(stage)})"

    def stored_values(self, routes: TypeMappings) -> str:
        names = [(self.dialect.quote(self.own(column)), way) for column, way in routes.items()]
        return ", ".join(f"{way.store.format(name)} AS {name}" if way.staged_as else name for name, way in names)

    def routes(self, names: Sequence[str]) -> TypeMappings:
        columns, routes = {column.name.lower(): column for column in self.delivery.columns}, {}
        for column in (columns[name.lower()] for name in names):
            if not (way := self.dialect.route(column.type, self.type_of(column))):
                raise self.refusal(column, f"eltkit can't tell whether {column.type} values would arrive exactly")
            if self.delivery.query:
                # The engine sees none of the values, so the column must have room for any.
                roomy = holds(way.room.type, column.type) and way.room.decimals is None
                if not (roomy or self.dialect.made_for(column.type, self.type_of(column))):
                    raise self.refusal(column, f"it could round the {column.type} values of a model that runs there")
                way = TypeMapping(way.room)
            routes[column] = way
        return routes

    def checked_routes(self, rows: DuckDBPyRelation) -> TypeMappings:
        routes, from_files = self.routes(rows.columns), self.delivery.from_files and FILE_ID in rows.columns
        if misfit := find_lossy_value(
            rows, [(column, way.room) for column, way in routes.items()], from_files=from_files
        ):
            shown = repr(misfit.value[:80])
            raise self.refusal(misfit.column, f"it can't hold {shown} exactly", by_rows=True, file_id=misfit.file_id)
        return routes

    def check_key(self) -> None:
        """Texts that differ in the engine, such as 7 and 007, may be one value in a DBA's column."""
        routes = self.routes(self.delivery.key) if self.delivery.unique and not self.delivery.query else {}
        blurred = [c for c, way in routes.items() if c.type == TEXT and (way.room.type != TEXT or way.back != "{0}")]
        if not blurred:
            return
        stored = [way.back.format(way.send.format(fitted(column, way.room))) for column, way in routes.items()]
        # Values that don't fit at all are refused later, with their file.
        rows = self.delivery.everything.filter(" AND ".join(f"{value} IS NOT NULL" for value in stored))
        spelt = f"concat_ws(', ', {listed(self.delivery.key)})"
        for pair in (
            rows.aggregate(f"min({spelt}) a, max({spelt}) b", ", ".join(stored)).filter("a <> b").limit(1).fetchall()
        ):
            raise self.refusal(blurred[0], "it would make one key of {!r} and {!r}".format(*pair))

    def batches(self, rows: DuckDBPyRelation, routes: TypeMappings) -> pa.RecordBatchReader:
        sent = (f"{way.send.format(fitted(c, way.room))} AS {quote(self.own(c))}" for c, way in routes.items())
        return rows.project(", ".join(sent)).to_arrow_reader(batch_rows(self.delivery, BATCH_ROWS))

    def own(self, column: Column) -> str:
        return self.table.column(column.name) or column.name

    def type_of(self, column: Column) -> str:
        return self.table.columns[self.own(column)]

    def refusal(
        self, column: Column, problem: str, *, by_rows: bool = False, file_id: int | None = None
    ) -> TableRefusedError:
        own, present, size = (
            self.own(column),
            self.type_of(column),
            measure(self.dialect, self.delivery).get(column.name),
        )
        mend = not self.is_new and self.dialect.mend(self.sql, self.dialect.quote(own), present, column.type, size)
        advice = f"To make room, run in the target: {mend};" if mend else "Change the value or its type in a model."
        cause = f"the column {own} is {present}, and {problem}."
        return TableRefusedError(cause, advice=advice, by_rows=by_rows, file_id=file_id)
