"""The remote files that have been downloaded. It is in the engine so that an older engine file fetches them again."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, fields
from typing import Literal

from eltkit.engine.engine import Engine
from eltkit.engine.migrations import SCHEMA
from eltkit.project.names import TableName
from eltkit.sql.text import listed, literal, qualified

_FETCHED = TableName(SCHEMA, "fetched")


@dataclass(frozen=True)
class Fetched:
    """A remote file that has been downloaded. `local` is its name in the spool, where it lies until its verdict."""

    name: str
    local: str
    version: str
    size: int
    hint: str
    state: Literal["spooled", "accepted", "failed"]


class FetchedFiles:
    """The record of one remote inbox's downloads."""

    def __init__(self, engine: Engine, inbox: str) -> None:
        self.engine, self.inbox = engine, inbox
        self._own = f"{qualified(_FETCHED)} WHERE inbox = {literal(inbox)}"

    def all(self) -> dict[str, Fetched]:
        found = self.engine.rows(f"SELECT * EXCLUDE (inbox) FROM {self._own}")
        return {row[0]: Fetched(*row) for row in found}

    def elsewhere(self, versions: Mapping[str, str]) -> list[tuple[str, Fetched]]:
        """The files of these names and versions that have had their verdicts in other inboxes, with those inboxes."""
        if not versions:
            return []
        others = f"{qualified(_FETCHED)} WHERE inbox <> {literal(self.inbox)} AND state <> 'spooled'"
        found = self.engine.rows(f"FROM {others} AND name IN ({', '.join(map(literal, versions))})")
        files = ((row[0], Fetched(*row[1:])) for row in found)
        return [(inbox, file) for inbox, file in files if file.version == versions[file.name]]

    def change(self, kept: Collection[Fetched] = (), *, gone: Collection[str] = ()) -> None:
        if kept or gone:
            with self.engine.transaction():
                self.store(kept, gone=gone)

    def store(self, kept: Collection[Fetched], *, gone: Collection[str] = ()) -> None:
        names = [*gone, *(file.name for file in kept)]
        self.engine.execute(f"DELETE FROM {self._own} AND name IN ({', '.join(map(literal, names))})")
        self.engine.insert(qualified(_FETCHED), [vars(file) | {"inbox": self.inbox} for file in kept])

    def decide(self, verdicts: Mapping[str, bool]) -> list[dict[str, object]]:
        """Record whether each file was accepted, by its name in the spool. Call it in the transaction of the verdicts.

        Returns the ledger's entries for them, so that an engine made from the archive leaves them alone.
        """
        entries: list[dict[str, object]] = []
        columns = ("inbox", *(field.name for field in fields(Fetched)))
        for state, accepted in (("accepted", True), ("failed", False)):
            if names := ", ".join(literal(name) for name, verdict in verdicts.items() if verdict == accepted):
                where = f"inbox = {literal(self.inbox)} AND state = 'spooled' AND local IN ({names})"
                update = f"UPDATE {qualified(_FETCHED)} SET state = '{state}' WHERE {where} RETURNING {listed(columns)}"
                entries += (dict(zip(columns, row, strict=True)) for row in self.engine.rows(update))
        return entries
