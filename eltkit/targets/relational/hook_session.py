"""Running a user's SQL inside a publish."""

from collections.abc import Mapping
from contextlib import nullcontext

from duckdb import DuckDBPyRelation

from eltkit.errors import TargetError
from eltkit.project.names import TableName
from eltkit.targets.base import Answer
from eltkit.targets.relational.connection import Connection
from eltkit.targets.relational.sender import Sender


class HookSession:
    """A publish's open transaction, as a hook uses it."""

    def __init__(self, connection: Connection, senders: Mapping[TableName, Sender]) -> None:
        self.connection, self.dialect, self.senders = connection, connection.dialect, senders

    def qualified(self, table: TableName) -> str:
        found = self.senders[table].table if table in self.senders else self.connection.find_table(table)
        return self.dialect.qualified(found.name if found else self.dialect.stored(table))

    def literal(self, value: object) -> str:
        if value is None:
            return "NULL"
        return str(value) if type(value) is int else self.dialect.literal(value)

    def stage(self, table: TableName, rows: DuckDBPyRelation) -> str:
        return self.senders[table].stage(rows)

    def run(self, script: str, *, seconds: float | None = None, optional: bool = False) -> list[Answer]:
        statements = list(self.dialect.split(script))
        for statement in statements:
            if self.dialect.ends_transaction(statement):
                word = statement.split()[0].upper()
                raise TargetError(
                    f"{word} would end the publish's transaction on {self.dialect.title}. Take it out of the hook."
                )
        with self.connection.undoable() if optional else nullcontext():
            return [self.connection.answer(statement, seconds) for statement in statements]
