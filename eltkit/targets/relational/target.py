"""A database as a target: each publish is one transaction, which also moves the cursors."""

import copy
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cached_property
from typing import ClassVar

import duckdb
import pyarrow as pa

from eltkit.errors import PassingError, TargetError
from eltkit.plugins import Capabilities
from eltkit.project.names import TableName
from eltkit.results import Comparison
from eltkit.sql.types import TEXT, Column
from eltkit.targets.base import Cursor, Delivery, Hooks, InTarget, Sent, Standing, TableRefusedError, Target
from eltkit.targets.comparing import note_absent
from eltkit.targets.model_runner import ModelRunner
from eltkit.targets.relational.comparison import adopted_rows, compare_table, read_back
from eltkit.targets.relational.connection import Connection, ServerError, TableInfo
from eltkit.targets.relational.cursors import Cursors, TableNotes, notes_of
from eltkit.targets.relational.definition import Definition, RespeltError, measure
from eltkit.targets.relational.dialect import Dialect
from eltkit.targets.relational.hook_session import HookSession
from eltkit.targets.relational.recorder import Recorder, some_key
from eltkit.targets.relational.sender import Sender
from eltkit.targets.relational.source import SqlSource
from eltkit.targets.relational.standings import mark_disturbed, note_table, standings
from eltkit.targets.relational.writer import QueryWriter, Writer, clear_lost_columns, last_file_id
from eltkit.targets.source import Source

# Each is locked until its transaction ends, and a server has only so many locks.
_SURVEYED_TOGETHER = 100


