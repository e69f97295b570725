"""The Oracle target. Every DDL statement commits, so all of them come before the transaction."""

import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from eltkit.plugins import Capabilities
from eltkit.project.names import TableName
from eltkit.project.profiles import Output
from eltkit.targets.base import Delivery, TableRefusedError
from eltkit.targets.oracle.connection import ALIASES, SETTINGS, OracleConnection
from eltkit.targets.oracle.sender import OracleSender, stage_prefix
from eltkit.targets.relational.connection import Kind
from eltkit.targets.relational.cursors import Cursors
from eltkit.targets.relational.definition import Definition
from eltkit.targets.relational.target import SqlTarget
from eltkit.targets.settings import read_settings


class OracleTarget(SqlTarget):
    sender = OracleSender
    capabilities = Capabilities(is_source=True, url_path_setting="service", runs_models=True)
    rights = "The login needs CREATE SESSION, CREATE TABLE and a quota on its tablespace."

    def __init__(self, output: Output, root: Path) -> None:
        settings = read_settings(output, SETTINGS, ALIASES)
        # A proxy login, as in proxy[owner], works in the owner's schema.
        self._own = re.sub(r".*\[(.*)\]", r"\1", settings.get("user", ""))
        self.schema = str(output.get("schema", self._own))
        self.connection = OracleConnection(settings, self._own)

    def _try(self, statement: str, *kinds: Kind) -> bool:
        return self.connection.attempt(partial(self.connection.execute, statement), *kinds)

    def prepare(self, deliveries: Sequence[Delivery]) -> dict[TableName, Definition]:
        try:
            for cursors in (cursors for cursors in self.cursors(deliveries) if not cursors.exist()):
                self._try(f"CREATE TABLE {cursors.definition}", "exists", "duplicate")
            return {delivery.table: self._define_ahead(delivery) for delivery in deliveries}
        except BaseException:
            self.close()
            raise

    def _define_ahead(self, delivery: Delivery) -> Definition:
        with self.blaming(delivery):
            cursors = Cursors(self.connection, delivery.table.schema)
            definition = Definition(self.connection, delivery, reserved=cursors.reserved(delivery.table))
            if not definition.found:
                # CREATE TABLE commits this too, so the table is known as eltkit's even if no row ever gets there.
                cursors.reserve(delivery.table)
            definition.lengthen()
            definition.define()
            for name in (definition.table.column(name) or name for name in delivery.key):
                if not self.dialect.comparable(type := definition.table.columns[name]):
                    raise TableRefusedError(
                        f"its key {name} is a {type}, which Oracle can't join on. Use a shorter one, such as a hash."
                    )
            if definition.index and not definition.indexed:
                index = self.dialect.qualified(TableName(definition.name.schema, definition.index))
                if not self._try(f"CREATE UNIQUE INDEX {index} ON {definition.sql} ({definition.key})", "in use"):
                    definition.sent.warnings.append(f"Oracle can't index the key of {delivery.table.name}")
            definition.revoke()
            definition.grant()
            name, columns = OracleSender(self.connection, definition.table, delivery).stage_definition
            if not self.connection.find_table(TableName(self._own, name)):
                self._drop_stages(definition.name)
                self._try(self.dialect.create_stage.format(name=self.dialect.quote(name), columns=columns), "exists")
            return definition

    def start(self, deliveries: Sequence[Delivery]) -> None:
        # Other writers now wait, so no later statement can wait for a row of theirs. Readers go on.
        for table in sorted(self.dialect.qualified(self.dialect.stored(delivery.table)) for delivery in deliveries):
            self.connection.execute(f"LOCK TABLE {table} IN SHARE ROW EXCLUSIVE MODE")

    def _drop_stages(self, table: TableName) -> None:
        like = self.dialect.literal(f"{stage_prefix(table)}%")
        for (name,) in self.connection.rows(f"SELECT table_name FROM user_tables WHERE table_name LIKE {like}"):
            self._try(f"DROP TABLE {self.dialect.quote(name)}", "in use", "absent")

    def discard(self, table: TableName) -> None:
        self._drop_stages(table)
        self._try(f"DROP TABLE {self.dialect.qualified(self.dialect.stored(table))} PURGE", "absent")
        with self.connection.transaction(commit=True):
            Cursors(self.connection, table.schema).forget(table)
