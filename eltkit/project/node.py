"""What feeds and models have in common: a name in the graph, and a table that is filled and published."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from eltkit.errors import SourceLocation
from eltkit.project import values
from eltkit.project.names import TableName
from eltkit.project.operations import OPERATIONS_SETTINGS, Operations
from eltkit.project.storage import STORAGE_SETTINGS, Storage
from eltkit.project.strategy import STRATEGY_SETTINGS, Strategy


@dataclass(frozen=True, kw_only=True)
class Node:
    """A feed or a model, as the graph and the targets see it."""

    name: str
    place: SourceLocation
    table: str
    schema: str | None = None
    strategy: Strategy = Strategy()
    storage: Storage = Storage()
    operations: Operations = Operations()
    parents: tuple[str, ...] = ()
    publish: bool = True
    targets: tuple[str, ...] = ()
    grants: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    tags: tuple[str, ...] = ()
    owner: str | None = None
    description: str | None = None

    def table_in(self, default_schema: str) -> TableName:
        """The node's table in an output whose own schema is `default_schema`."""
        return TableName(self.schema or default_schema, self.table)


_SETTINGS: dict[str, values.Parser] = {
    "schema": values.text,
    "table": values.text,
    "publish": values.flag,
    "targets": values.items,
    "tags": values.items,
    "owner": values.text,
    "description": values.text,
}
NODE_SETTINGS = (*_SETTINGS, *STRATEGY_SETTINGS, *STORAGE_SETTINGS, *OPERATIONS_SETTINGS)


def parse_node_settings(given: Mapping[str, Any], name: str, place: SourceLocation) -> dict[str, Any]:
    """The arguments for a Node that need no knowledge of its kind."""
    return values.parse_settings({"table": name, **given}, _SETTINGS, place) | {
        "name": name,
        "place": place,
        "storage": Storage(**values.parse_settings(given, STORAGE_SETTINGS, place)),
        "operations": Operations(**values.parse_settings(given, OPERATIONS_SETTINGS, place)),
    }
