"""The Redshift target. Only what Redshift forbids in a transaction is done before it."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from eltkit.plugins import Capabilities
from eltkit.project.names import TableName
from eltkit.project.profiles import Output
from eltkit.targets.base import Delivery
from eltkit.targets.redshift.connection import RedshiftConnection
from eltkit.targets.redshift.login import redshift_settings
from eltkit.targets.relational.definition import Definition
from eltkit.targets.relational.target import SqlTarget


class RedshiftTarget(SqlTarget):
    capabilities = Capabilities(is_source=True, runs_models=True)
    rights = (
        "The login needs USAGE and CREATE on the schema, and TEMPORARY on the database. With a bucket, eltkit needs "
        "to list, put and delete objects in it, and the cluster's role needs to read them."
    )

    def __init__(self, output: Output, root: Path) -> None:
        self.schema = str(output.get("schema", "public"))
        self.connection = connection = RedshiftConnection(redshift_settings(output))
        self._bucket = connection.bucket
        self._too_short: set[TableName] = set()

    def prepare(self, deliveries: Sequence[Delivery]) -> dict[TableName, Definition]:
        connection, dialect, self._too_short = self.connection, self.dialect, set()
        for cursors in (cursors for cursors in self.cursors(deliveries) if not cursors.exist()):
            if not connection.rows(
                f"SELECT 1 FROM pg_namespace WHERE nspname = {dialect.literal(cursors.name.schema)}"
            ):
                connection.execute(f"CREATE SCHEMA IF NOT EXISTS {dialect.quote(cursors.name.schema)}")
            connection.attempt(
                partial(connection.execute, f"CREATE TABLE IF NOT EXISTS {cursors.definition}"), "exists"
            )
        for delivery in (delivery for delivery in deliveries if delivery.after):
            with self.blaming(delivery):
                definition = Definition(connection, delivery)
                if not definition.lengthen():
                    self._too_short.add(delivery.table)
                # Here it does no harm if the user has been dropped.
                definition.revoke()
        return {}

    def start(self, deliveries: Sequence[Delivery]) -> None:
        # Before any read, so that runs queue and don't fail each other with error 1023. Keys are not enforced either.
        for cursors in self.cursors(deliveries):
            self.connection.execute(f"LOCK {cursors.sql}")
            if self._bucket:
                self._bucket.work_for(cursors.name.schema)

    def define(self, delivery: Delivery) -> Definition:
        definition = super().define(delivery)
        if delivery.table in self._too_short:
            # Redshift won't resize a column in some encodings, and it picks those for itself.
            definition.lengthen(by_swapping=True)
        return definition

    def finish(self, definition: Definition) -> None:
        definition.grant()

    def check(self) -> Iterator[str]:
        yield from super().check()
        if self._bucket:
            yield f"stage files in s3://{self._bucket.name}, COPY them and delete them"
