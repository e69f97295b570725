"""What one load did to its table, by key. Nothing is kept for this: the files up to it are replayed, and compared."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal

from eltkit.engine.exchange import alike
from eltkit.engine.key_index import KeyIndex
from eltkit.engine.receipts import Receipt
from eltkit.engine.table import Table
from eltkit.load.replay import Replay
from eltkit.load.rereading import units
from eltkit.sql import exact
from eltkit.sql.text import listed, quote
from eltkit.sql.types import Column

Row = dict[str, str | None]
Kind = Literal["inserted", "updated", "deleted"]
_BEFORE, _AFTER = 'temp."#before"', 'temp."#after"'


@dataclass
class Change:
    """One row that a load changed, with its values as text. Of an update, only the columns that differ are given."""

    kind: Kind
    key: Row
    before: Row
    after: Row


@dataclass
class LoadChanges:
    """The differences that one load made. The counts are whole even where `changes` is cut short.

    `files` has more than one name for a delivery that replaced the table together.
    """

    feed: str
    files: list[str]
    file_id: int
    inserted: int = 0
    updated: int = 0
    deleted: int = 0
    changes: list[Change] = field(default_factory=list)


def changes_of(replay: Replay, file_id: int, limit: int | None) -> LoadChanges:
    """List up to `limit` changes of each kind. It leaves tables behind, so the engine must be a throwaway one."""
    engine, strategy = replay.engine, replay.strategy
    earlier, own, only = _loads_to_read(replay, file_id)
    trial = replay.trial(earlier, only)
    engine.execute(f"CREATE OR REPLACE TEMP TABLE {_BEFORE} AS {_current(trial)}")
    if not strategy.unique_key and replay.rows_stand_alone:
        engine.execute(f"DELETE FROM {trial.sql}")
    replay.fill(trial, own, only)
    engine.execute(f"CREATE OR REPLACE TEMP TABLE {_AFTER} AS {_current(trial)}")
    unseen = {name.lower() for name in (*strategy.uncompared, *engine.state(trial.name).shape["own"])}
    compared = [column for column in engine.describe(_AFTER) if column.name.lower() not in unseen]
    key = strategy.bound_to([name for name, _ in compared]).unique_key if strategy.unique_key else ()
    found = LoadChanges(replay.feed.name, [load.file for load in own if not load.original], file_id)
    for kind, rows in _queries(key, compared):
        setattr(found, kind, engine.value(f"SELECT count(*) FROM {rows}"))
        found.changes += _listed(replay, kind, rows, key, compared, limit)
    replay.discard(trial)
    return found


def _loads_to_read(replay: Replay, file_id: int) -> tuple[list[Receipt], list[Receipt], str | None]:
    """The loads that make the table as the file found it, the file's own, and a condition for the keys that matter."""
    strategy, index = replay.strategy, KeyIndex(replay.table)
    ordered = units(replay.ordered(), replay.feed)
    # Rows that were set aside and mended are part of their file.
    places = [at for at, unit in enumerate(ordered) if any(load.file_id == file_id for load in unit)]
    own, before = [load for at in places for load in ordered[at]], ordered[: places[0]]
    earlier = [load for unit in before for load in unit]
    if not replay.rows_stand_alone:
        return earlier, own, None
    if replay.strategy.only_last_counts:
        return before[-1] if before else [], own, None
    if not strategy.unique_key:
        return replay.replaced_by(own[0]), own, None
    if index.choose_files(own):
        return index.sharing(earlier), own, index.chosen
    return earlier, own, None


def _current(table: Table) -> str:
    only = f" WHERE {quote(table.strategy.scd_columns.is_current)}" if table.strategy.mode == "scd2" else ""
    return f"FROM {table.sql}{only}"


def _queries(key: Sequence[str], columns: Sequence[Column]) -> Iterator[tuple[Kind, str]]:
    """For each kind of change, a FROM clause in which `s` is the row as it became, and `t` as it was."""
    if key:
        yield "inserted", f"{_AFTER} s ANTI JOIN {_BEFORE} t ON {alike(key)}"
        yield "updated", f"{_AFTER} s JOIN {_BEFORE} t ON {alike(key)} WHERE {exact.differs(columns)}"
        yield "deleted", f"{_BEFORE} t ANTI JOIN {_AFTER} s ON {alike(key)}"
    else:
        names = [name for name, _ in columns]
        yield "inserted", f"{exact.beyond(_AFTER, _BEFORE, columns, names)} s"
        yield "deleted", f"{exact.beyond(_BEFORE, _AFTER, columns, names)} t"


def _listed(
    replay: Replay, kind: Kind, rows: str, key: Sequence[str], columns: Sequence[Column], limit: int | None
) -> Iterator[Change]:
    names, sides = [name for name, _ in columns], {"inserted": "s", "updated": "st", "deleted": "t"}[kind]
    texts = ", ".join(f"[{', '.join(f'{side}.{quote(name)}::VARCHAR' for name in names)}]" for side in sides)
    query = f"SELECT {texts} FROM {rows} ORDER BY {listed(key or names, sides[0])}"
    for found in replay.engine.rows(query if limit is None else f"{query} LIMIT {limit}"):
        row = {side: dict(zip(names, values, strict=True)) for side, values in zip(sides, found, strict=True)}
        before, after = row.get("t", {}), row.get("s", {})
        shown = [name for name in names if name not in key and (kind != "updated" or before[name] != after[name])]
        yield Change(
            kind,
            {name: (after or before)[name] for name in key},
            {name: before[name] for name in shown if before},
            {name: after[name] for name in shown if after},
        )
