"""The target that reaches a database by a SQLAlchemy URL."""

from collections.abc import Sequence
from pathlib import Path

from eltkit import plugins
from eltkit.pandas_import import reveal_pandas
from eltkit.project import values
from eltkit.project.names import TableName
from eltkit.project.profiles import Output
from eltkit.targets.base import Delivery
from eltkit.targets.relational.ahead import AheadTarget
from eltkit.targets.relational.dbapi import TIMEOUTS
from eltkit.targets.relational.definition import Definition
from eltkit.targets.settings import read_settings
from eltkit.targets.source import Source

_SETTINGS: dict[str, values.Parser] = {"url": values.text, "row_security": values.flag, **TIMEOUTS}


class AlchemyTarget(AheadTarget):
    rights = "The login must be able to create, alter, read and write tables, and to create temporary ones."

    def __init__(self, output: Output, root: Path) -> None:
        # Some drivers use it.
        reveal_pandas()
        with plugins.extras():
            from eltkit.targets.alchemy.backends import backend_for
        settings = read_settings(output, _SETTINGS)
        self._backend = backend = backend_for(settings, root, output.place)
        self.schema = str(output.get("schema", backend.schema))
        self.connection, self.definition = backend.connection, backend.definition
        self.sender, self.writer = backend.sender, backend.writer

    def prepare(self, deliveries: Sequence[Delivery]) -> dict[TableName, Definition]:
        ready = super().prepare(deliveries)
        for delivery in deliveries[:1]:
            self.connection.require_transactions(delivery.table.schema)
        return ready

    def source(self) -> Source:
        return self._backend.source or super().source()
