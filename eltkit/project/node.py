"""What feeds and models have in common: a name in the graph, and a table that is filled and published."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from eltkit.errors import Place
from eltkit.project import values
from eltkit.project.names import TableName
from eltkit.project.strategy import Strategy


@dataclass(frozen=True, kw_only=True)
class Node:
    name: str
    place: Place
    table: str
    schema: str | None = None
    strategy: Strategy = Strategy()  # noqa: RUF009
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


NODE_SETTINGS: dict[str, values.Parser] = {
    "schema": values.text,
    "table": values.text,
    "publish": values.flag,
    "targets": values.items,
    "tags": values.items,
    "owner": values.text,
    "description": values.text,
}
