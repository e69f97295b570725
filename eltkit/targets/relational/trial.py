"""Finding out whether a login has the rights that publishing needs, by a publish that is rolled back."""

import os
from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING

import duckdb

from eltkit.errors import TargetError
from eltkit.project.names import TableName
from eltkit.sql.types import TEXT, Column
from eltkit.targets.base import Delivery, InTarget

if TYPE_CHECKING:
    from eltkit.targets.relational.target import SqlTarget


def try_rights(target: "SqlTarget") -> Iterator[str]:
    table = TableName(target.schema, f"eltkit_debug_{os.urandom(4).hex()}")
    target.inspect(table)
    yield "connect"
    with duckdb.connect() as engine:
        rows, columns = engine.sql("SELECT 1 AS id, 'a' AS note"), [Column("id", "INTEGER"), Column("note", TEXT)]
        delivery = Delivery(table, columns, ["id"], True, False, (), {}, None, 1, "trial", "whole", engine, rows, rows)

        def stage(session: InTarget) -> None:
            session.stage(table, rows)

        try:
            target.publish([delivery], commit=False, after=stage)
        except TargetError as error:
            raise TargetError(f"can't publish to the schema {target.schema}: {error} {target.rights}".strip()) from None
        finally:
            with suppress(TargetError):
                target.discard(table)
    yield f"create and write a table in the schema {target.schema}"
    yield "load a temporary table"
