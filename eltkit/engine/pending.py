"""What is still to be done for a file after its verdict. It is committed with the verdict, so no crash loses it."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

from eltkit.engine.engine import Engine
from eltkit.engine.migrations import SCHEMA
from eltkit.project.names import TableName
from eltkit.sql.text import among, literal, qualified

Kind = Literal["alert", "reply", "post", "next"]
_PENDING = TableName(SCHEMA, "dues")
_HOOKED = TableName(SCHEMA, "hooked")


class Wait(NamedTuple):
    """A table that has yet to reach a target or, where `target` is empty, to be built and to pass its tests."""

    node: str
    target: str


@dataclass(frozen=True)
class PendingAction:
    """An alert, a reply, the `post` scripts of a feed or model, or a job that `next` has called for."""

    kind: Kind
    feed: str
    details: dict[str, Any]
    waits: Sequence[Wait] = ()
    number: int = 0


def add_pending(engine: Engine, actions: Sequence[PendingAction]) -> None:
    last = engine.value(f"SELECT coalesce(max(number), 0) FROM {qualified(_PENDING)}") if actions else 0
    _insert(engine, [replace(action, number=at) for at, action in enumerate(actions, last + 1)])


def _insert(engine: Engine, actions: Sequence[PendingAction]) -> None:
    rows = [
        vars(action) | {"details": json.dumps(action.details), "waits": json.dumps(action.waits)} for action in actions
    ]
    engine.insert(qualified(_PENDING), rows)
    if rows:
        engine.remembered.pop(_PENDING.id, None)


def pending_actions(engine: Engine, *kinds: Kind) -> list[PendingAction]:
    """Oldest first."""
    if _PENDING.id not in engine.remembered:
        found = engine.rows(f"SELECT kind, feed, details, waits, number FROM {qualified(_PENDING)} ORDER BY number")
        engine.remembered[_PENDING.id] = [
            PendingAction(kind, feed, json.loads(details), [Wait(*pair) for pair in json.loads(waits)], number)
            for kind, feed, details, waits, number in found
        ]
    return [action for action in engine.remembered[_PENDING.id] if action.kind in kinds]


def update_pending(engine: Engine, actions: Sequence[PendingAction]) -> None:
    if actions:
        with engine.transaction():
            clear_pending(engine, actions)
            _insert(engine, actions)


def clear_pending(engine: Engine, actions: Sequence[PendingAction]) -> None:
    if actions:
        engine.execute(
            f"DELETE FROM {qualified(_PENDING)} WHERE {among('number', [action.number for action in actions])}"
        )
        engine.remembered.pop(_PENDING.id, None)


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
