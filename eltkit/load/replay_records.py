"""Recording in the ledger that a table has been made again."""

import tempfile
from pathlib import Path

from eltkit.archive.base import OWN_FOLDER
from eltkit.engine.receipts import Receipts
from eltkit.engine.state import new_token
from eltkit.engine.table import Table
from eltkit.session import Session
from eltkit.sql import renumbering
from eltkit.sql.text import literal


def note_replay(session: Session, receipts: Receipts, table: Table) -> None:
    """Tell the ledger. Which ids a history now has depends on all that has happened to it, so they are kept too."""
    state, id = session.engine.state(table.name, change=True), new_token()
    if state.load.borrowed:
        return
    ledger, key = session.ledgers.of(receipts.owner), None
    if table.strategy.mode == "scd2" and state.last_scd_id and session.ledgers.writable:
        ids = f"SELECT key, id, since FROM {renumbering.versions(table.sql, table.strategy)}"
        with tempfile.TemporaryDirectory(prefix="eltkit-") as folder:
            path = Path(folder, "ids.parquet")
            session.engine.execute(f"COPY ({ids} UNION ALL SELECT NULL, {state.last_scd_id}, NULL) TO {literal(path)}")
            ledger.archive.store(path, key := f"{OWN_FOLDER}/{ledger.name}.{id}.parquet")
    if state.load.ids_file:
        ledger.outdate(state.load.ids_file, table.name)
    state.load.replay, state.load.replayed_to, state.load.ids_file = id, receipts.last_serial, key
    receipts.record("replay", {"id": id, "to": state.load.replayed_to, "ids": key})
