"""Tracing rows that a target refuses back to the file that brought them."""

import shlex
import threading
from collections.abc import Mapping
from dataclasses import replace

from eltkit.engine.receipts import receipts_of
from eltkit.errors import TargetError, sentences
from eltkit.project.names import FILE_ID
from eltkit.session import Session
from eltkit.sql.text import among
from eltkit.targets.base import Delivery, TableRefusedError, Target


def blame(
    session: Session, target: Target, planned: Mapping[str, Delivery], error: TableRefusedError, lock: threading.Lock
) -> TableRefusedError:
    """The same refusal, with the file and the way to clear it where they can be found."""
    name = next((name for name, delivery in planned.items() if delivery.table == error.table), "")
    feed = session.project.feeds.get(name)
    if not feed or not error.by_rows:
        return error
    deliveries = list(planned.values())[: list(planned).index(name) + 1]
    file_id = error.file_id or _first_refused(target, deliveries)
    with lock:
        receipts = receipts_of(session.project, session.engine, feed).with_ids([file_id] if file_id else [])
        loads = {
            own.file_id
            for first in receipts[:1]
            for own in receipts_of(session.project, session.engine, feed).of_file(first.file)
        }
    if not receipts:
        return error
    file = receipts[0].file
    unload = f"Or take its rows out: eltkit unload {shlex.quote(f'{file}@{file_id}' if len(loads) > 1 else file)}"
    advice = unload if feed.strategy.mode == "append" else f"Or load a file that corrects the row. {unload}"
    advice = sentences(error.advice, f"The row came from {file}.", advice)
    named = TableRefusedError(error.cause, advice=advice, by_rows=True, file_id=file_id)
    named.table = error.table
    return named


def _first_refused(target: Target, deliveries: list[Delivery]) -> int | None:
    """Halve the files until one is left, in transactions that are rolled back."""
    *parents, refused = deliveries
    ids = sorted(file_id for (file_id,) in refused.rows.select(FILE_ID).distinct().fetchall() if file_id)
    cleared: list[int] = []
    while len(ids) > 1:
        half = ids[: len(ids) // 2]
        # With the cleared files too, since two files may break a constraint only together.
        trial = replace(refused, rows=refused.rows.filter(among(FILE_ID, cleared + half)))
        try:
            target.publish([*parents, trial], commit=False)
        except TableRefusedError:
            ids = half
        except TargetError:
            return None
        else:
            cleared, ids = cleared + half, ids[len(half) :]
    return ids[0] if ids else None
