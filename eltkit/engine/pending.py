"""What is still to be done for a file after its verdict. It is committed with the verdict, so no crash loses it."""

import json
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Generic, NamedTuple, TypeVar

from eltkit.engine.engine import Engine
from eltkit.engine.migrations import SCHEMA
from eltkit.project.names import TableName
from eltkit.results import to_json
from eltkit.sql.text import among, literal, qualified

_PENDING = TableName(SCHEMA, "dues")
_HOOKED = TableName(SCHEMA, "hooked")
_LAST_NUMBER = f"{_PENDING.id} last"


class Wait(NamedTuple):
    """A table that has yet to reach a target or, where `target` is empty, to be built and to pass its tests."""

    node: str
    target: str


@dataclass(frozen=True)
class Alert:
    """An alert that is to go in the outbox. `letter` has the fields of its notification."""

    to: Sequence[str]
    letter: Mapping[str, Any]


@dataclass(frozen=True)
class Reply:
    """An answer for a file's sender. `fields` are what its template is given, and `key` identifies the delivery."""

    key: str
    fields: dict[str, Any]


@dataclass(frozen=True)
class PostScripts:
    """A turn of a node's `post` scripts. A feed's are for one file, whose `path` is known once it is archived."""

    file: str | None = None
    file_id: int | None = None
    path: str | None = None


@dataclass(frozen=True)
class NextJob:
    """A call for a job that `next` names."""


@dataclass(frozen=True)
class Erasure:
    """What is left of a `forget` once its rows have gone. It ends when the engine file has been written afresh.

    `archived` has each new copy's key with that of the file which it stands for, and `failed` the same as paths.
    """

    nodes: Sequence[str]
    archived: Sequence[Sequence[str]] = ()
    failed: Sequence[Sequence[str]] = ()


Details = Alert | Reply | PostScripts | NextJob | Erasure
D = TypeVar("D", bound=Details, covariant=True)
# The names under which they are stored.
_KINDS: dict[str, type[Details]] = {"alert": Alert, "reply": Reply, "post": PostScripts, "next": NextJob}
_KINDS["erase"] = Erasure


@dataclass(frozen=True)
class PendingAction(Generic[D]):
    """Something that is owed for a feed or model, once all its `waits` are over."""

    feed: str
    details: D
    waits: Sequence[Wait] = ()
    number: int = 0


def add_pending(engine: Engine, actions: Sequence[PendingAction[Details]]) -> None:
    if actions:
        last = last_pending_number(engine)
        _insert(engine, [replace(action, number=at) for at, action in enumerate(actions, last + 1)])
        engine.remembered[_LAST_NUMBER] = last + len(actions)


def last_pending_number(engine: Engine) -> int:
    if _LAST_NUMBER not in engine.remembered:
        engine.remembered[_LAST_NUMBER] = engine.value(f"SELECT coalesce(max(number), 0) FROM {qualified(_PENDING)}")
    return int(engine.remembered[_LAST_NUMBER])


def _insert(engine: Engine, actions: Sequence[PendingAction[Details]]) -> None:
    kinds = {kind: name for name, kind in _KINDS.items()}
    rows = [
        vars(own) | {"kind": kinds[type(own.details)], "details": to_json(own.details), "waits": json.dumps(own.waits)}
        for own in actions
    ]
    engine.insert(qualified(_PENDING), rows)
    if rows:
        engine.remembered.pop(_PENDING.id, None)


def pending_actions(engine: Engine, *kinds: type[D]) -> list[PendingAction[D]]:
    """The actions of these kinds, oldest first."""
    if _PENDING.id not in engine.remembered:
        found = engine.rows(f"SELECT kind, feed, details, waits, number FROM {qualified(_PENDING)} ORDER BY number")
        engine.remembered[_PENDING.id] = [
            PendingAction(
                feed, _KINDS[kind](**json.loads(details)), [Wait(*pair) for pair in json.loads(waits)], number
            )
            for kind, feed, details, waits, number in found
        ]
    return [action for action in engine.remembered[_PENDING.id] if isinstance(action.details, kinds)]


def update_pending(engine: Engine, actions: Sequence[PendingAction[Details]]) -> None:
    if actions:
        with engine.transaction():
            rewrite_pending(engine, actions)


def rewrite_pending(engine: Engine, actions: Sequence[PendingAction[Details]]) -> None:
    clear_pending(engine, actions)
    _insert(engine, actions)


def clear_pending(engine: Engine, actions: Sequence[PendingAction[Details]]) -> None:
    if actions:
        engine.execute(
            f"DELETE FROM {qualified(_PENDING)} WHERE {among('number', [action.number for action in actions])}"
        )
        engine.remembered.pop(_PENDING.id, None)


def drop_for_files(engine: Engine, file_ids: Collection[int]) -> None:
    """Nothing is owed for loads that turn out not to have happened."""
    scripts = [own for own in pending_actions(engine, PostScripts) if own.details.file_id in file_ids]
    replies = [own for own in pending_actions(engine, Reply) if own.details.fields["file_id"] in file_ids]
    clear_pending(engine, [*scripts, *replies])


def drop_post_scripts(engine: Engine, feed: str, file_ids: Collection[int]) -> None:
    """No script is to announce a file that has been taken out again."""
    scripts = pending_actions(engine, PostScripts)
    clear_pending(engine, [own for own in scripts if own.feed == feed and own.details.file_id in file_ids])


def rename_in_pending(engine: Engine, old: str, new: str, old_table: TableName, new_table: TableName) -> None:
    """What was owed for a feed is owed under its new name."""
    actions, renamed = pending_actions(engine, *_KINDS.values()), {old: new}
    rewrite_pending(
        engine,
        [
            replace(
                action,
                feed=renamed.get(action.feed, action.feed),
                waits=[Wait(renamed.get(node, node), target) for node, target in action.waits],
            )
            for action in actions
        ],
    )
    engine.execute(
        f"UPDATE {qualified(_HOOKED)} SET feed = {literal(new)}, tbl = {literal(new_table.id)} "
        f"WHERE feed = {literal(old)} AND tbl = {literal(old_table.id)}"
    )


def forget_hooked(engine: Engine, table: TableName) -> None:
    engine.execute(f"DELETE FROM {qualified(_HOOKED)} WHERE tbl = {literal(table.id)}")


def unloaded_among(engine: Engine, file_ids: Sequence[int]) -> set[int]:
    query = f"SELECT file_id FROM {SCHEMA}.receipts WHERE state = 'unloaded' AND {among('file_id', file_ids)}"
    return {file_id for (file_id,) in engine.rows(query)}


def note_hooked(engine: Engine, feed: str, table: TableName, file: str, file_id: int) -> None:
    """A target's hooks are to run for this file in the publish that brings the table's present version."""
    row = {"feed": feed, "tbl": table.id, "version": engine.state(table).version, "file": file, "file_id": file_id}
    engine.insert(qualified(_HOOKED), [row])


def hooked_since(engine: Engine, table: TableName, version: int) -> list[tuple[Any, ...]]:
    """The feed, name and id of each such file after that version, in order. Those that were unloaded are left out."""
    query = (
        f"SELECT feed, file, file_id FROM {qualified(_HOOKED)} WHERE tbl = {literal(table.id)} AND version > {version} "
        f"AND file_id IN (SELECT file_id FROM {SCHEMA}.receipts WHERE state <> 'unloaded') ORDER BY version"
    )
    return engine.rows(query)
