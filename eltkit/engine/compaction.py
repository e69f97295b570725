"""Writing the engine file afresh. DuckDB leaves the bytes of deleted rows in its file until they are overwritten."""

import shutil
from collections.abc import Sequence
from pathlib import Path

from eltkit.engine.connection import CATALOG, attach
from eltkit.engine.engine import Engine
from eltkit.engine.pending import Erasure, PendingAction, clear_pending
from eltkit.engine.width import group_rows, sparing
from eltkit.inboxes.folders import flush_folder

_FRESH = "eltkit_fresh"


def write_afresh(engine: Engine, path: Path, done: Sequence[PendingAction[Erasure]]) -> None:
    """Put a copy that has only the live rows, and no longer has these actions, in the file's place. Then close it."""
    fresh, widest = path.with_name(f".{path.name}.part"), engine.facts.widest
    for leftover in (fresh, Path(f"{fresh}.wal")):
        leftover.unlink(missing_ok=True)
    attach(engine.connection, fresh, _FRESH, group_rows=group_rows(widest) if widest else 0)
    with sparing(engine, widest):
        engine.execute(f"COPY FROM DATABASE {CATALOG} TO {_FRESH}", f"USE {_FRESH}")
        clear_pending(engine, done)
        engine.execute(f"CHECKPOINT {_FRESH}", f"CHECKPOINT {CATALOG}", "USE memory")
        engine.execute(f"DETACH {_FRESH}", f"DETACH {CATALOG}")
    shutil.copymode(path, fresh)
    fresh.replace(path)
    flush_folder(path.parent)
