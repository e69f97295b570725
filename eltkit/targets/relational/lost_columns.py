"""Emptying the columns that the engine's table has lost. The columns stay, since others' views may name them."""

from eltkit.sql.text import listed
from eltkit.targets.relational.definition import Definition
from eltkit.targets.relational.sender import Sender


def clear_lost_columns(sender: Sender, definition: Definition) -> None:
    """Rows that eltkit did not write keep their values. In an adopted table, its own are known by their keys."""
    delivery, dialect = definition.delivery, sender.dialect
    if not definition.lost or not definition.has_rows or (delivery.scope == "replace" and not delivery.unique):
        return
    columns = [dialect.quote(name) for name in definition.lost]
    condition = " OR ".join(f"{column} IS NOT NULL" for column in columns)
    if definition.sent.adopted:
        names = list(delivery.key) or [name for name, _ in delivery.columns]
        keys = sender.stage(delivery.everything.project(listed(names)).distinct())
        same = " AND ".join(f"own.{name} = {sender.sql}.{name}" for name in map(dialect.quote, sender.names(names)))
        condition = f"({condition}) AND EXISTS (SELECT 1 FROM {keys} own WHERE {same})"
    emptied = ", ".join(f"{column} = NULL" for column in columns)
    sender.connection.execute(f"UPDATE {sender.sql} SET {emptied} WHERE {condition}")
