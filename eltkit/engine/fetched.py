"""The remote files that have been downloaded. It is in the engine so that an older engine file fetches them again."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Literal

from eltkit.engine.engine import Engine
from eltkit.engine.migrations import SCHEMA
from eltkit.project.names import TableName
from eltkit.sql.text import literal, qualified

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

    def change(self, kept: Collection[Fetched] = (), *, gone: Collection[str] = ()) -> None:
        if names := [*gone, *(file.name for file in kept)]:
            with self.engine.transaction():
                self.engine.execute(f"DELETE FROM {self._own} AND name IN ({', '.join(map(literal, names))})")
                self.engine.insert(qualified(_FETCHED), [vars(file) | {"inbox": self.inbox} for file in kept])

    def decide(self, verdicts: Mapping[str, bool]) -> None:
        """Whether each file was accepted, by its name in the spool. Call it in the transaction of the verdicts."""
        for state, accepted in (("accepted", True), ("failed", False)):
            names = ", ".join(literal(name) for name, verdict in verdicts.items() if verdict == accepted)
            if names:
                where = f"inbox = {literal(self.inbox)} AND state = 'spooled' AND local IN ({names})"
                self.engine.execute(f"UPDATE {qualified(_FETCHED)} SET state = '{state}' WHERE {where}")
