"""What the engine remembers about each table."""

import json
import os
from dataclasses import dataclass, field
from typing import Any

_REMEMBERED_OFFERS = 50


def new_token() -> str:
    return os.urandom(8).hex()


@dataclass
class Follower:
    """Something that takes a table's changes. It has `version`, or else `offered`, if that got through.

    One that is `detailed` needs the rows that were removed, and can't fall back on reading the whole table.
    """

    version: int
    offered: int
    detailed: bool = False


@dataclass
class TableState:
    """Each change makes a new `version` with a random `token`, by which a copy of an older engine file is known.

    The change log covers every version above `floor`. `replaced` is the last version that a replace made.
    """

    version: int = 0
    token: str = field(default_factory=new_token)
    floor: int = 0
    replaced: int = 0
    columns: list[list[str]] = field(default_factory=list)
    key: list[str] = field(default_factory=list)
    unique: bool = False
    shape: dict[str, Any] = field(default_factory=dict)
    last_scd_id: int = 0
    clock: str = "0001-01-01 00:00:00"
    followers: dict[str, Follower] = field(default_factory=dict)
    offers: dict[str, str] = field(default_factory=dict)

    def advance(self) -> None:
        self.version, self.token = self.version + 1, new_token()

    def knows(self, version: int, token: str) -> bool:
        """Whether this engine file made that version."""
        return token == (self.token if version == self.version else self.offers.get(str(version)))

    def offer(self, name: str, follower: Follower) -> None:
        self.followers[name] = follower
        self.offers[str(self.version)] = self.token
        held = {str(version) for other in self.followers.values() for version in (other.version, other.offered)}
        recent = list(self.offers)[-_REMEMBERED_OFFERS:]
        self.offers = {version: token for version, token in self.offers.items() if version in held or version in recent}

    def to_json(self) -> str:
        return json.dumps(self, default=vars)

    @classmethod
    def from_json(cls, text: str) -> "TableState":
        saved = json.loads(text)
        return cls(**saved | {"followers": {name: Follower(**item) for name, item in saved["followers"].items()}})
