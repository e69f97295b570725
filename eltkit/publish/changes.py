"""Working out what a target lacks, from its cursor and the engine's change log."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Literal

import duckdb

from eltkit.engine.changes import ChangeLog
from eltkit.engine.engine import Engine
from eltkit.engine.released import ReleasedFiles
from eltkit.project.feeds import Feed
from eltkit.project.names import FILE_ID, TableName
from eltkit.project.node import Node
from eltkit.publish.keyless import by_stand_in_key
from eltkit.publish.ownership import SHARED
from eltkit.sql.text import listed, qualified
from eltkit.sql.types import Column
from eltkit.targets.base import Cursor, Delivery, Standing, TableRefusedError


def whole_delivery(
    engine: Engine,
    reader: duckdb.DuckDBPyConnection,
    node: Node,
    source: TableName,
    table: TableName,
    standing: Standing,
) -> Delivery:
    """All the rows of the engine's table `source`, for the target's `table`."""
    state = engine.state(source)
    columns = [Column(*column) for column in state.columns]
    spelling = {name.lower(): name for name, _ in columns}
    identity = node.strategy.unique_key if node.strategy.mode == "scd2" else ()
    rows = reader.sql(f"SELECT {listed(spelling.values())} FROM {qualified(source)}")
    controlfile = node.layout.controlfile if isinstance(node, Feed) else None
    limits = controlfile.rules("varchar") if controlfile else []
    return Delivery(
        table=table,
        columns=columns,
        key=state.key,
        unique=state.unique,
        from_files=isinstance(node, Feed),
        identity=[spelling[name.lower()] for name in identity if name.lower() in spelling],
        grants=node.grants,
        after=standing.cursor,
        version=state.version,
        token=state.published_token,
        scope="whole",
        engine=reader,
        everything=rows,
        rows=rows,
        storage=node.storage,
        claimant=standing.claimant,
        found_empty=not standing.has_rows,
        lengths={field.name.lower(): int(rule.args[0]) for field, rule in limits},
        passing=isinstance(node, Feed) and (not node.keep_rows or bool(ReleasedFiles(engine, source))),
    )


def adoption(
    engine: Engine,
    source: TableName,
    standing: Standing,
    *,
    adopt: bool,
    succeeds: Callable[[Cursor], bool] = lambda _: False,
) -> Literal["beside", "reclaim"] | None:
    """How rows that this engine did not write are taken over, if there are any. Refuses unless `adopt`.

    Rows need no taking over if this engine `succeeds` the one that left their cursor.
    """
    cursor = standing.cursor
    if not standing.has_rows:
        return None
    if cursor and (engine.state(source).knows(cursor.version, cursor.token) or succeeds(cursor)):
        if standing.remade and not adopt:
            raise TableRefusedError(
                "it has been made anew since eltkit last wrote to it, and holds rows. Compare with eltkit verify, "
                "and to take it over, run once with --adopt."
            )
        # A feed's file ids still hold. A model's rows can be known only by their content.
        return (
            ("beside" if FILE_ID in engine.state(source).shape.get("own", ()) else "reclaim")
            if standing.remade
            else None
        )
    if cursor and "pushed" in cursor.notes and not adopt:
        if engine.state(source).replaced:
            return "reclaim"
        raise TableRefusedError(
            "its rows were built inside the target. To keep them beside the engine's, run with --adopt."
        )
    if adopt:
        return "reclaim" if cursor else "beside"
    if cursor:
        raise TableRefusedError(
            "it was published from another engine file, or from a later state of this one, so it is left as it is. "
            "Restore the latest engine file or archive. Or compare with eltkit verify, and run once with --adopt. "
            + SHARED
        )
    raise TableRefusedError("it holds rows that eltkit did not write. To take it over, run once with --adopt.")


def is_current(engine: Engine, source: TableName, standing: Standing, grants: Mapping[str, Sequence[str]]) -> bool:
    state, cursor = engine.state(source), standing.cursor
    if not (
        cursor and standing.exists and cursor.version == state.version and state.knows(cursor.version, cursor.token)
    ):
        return False
    same_grants = {right: list(roles) for right, roles in grants.items()} == cursor.grants
    return same_grants and not (standing.remade or standing.unfinished or _doubtful(engine, source, standing))


def _doubtful(engine: Engine, source: TableName, standing: Standing) -> bool:
    """Whether the cursor may not speak for the rows. A table that was emptied by hand is filled again."""
    held = f"SELECT EXISTS (FROM {qualified(source)})"
    emptied = not standing.has_rows and (ReleasedFiles(engine, source) or engine.value(held))
    filling = standing.cursor and "filling" in standing.cursor.notes
    half_written = standing.unfinished and not engine.state(source).knows(*standing.unfinished)
    return bool(standing.disturbed or emptied or filling or half_written)


def narrowed(
    engine: Engine, source: TableName, whole: Delivery, standing: Standing, *, by_any_key: bool
) -> Delivery | None:
    """Just the part of `whole` that the target lacks. None if it lacks nothing."""
    state, cursor, reader = engine.state(source), standing.cursor, whole.engine
    known = cursor is not None and standing.exists and state.knows(cursor.version, cursor.token)
    if not cursor or not known or whole.adopt or cursor.notes.get("layout", whole.layout) != whole.layout:
        return _replacing(whole, standing) if state.replaced else whole
    if is_current(engine, source, standing, whole.grants):
        return None
    doubtful = _doubtful(engine, source, standing)
    if cursor.version == state.version and not doubtful:
        # Only the grants differ.
        return replace(whole, scope="delta", rows=whole.rows.limit(0))
    # Where adopted rows stay, only the log can tell which rows must go.
    logged = not doubtful or (cursor.adopted and whole.unique)
    delta = ChangeLog(engine, source).since(cursor.version) if logged else None
    if state.replaced > cursor.version and (cursor.adopted or not delta):
        in_part = by_any_key and not (
            whole.key or whole.from_files or doubtful or cursor.adopted or standing.referenced
        )
        return (in_part and by_stand_in_key(engine, source, whole, cursor.version)) or _replacing(whole, standing)
    if not delta or (doubtful and (not delta.gone or whole.passing)):
        return whole
    gone = reader.sql(delta.gone) if delta.gone else None
    withdrawn = reader.sql(delta.withdrawn) if delta.withdrawn and cursor.adopted else None
    rows = whole.rows if doubtful else reader.sql(delta.rows)
    return replace(whole, scope="delta", rows=rows, gone=gone, withdrawn=withdrawn)


def _replacing(whole: Delivery, standing: Standing) -> Delivery:
    """Deleting every row would take others' rows with it, through their foreign keys. So rows are matched instead."""
    whole, spelling = replace(whole, scope="replace"), {name.lower(): name for name, _ in whole.columns}
    key = [spelling.get(name.lower(), "") for name in standing.primary_key]
    if whole.unique or not (standing.referenced and key and all(key)):
        return whole
    # If the key is repeated, the target says so when the rows are inserted.
    repeated = whole.rows.aggregate("count(*) AS n", listed(key)).filter("n > 1").limit(1).fetchall()
    return whole if repeated else replace(whole, key=key, unique=True)
