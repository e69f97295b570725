"""The Postgres target. Everything happens in the one transaction, DDL included."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Self

from eltkit.plugins import Capabilities
from eltkit.project.profiles import Output
from eltkit.sql.text import literal, qualified, quote
from eltkit.targets.base import Delivery
from eltkit.targets.postgres.connection import PostgresConnection
from eltkit.targets.postgres.definition import PostgresDefinition
from eltkit.targets.postgres.writer import PostgresSender, PostgresWriter
from eltkit.targets.relational.connection import ServerError
from eltkit.targets.relational.definition import Definition
from eltkit.targets.relational.target import SqlTarget


class PostgresTarget(SqlTarget):
    sender, writer = PostgresSender, PostgresWriter
    connection: PostgresConnection
    most_connections = 4
    capabilities = Capabilities(is_source=True, runs_models=True)

    def __init__(self, output: Output, root: Path) -> None:
        self.schema = str(output.get("schema", "public"))
        self.connection = PostgresConnection(output)

    def share_with(self, other: Self) -> None:
        other.connection.database = self.connection.database

    def start(self, deliveries: Sequence[Delivery]) -> None:
        execute = self.connection.execute
        for cursors in (cursors for cursors in self.cursors(deliveries) if not cursors.exist()):
            schema = cursors.name.schema
            execute(f"SELECT pg_advisory_xact_lock(hashtext({literal(f'eltkit {schema.lower()}')}))")
            if not self.connection.rows(f"SELECT 1 FROM pg_namespace WHERE nspname = {literal(schema)}"):
                execute(f"CREATE SCHEMA IF NOT EXISTS {quote(schema)}")
            execute(f"CREATE TABLE IF NOT EXISTS {cursors.definition}")
        execute("SET CONSTRAINTS ALL DEFERRED")

    def define(self, delivery: Delivery) -> Definition:
        definition = PostgresDefinition(self.connection, delivery)
        definition.define()
        return definition

    def finish(self, definition: Definition) -> None:
        assert isinstance(definition, PostgresDefinition)
        # After the rows: a bulk load into an indexed table takes three times as long.
        if definition.index and not definition.indexed:
            on = f"{definition.sql} ({definition.key})"
            self.connection.execute(f"CREATE UNIQUE INDEX {quote(definition.index)} ON {on}")
            self.connection.execute(f"ANALYZE {on}")
        definition.identify_by_key()
        definition.advance_sequences()
        definition.revoke()
        definition.grant()

    def explained(self, error: ServerError, delivery: Delivery) -> tuple[str, str | None]:
        if "0x00" in str(error):
            return "some text holds a NUL character, which Postgres can't store.", "Take it out in a model."
        if "system column name" in str(error):
            return str(error), "Rename it in the controlfile or the model."
        remedy = None
        if "does not have a replica identity" in str(error):
            remedy = "REPLICA IDENTITY FULL"
        elif found := re.search(r'null value in column "(.*?)"', str(error)):
            remedy = f"ALTER COLUMN {quote(found[1])} DROP NOT NULL"
        elif found := re.search(
            r'violates (?:check|unique|foreign key|exclusion) constraint "(.*?)"(?! on table)', str(error)
        ):
            remedy = f"DROP CONSTRAINT {quote(found[1])}"
        return str(
            error
        ), remedy and f"To allow it, run in the target: ALTER TABLE {qualified(delivery.table)} {remedy};"