class SqlTarget(Target):
    """The base of the targets that are SQL databases.

    A subclass says what must be done before the transaction, and what is done in it, before and after the rows.
    """

    capabilities = Capabilities(is_source=True)
    keeps_adopted_rows = takes_portions = takes_any_key = True

    connection: Connection
    # What a login needs, as a sentence, where the server's refusal does not say.
    rights: ClassVar[str] = ""
    sender: type[Sender] = Sender
    writer: type[Writer] = Writer

    def prepare(self, deliveries: Sequence[Delivery]) -> dict[TableName, Definition]:
        """Do what can't be done in a transaction. Returns the tables that are now fully defined."""
        return {}

    def start(self, deliveries: Sequence[Delivery]) -> None:
        """Run the transaction's first statements."""

    def finish(self, definition: Definition) -> None:
        """Run a table's last statements, once its rows are written."""

    def discard(self, table: TableName) -> None:
        """Remove what `prepare` made for a table that was never published."""

    def explained(self, error: ServerError, delivery: Delivery) -> tuple[str, str | None]:
        """A refusal's cause, and any advice that would help. The transaction is lost."""
        return str(error), None

    @property
    def dialect(self) -> Dialect:
        return self.connection.dialect

    @property
    def runner(self) -> ModelRunner | None:
        return self if self.capabilities.runs_models else None

    def resume(self, table: TableName) -> Standing:
        """An interrupted transaction leaves nothing behind."""
        return self.inspect(table)

    def close(self) -> None:
        self.connection.close()
        self._seen.clear()

    @cached_property
    def _seen(self) -> dict[str, Cursors]:
        """The cursor tables that are known to be committed, by schema."""
        return {}

    def cursors_in(self, schema: str) -> Cursors:
        return self._seen.get(schema) or Cursors(self.connection, schema)

    def cursors(self, deliveries: Iterable[Delivery]) -> list[Cursors]:
        return [self.cursors_in(schema) for schema in sorted({d.table.schema for d in deliveries})]

    def inspect(self, table: TableName) -> Standing:
        try:
            return self.survey([table])[table]
        except ServerError as error:
            if advice := self._rights_on(table, error):
                raise TableRefusedError(str(error), advice=advice) from None
            raise

    def survey(self, tables: Sequence[TableName]) -> dict[TableName, Standing]:
        def cursors_in(schema: str) -> Cursors:
            if (cursors := self.cursors_in(schema)).exist():
                self._seen[schema] = cursors
            return cursors

        found: dict[TableName, Standing] = {}
        for start in range(0, len(tables), _SURVEYED_TOGETHER):
            with self.connection.transaction(commit=False):
                found |= standings(self.connection, tables[start : start + _SURVEYED_TOGETHER], cursors_in)
        return found

    def rename(self, old: TableName, new: TableName, is_ours: Callable[[int, str], bool]) -> None:
        standing, dialect = self.inspect(old), self.dialect
        if standing.name and (cursor := standing.cursor) and is_ours(cursor.version, cursor.token):
            with self.connection.transaction(commit=True):
                cursors = self.cursors_in(old.schema)
                cursors.claim(old, cursor)
                cursors.rename(old, new)
                self.connection.execute(dialect.renaming_table(standing.name, dialect.fold(new.name)))

    def publish(
        self,
        deliveries: Sequence[Delivery],
        *,
        commit: bool = True,
        before: Hooks | None = None,
        after: Hooks | None = None,
    ) -> list[Sent]:
        try:
            return self._publish(deliveries, commit, before, after)
        except RespeltError as error:
            # The next try is then planned to match the table whole, with rows from the archive if need be.
            with self.connection.transaction(commit=commit):
                mark_disturbed(self.cursors_in(error.table.schema), error.table)
            raise

    def _publish(
        self, deliveries: Sequence[Delivery], commit: bool, before: Hooks | None, after: Hooks | None
    ) -> list[Sent]:
        connection, ready, written = self.connection, self.prepare(deliveries), False
        try:
            with connection.transaction(commit=commit):
                definitions = self._transact(deliveries, ready, before, after)
                written = True
        except ServerError as error:
            if written and error.kind in ("rows", "duplicate"):
                # A deferred constraint. Another run would meet it again.
                raise TableRefusedError(f"{error} Load the rows that it asks for, or correct these.") from None
            raise
        return [definition.sent for definition in definitions]

    def _transact(
        self,
        deliveries: Sequence[Delivery],
        ready: Mapping[TableName, Definition],
        before: Hooks | None,
        after: Hooks | None,
    ) -> list[Definition]:
        self.start(deliveries)
        cursors = {schema: self.cursors_in(schema) for schema in {d.table.schema for d in deliveries}}
        # In one order, so that two runs can't deadlock.
        for delivery in sorted(deliveries, key=lambda delivery: delivery.table.id):
            cursors[delivery.table.schema].claim(delivery.table, delivery.after)
        definitions = []
        for delivery in deliveries:
            with self.blaming(delivery):
                definitions.append(ready.get(delivery.table) or self.define(delivery))
        if before:
            self._call(before, definitions)
        for definition in definitions:
            with self.blaming(definition.delivery):
                if before:
                    definition.has_rows = self.connection.has_rows(definition.table.name)
                self._write(definition)
        if after:
            self._call(after, definitions)
        for definition in definitions:
            with self.blaming(definition.delivery):
                own = cursors[definition.delivery.table.schema]
                note_table(definition.notes, definition.table, own)
                own.move(definition.delivery.table, definition.cursor)
        for definition in (definition for definition in definitions if definition.sent.deleted):
            for table in (table for table in definition.table.cascades if table != definition.table.name):
                mark_disturbed(self.cursors_in(table.schema), table)
        return definitions

    def define(self, delivery: Delivery) -> Definition:
        definition = Definition(self.connection, delivery)
        definition.define()
        return definition

    def _write(self, definition: Definition) -> None:
        delivery, sender = definition.delivery, self.sender_for(definition)
        sender.check_key()
        clear_lost_columns(sender, definition)
        (QueryWriter if delivery.query else self.writer)(sender, definition).write()
        definition.notes.pop("pushed", None)
        if delivery.query:
            filled = self.connection.has_rows(definition.table.name)
            definition.notes["pushed"] = {"columns": delivery.columns, "mark": delivery.query.mark, "filled": filled}
        definition.sent.warnings += dict.fromkeys(sender.warnings)
        self.finish(definition)
        if definition.table.intercepts and not delivery.query and not isinstance(self.connection, Recorder):
            read_back(sender, definition.cursor)

    def sender_for(self, definition: Definition) -> Sender:
        sender = self.sender(self.connection, definition.table, definition.delivery)
        sender.is_new = definition.found is None
        return sender

    def _call(self, hooks: Hooks, definitions: Sequence[Definition]) -> None:

        hooks(HookSession(self.connection, {d.delivery.table: self.sender_for(d) for d in definitions}))

    @contextmanager
    def blaming(self, delivery: Delivery) -> Iterator[None]:
        try:
            yield
        except ServerError as error:
            cause, advice = self.explained(error, delivery)
            advice = advice or self._rights_on(delivery.table, error)
            refusal = TableRefusedError(cause, advice=advice, by_rows=error.kind in ("rows", "duplicate"))
            refusal.table = delivery.table
            raise refusal from None
        except TableRefusedError as error:
            error.table = delivery.table
            raise

    def _rights_on(self, table: TableName, error: ServerError) -> str:
        if error.kind != "denied" or not re.match(r"permission denied for (table|relation)", str(error)):
            return ""
        name = self.dialect.qualified(self.dialect.stored(table))
        return f"Have its owner run: GRANT SELECT, INSERT, UPDATE, DELETE ON {name} TO <the login>;"

    def compare(self, delivery: Delivery, result: Comparison) -> None:
        with self.connection.transaction(commit=False):
            table = self.connection.find_table(delivery.table)
            lacking = [name for name, _ in delivery.columns if not (table and table.column(name))]
            if table and not lacking:
                compare_table(self.sender(self.connection, table, delivery), result)
            else:
                note_absent(result, f"the table lacks the column {lacking[0]}." if table else "the table is not there.")

    def last_file_ids(self, tables: Sequence[TableName], *, adopting: bool) -> Iterator[int]:
        for standing in (standing for standing in self.survey(tables).values() if standing.has_rows):
            if standing.cursor and not adopting:
                yield notes_of(standing.cursor).get("last_foreign_id", 0)
            elif standing.name:
                # If they are not numbers, the publish says so.
                with suppress(ServerError), self.connection.transaction(commit=False):
                    yield last_file_id(self.connection, TableInfo(standing.name, dict(standing.columns), []))

    def adopted_rows(self, delivery: Delivery, name: str) -> duckdb.DuckDBPyRelation:
        with self.connection.transaction(commit=False):
            if not (table := self.connection.find_table(delivery.table)):
                raise PassingError(f"{delivery.table} was dropped meanwhile.")
            return adopted_rows(self.sender(self.connection, table, delivery), name)

    @contextmanager
    def read(self, query: str) -> Iterator[pa.RecordBatchReader]:
        """Stream a query's rows. A value that Arrow can't hold exactly comes as text."""
        with self.connection.transaction(commit=False), self.connection.read(query) as batches:
            yield batches

    def source(self) -> Source:
        """What a feed pulls its rows from."""
        return SqlSource(self.connection)

    def script(self, delivery: Delivery, later: Delivery | None = None) -> list[str]:
        """What an empty database is sent, and then one that has the table."""
        offline, dialect, sizes = copy.copy(self), self.dialect, measure(self.dialect, delivery)
        offline.connection = recorder = Recorder(self.connection)
        delivery = replace(delivery, version=1, token="<token>")
        offline.publish([delivery])
        first, recorder.statements = recorder.statements, []
        types = {dialect.fold(name): dialect.column_type_for(type, sizes.get(name)) for name, type in delivery.columns}
        recorder.table = TableInfo(dialect.stored(delivery.table), types, [])
        after = Cursor(1, "<token>", grants=delivery.grants, notes=TableNotes(own=True, types={}))
        later = replace(later or delivery, after=after, version=2, token="<new token>", found_empty=False)
        if delivery.key and not delivery.query and (delivery.unique or delivery.scope != "replace"):
            later = replace(later, scope="delta", gone=some_key(delivery))
        offline.publish([later])
        return ["-- The first publish", *first, "-- A later publish", *recorder.statements]

    def check(self) -> Iterator[str]:
        """Find out whether the login has the rights that publishing needs, by a publish that is rolled back."""
        table = TableName(self.schema, f"eltkit_debug_{os.urandom(4).hex()}")
        self.inspect(table)
        yield "connect"
        with duckdb.connect() as engine:
            rows, columns = engine.sql("SELECT 1 AS id, 'a' AS note"), [Column("id", "INTEGER"), Column("note", TEXT)]
            delivery = Delivery(
                table, columns, ["id"], True, False, (), {}, None, 1, "trial", "whole", engine, rows, rows
            )

            def stage(session: InTarget) -> None:
                session.stage(table, rows)

            try:
                self.publish([delivery], commit=False, after=stage)
            except TargetError as error:
                raise TargetError(f"can't publish to the schema {self.schema}: {error} {self.rights}".strip()) from None
            finally:
                with suppress(TargetError):
                    self.discard(table)
        yield f"create and write a table in the schema {self.schema}"
        yield "load a temporary table"
