"""What is still to be done for a file after its verdict. It is committed with the verdict, so no crash loses it."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from eltkit.engine.engine import Engine
from eltkit.engine.migrations import SCHEMA
from eltkit.project.names import TableName
from eltkit.sql.text import among, literal, qualified

Kind = Literal["alert", "reply", "post"]
_DUES = TableName(SCHEMA, "dues")
_HOOKED = TableName(SCHEMA, "hooked")


@dataclass(frozen=True)
class Due:
    kind: Kind
    feed: str
    details: dict[str, Any]
    number: int = 0


def add_dues(engine: Engine, dues: Sequence[Due]) -> None:
    if dues and not engine.kind(_DUES):
        engine.create(_DUES, "TABLE", "(number BIGINT, kind VARCHAR, feed VARCHAR, details VARCHAR)")
    last = engine.value(f"SELECT coalesce(max(number), 0) FROM {qualified(_DUES)}") if dues else 0
    rows = [vars(due) | {"number": at, "details": json.dumps(due.details)} for at, due in enumerate(dues, last + 1)]
    engine.insert(qualified(_DUES), rows)


def open_dues(engine: Engine, kind: Kind) -> list[Due]:
    """Oldest first."""
    query = f"SELECT feed, details, number FROM {qualified(_DUES)} WHERE kind = '{kind}' ORDER BY number"
    found = engine.rows(query) if engine.kind(_DUES) else []
    return [Due(kind, feed, json.loads(details), number) for feed, details, number in found]


def clear_dues(engine: Engine, dues: Sequence[Due]) -> None:
    if dues:
        engine.execute(f"DELETE FROM {qualified(_DUES)} WHERE {among('number', [due.number for due in dues])}")


def unloaded_among(engine: Engine, file_ids: Sequence[int]) -> set[int]:
    query = f"SELECT file_id FROM {SCHEMA}.receipts WHERE state = 'unloaded' AND {among('file_id', file_ids)}"
    return {file_id for (file_id,) in engine.rows(query)}


def note_hooked(engine: Engine, feed: str, table: TableName, file: str, file_id: int) -> None:
    """A target's hooks are to run for this file in the publish that brings the table's present version."""
    if not engine.kind(_HOOKED):
        engine.create(_HOOKED, "TABLE", "(feed VARCHAR, tbl VARCHAR, version BIGINT, file VARCHAR, file_id BIGINT)")
    row = {"feed": feed, "tbl": table.id, "version": engine.state(table).version, "file": file, "file_id": file_id}
    engine.insert(qualified(_HOOKED), [row])


def hooked_since(engine: Engine, table: TableName, version: int) -> list[tuple[Any, ...]]:
    """The feed, name and id of each such file after that version, in order. Those that were unloaded are left out."""
    query = (
        f"SELECT feed, file, file_id FROM {qualified(_HOOKED)} WHERE tbl = {literal(table.id)} AND version > {version} "
        f"AND file_id IN (SELECT file_id FROM {SCHEMA}.receipts WHERE state <> 'unloaded') ORDER BY version"
    )
    return engine.rows(query) if engine.kind(_HOOKED) else []
