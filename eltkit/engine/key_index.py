"""Which files speak for which keys, so that a late or unloaded file costs only the files that share keys with it.

The index has a hash for each key of each load. A file that it does not cover counts as having every key.
"""

from collections.abc import Iterable, Sequence

import duckdb

from eltkit.engine.changes import side_table
from eltkit.engine.receipts import Receipt
from eltkit.engine.table import Table
from eltkit.project.names import FILE_ID
from eltkit.sql.staging import Staged
from eltkit.sql.text import among, listed, qualified

_CHOSEN = 'temp."#keys"'


class KeyIndex:
    """The index of one feed's table. Where each file is the whole truth, it speaks for every key, and none is kept."""

    def __init__(self, table: Table) -> None:
        self.table, self.engine, self.name = table, table.engine, side_table("keys", table.name)
        self.sql, self._hash = qualified(self.name), f"hash({listed(table.strategy.unique_key)})"
        self.applies = bool(table.strategy.unique_key) and not table.strategy.deletes

    @property
    def _basis(self) -> str:
        """A hash depends on the types of the key, and DuckDB does not promise to keep its function."""
        types = {name.lower(): type for name, type in self.engine.state(self.table.name).columns}
        key = (f"{name.lower()} {types.get(name.lower())}" for name in self.table.strategy.unique_key)
        return ", ".join([duckdb.__version__, *key])

    @property
    def exists(self) -> bool:
        indexed_by = self.engine.state(self.table.name).load.indexed_by
        return self.applies and indexed_by == self._basis and bool(self.engine.kind(self.name))

    def add(self, staged: Staged, *, joins: bool = False) -> None:
        """Index staged rows. Those that join a file which is not covered must not make it seem so."""
        if not self.applies:
            return
        if not self.exists:
            self.engine.create(self.name, "TABLE", f"({FILE_ID} BIGINT, key UBIGINT)")
            self.engine.state(self.table.name, change=True).load.indexed_by = self._basis
        covered = f" WHERE {FILE_ID} IN (SELECT {FILE_ID} FROM {self.sql})" if joins else ""
        rows = self.table.load_of(staged).rows
        self.engine.execute(f"INSERT INTO {self.sql} SELECT {FILE_ID}, {self._hash} FROM {rows}{covered}")

    def remove(self, file_ids: Iterable[int]) -> None:
        if self.exists:
            self.engine.execute(f"DELETE FROM {self.sql} WHERE {among(FILE_ID, file_ids)}")

    def remove_chosen(self) -> None:
        if self.exists:
            self.engine.execute(f"DELETE FROM {self.sql} WHERE key IN (FROM {_CHOSEN})")

    def of_file(self, file_id: int) -> str:
        """A condition that is true of the rows whose keys a file has."""
        return f"{self._hash} IN (SELECT key FROM {self.sql} WHERE {FILE_ID} = {file_id})" if self.exists else "false"

    @property
    def chosen(self) -> str:
        """A condition that is true of the rows whose keys were last chosen."""
        return f"{self._hash} IN (FROM {_CHOSEN})"

    def choose_rows(self, rows: str) -> None:
        self.engine.execute(f"CREATE OR REPLACE TEMP TABLE {_CHOSEN} AS SELECT {self._hash} AS key FROM {rows}")

    def choose_files(self, loads: Sequence[Receipt]) -> bool:
        """Choose the keys of these loads, and return whether those are known."""
        if not self.exists or any(self._lacking(loads)):
            return False
        own = among(FILE_ID, (load.file_id for load in loads))
        self.engine.execute(f"CREATE OR REPLACE TEMP TABLE {_CHOSEN} AS SELECT key FROM {self.sql} WHERE {own}")
        return True

    def sharing(self, loads: Sequence[Receipt]) -> list[Receipt]:
        """Those of the loads that may have one of the chosen keys."""
        if not self.exists:
            return list(loads)
        found = self.engine.rows(f"SELECT DISTINCT {FILE_ID} FROM {self.sql} WHERE key IN (FROM {_CHOSEN})")
        ids = {file_id for (file_id,) in found} | self._lacking(loads)
        return [load for load in loads if load.file_id in ids]

    def _lacking(self, loads: Sequence[Receipt]) -> set[int]:
        covered = {file_id for (file_id,) in self.engine.rows(f"SELECT DISTINCT {FILE_ID} FROM {self.sql}")}
        return {load.file_id for load in loads if load.rows > load.rejected} - covered
