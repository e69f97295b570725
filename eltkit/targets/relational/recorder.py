"""A publish with no server: the real code runs against a connection that only writes its statements down."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import Any, NoReturn

import pyarrow as pa

from eltkit.errors import TargetError
from eltkit.project.names import TableName
from eltkit.sql.text import listed, quote
from eltkit.targets.base import Delivery
from eltkit.targets.relational.connection import Connection, Kind, TableInfo


def some_key(delivery: Delivery) -> Any:
    """A made-up key to delete, since deletions are sent only if there are any."""
    keys = delivery.rows.select(listed(delivery.key))
    filler = ", ".join(
        f"TRY_CAST('1' AS {type}) AS {quote(name)}" for name, type in zip(keys.columns, keys.types, strict=True)
    )
    return delivery.engine.sql(f"SELECT {filler}")


class Recorder(Connection):
    """A connection that only records statements. Every query finds nothing, and every change succeeds."""

    def __init__(self, real: Connection) -> None:
        super().__init__(real.dialect)
        self.real = real
        self.statements: list[str] = []
        self.table: TableInfo | None = None

    def close(self) -> None:
        pass

    def begin(self) -> None:
        self.statements.append(self.dialect.begin or "-- The transaction starts here")

    def end(self, *, commit: bool) -> None:
        self.statements.append("COMMIT")

    def execute(self, statement: str) -> int:
        self.statements.append(statement)
        return 1

    def rows(self, query: str) -> list[tuple[Any, ...]]:
        return []

    def answer(self, statement: str, seconds: float | None) -> NoReturn:
        raise TargetError("a hook needs a connection.")

    def read(self, query: str) -> AbstractContextManager[pa.RecordBatchReader]:
        raise TargetError("reading needs a connection.")

    def load(self, table: TableName | str, batches: pa.RecordBatchReader, options: Sequence[str]) -> int:
        with batches:
            return self.execute(self.load_statement(table, batches.schema, options))

    def load_statement(self, table: TableName | str, schema: pa.Schema, options: Sequence[str]) -> str:
        return self.real.load_statement(table, schema, options)

    def find_table(self, table: TableName) -> TableInfo | None:
        """Once the table is there, so are the cursors and the stage."""
        return self.table and replace(self.table, name=self.dialect.stored(table))

    def has_rows(self, table: TableName) -> bool:
        return True

    def has_index(self, name: TableName) -> bool:
        return self.table is not None

    def attempt(self, action: Callable[[], object], *kinds: Kind) -> bool:
        action()
        return True
