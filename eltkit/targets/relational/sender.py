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
from eltkit.targets.relational.definition import measure
from eltkit.targets.relational.dialect import TypeMapping

if TYPE_CHECKING:
    from eltkit.targets.relational.statements import Statements

BATCH_ROWS = 1 << 15
TypeMappings = dict[Column, TypeMapping]


class Sender:
    """Sends one delivery's rows to its table or to a stage, once it has checked that every value fits."""

    def __init__(self, connection: Connection, table: TableInfo, delivery: Delivery) -> None:
        self.connection, self.dialect, self.table, self.delivery = connection, connection.dialect, table, delivery
        self.sql = self.dialect.qualified(table.name)
        self.warnings: list[str] = []
        self.last_staged = 0
        # Whether this publish made the table. Until the commit, it is not there for anyone to read or to mend.
        self.is_new = False
        # The columns by which to sort the rows that are sent, if any.
        self.order: Sequence[str] = ()
        # The engine's columns by which the next stage is searched. Some databases join quickly only by an index.
        self.searched: Sequence[str] = delivery.key if delivery.unique else ()

    def statements_class(self) -> "type[Statements]":
        """What writes the load statements, in the forms that the database has."""
        # Only now, since sqlglot takes a tenth of a second to import, and a plain COPY has no use for it.
        from eltkit.targets.relational.statements import Statements

        return Statements

    @cached_property
    def statements(self) -> "Statements":
        types, key = {name: self.table.columns[name] for name in self.names()}, self.names(self.delivery.key)
        return self.statements_class()(self.dialect, self.sql, self.table.name.name, types, key)

    def names(self, names: Sequence[str] | None = None) -> list[str]:
        """The engine's column names, or some of them, as the table spells them."""
        wanted = [name for name, _ in self.delivery.columns] if names is None else names
        return [self.table.column(name) or name for name in wanted]

    def in_portion(self, alias: str) -> str | None:
        """What is true of the table's rows that the delivery speaks for. None if it speaks for all."""
        if not (portion := self.delivery.portion):
            return None
        name = self.names([FILE_ID])[0]
        file_id = f"{alias}.{self.dialect.quote(name)}"
        # An adopted table may keep the ids as text.
        plain = self.dialect.made_for("BIGINT", self.table.columns[name])
        return portion.condition(file_id if plain else f"CAST({file_id} AS DECIMAL(38,0))")

    @property
    def covered(self) -> str:
        """The table, or a subquery for the rows that the delivery speaks for."""
        return f"(SELECT * FROM {self.sql} part WHERE {own})" if (own := self.in_portion("part")) else self.sql

    def insert(self, rows: DuckDBPyRelation) -> int:
        return self.connection.execute(self.statements.insert(self.stage(rows)))

    def stage(self, rows: DuckDBPyRelation) -> str:
        """Put rows in a temporary table, in place of any sent before. Returns SQL that reads them."""
        return self._stage(rows, self.checked_mappings(rows))

    def _stage(self, rows: DuckDBPyRelation, mappings: TypeMappings) -> str:
        name = self.empty_stage(mappings)
        self.last_staged = self.connection.load(name, self.batches(rows, mappings), self.delivery.storage.copy_options)
        return self.reading(name, mappings)

    def empty_stage(self, mappings: TypeMappings) -> str:
        return self.connection.new_stage(self.stage_columns(mappings))

    def stage_columns(self, mappings: TypeMappings) -> str:
        return ", ".join(
            f"{self.dialect.quote(self.own(column))} {mapping.staged_as or self.type_of(column)}"
            for column, mapping in mappings.items()
        )

    def reading(self, stage: str, mappings: TypeMappings) -> str:
        if not any(mapping.staged_as for mapping in mappings.values()):
            return self.dialect.quote(stage)
        return f"(SELECT {self.stored_values(mappings)} FROM {self.dialect.quote(stage)})"

    def stored_values(self, mappings: TypeMappings) -> str:
        names = [(self.dialect.quote(self.own(column)), mapping) for column, mapping in mappings.items()]
        return ", ".join(
            f"{mapping.store.format(name)} AS {name}" if mapping.staged_as else name for name, mapping in names
        )

    def mappings(self, names: Sequence[str]) -> TypeMappings:
        columns, mappings = {column.name.lower(): column for column in self.delivery.columns}, {}
        for column in (columns[name.lower()] for name in names):
            if not (mapping := self.dialect.mapping_for(column.type, self.type_of(column))):
                raise self.refusal(column, f"eltkit can't tell whether {column.type} values would arrive exactly")
            if self.delivery.query:
                # The engine sees none of the values, so the column must have room for any.
                has_room = holds(mapping.limits.type, column.type) and mapping.limits.decimals is None
                if not (has_room or self.dialect.made_for(column.type, self.type_of(column))):
                    raise self.refusal(column, f"it could round the {column.type} values of a model that runs there")
                mapping = TypeMapping(mapping.limits)
            mappings[column] = mapping
        return mappings

    def checked_mappings(self, rows: DuckDBPyRelation) -> TypeMappings:
        mappings, from_files = self.mappings(rows.columns), self.delivery.from_files and FILE_ID in rows.columns
        if lossy := find_lossy_value(
            rows, [(column, mapping.limits) for column, mapping in mappings.items()], from_files=from_files
        ):
            shown = repr(lossy.value[:80])
            raise self.refusal(lossy.column, f"it can't hold {shown} exactly", by_rows=True, file_id=lossy.file_id)
        return mappings

    def check_key(self) -> None:
        """Refuse keys that differ in the engine, such as 7 and 007, but would be one value in a DBA's column."""
        mappings = self.mappings(self.delivery.key) if self.delivery.unique and not self.delivery.query else {}
        blurred = [
            c
            for c, mapping in mappings.items()
            if c.type == TEXT and (mapping.limits.type != TEXT or mapping.back != "{0}")
        ]
        if not blurred:
            return
        stored = [
            mapping.back.format(mapping.send.format(fitted(column, mapping.limits)))
            for column, mapping in mappings.items()
        ]
        # Values that don't fit at all are refused later, with their file.
        rows = self.delivery.everything.filter(" AND ".join(f"{value} IS NOT NULL" for value in stored))
        as_text = f"concat_ws(', ', {listed(self.delivery.key)})"
        for pair in (
            rows.aggregate(f"min({as_text}) a, max({as_text}) b", ", ".join(stored))
            .filter("a <> b")
            .limit(1)
            .fetchall()
        ):
            raise self.refusal(blurred[0], "it would make one key of {!r} and {!r}".format(*pair))

    def batches(self, rows: DuckDBPyRelation, mappings: TypeMappings) -> pa.RecordBatchReader:
        sent = [(mapping.send.format(fitted(c, mapping.limits)), quote(self.own(c))) for c, mapping in mappings.items()]
        rows = rows.order(listed(self.order)) if self.order else rows
        if sent != [(quote(name), quote(name)) for name in rows.columns]:
            rows = rows.project(", ".join(f"{value} AS {name}" for value, name in sent))
        return rows.to_arrow_reader(batch_rows(self.delivery, BATCH_ROWS))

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
        remedy = not self.is_new and self.dialect.remedy(self.sql, self.dialect.quote(own), present, column.type, size)
        advice = f"To make room, run in the target: {remedy};" if remedy else "Change the value or its type in a model."
        cause = f"the column {own} is {present}, and {problem}."
        return TableRefusedError(cause, advice=advice, by_rows=by_rows, file_id=file_id)
