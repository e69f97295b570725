"""What the engine remembers about each table."""

import json
import os
from dataclasses import dataclass, field
from typing import Any, TypedDict

from eltkit.engine.build_state import BuildState

_RECENT_TOKENS = 50


def new_token() -> str:
    return os.urandom(8).hex()


@dataclass
class ConsumerOffset:
    """How far a target or model has read a table's change log: to `version`, or to `offered` if that got through.

    One that is `detailed` needs the rows that were removed. Unless the log is `optional` to it, it can't fall back on
    reading the whole table.
    """

    version: int
    offered: int
    detailed: bool = False
    # Whether it has yet to take the whole table, so that `version` only says where its changes will start.
    awaits_whole: bool = False
    optional: bool = False


class Period(TypedDict):
    """The `settings` of the mode in which the loads `after` a serial were applied, and `LoadState.partial_to` then."""

    after: int
    settings: dict[str, Any]
    partial_to: int


class RecordRules(TypedDict):
    """How a feed finds its records in a file. `settings` has those of its layout that are set."""

    controlfile: str | None
    settings: dict[str, Any]
    when: str | None


class FeedRules(RecordRules):
    """All that decides what rows a file gives a feed. It is None among the `sharers` that divide the file.

    `hash_keys` is as in LoadState. `hooks` is a digest of its shaping hooks, or is empty if it has none.
    """

    sharers: list[RecordRules | None]
    deleted_when: str | None
    updated_at: str | None
    check_cols: list[str]
    hash_keys: dict[str, str]
    hooks: str


class RulesVersion(TypedDict):
    """The rules by which each of a table's `feeds` read the loads `after` a serial."""

    after: int
    feeds: dict[str, FeedRules]


@dataclass
class LoadState:
    """How a feed's table stands to its ledger."""

    # The archive whose ledger has the table's loads. A table that is `borrowed` from another engine's is in none.
    archive: str | None = None
    borrowed: bool = False
    # The line of that ledger at which it last began with no rows. What a target got before then is another table's.
    begun: int = 0
    # While the table lacks some of what its receipts say: the serial of the last that it has, or 0 to start again.
    applied: int | None = None
    # The last replay: its id, the serial of the last receipt at the time, and the archive's file of its scd_ids.
    replay: str | None = None
    replayed_to: int = 0
    ids_file: str | None = None
    # Who has changed the table in a way that a replay would undo.
    edited_by: str | None = None
    # What the hashes in the key index were made from.
    indexed_by: str | None = None
    # The rules that every stored row has passed, by field.
    rules: dict[str, list[str]] | None = None
    # A digest of the rules, settings and hooks under which a replay is known to give the stored rows, or else empty.
    read_by: str | None = None
    # The loads up to this file_id were applied in a mode that overwrites rows.
    overwrote_to: int = 0
    # The loads up to this file_id were applied in a mode in which a file need not have all the rows.
    partial_to: int = 0
    # The modes that have made the stored rows, oldest first.
    periods: list[Period] = field(default_factory=list)
    # The rules that have read the stored rows, oldest first.
    rule_versions: list[RulesVersion] = field(default_factory=list)
    # For each column whose field has left the controlfile, the first file_id that was loaded without it.
    unread_from: dict[str, int] | None = None
    # For each field with a `hash` rule, a fingerprint of the key that its stored values were hashed with.
    hash_keys: dict[str, str] | None = None
    # What `order.newest_among` gives for the live receipts, if that is known.
    newest: dict[str, list[str]] | None = None


@dataclass
class TableState:
    """What the engine stores about a table besides its rows.

    Each change makes a new `version` with a random `token`, by which a copy of an older engine file is known.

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
    followers: dict[str, ConsumerOffset] = field(default_factory=dict)
    tokens: dict[str, str] = field(default_factory=dict)
    build: BuildState = field(default_factory=BuildState)
    load: LoadState = field(default_factory=LoadState)
    # The name that it had before its feed was renamed, under which a target may still have it.
    former: str | None = None
    # Where the ledgers stood when this version was first published. None until then.
    stamps: list[str] | None = field(default_factory=list)
    # The checksum of the rows, by the token of the version that it is for.
    checksum: dict[str, int] = field(default_factory=dict)
    # For a model with a copy in an attached database: the `token` that was copied, and a digest of that `content`.
    attached: dict[str, str] = field(default_factory=dict)

    def advance(self) -> None:
        """Earlier tokens are kept for the versions that followers hold, and for a few more in case of a restore."""
        self.tokens[str(self.version)] = self.token
        self.version, self.token, self.stamps = self.version + 1, new_token(), None
        held = {version for follower in self.followers.values() for version in (follower.version, follower.offered)}
        held.update(range(self.version - _RECENT_TOKENS, self.version))
        self.tokens = {version: token for version, token in self.tokens.items() if int(version) in held}

    def version_in(self, target: str) -> int:
        """The version that a target is known to have committed, or 0."""
        offset = self.followers.get(target)
        return offset.version if offset and not offset.awaits_whole else 0

    @property
    def published_token(self) -> str:
        """The token that targets hold. By its stamps, another engine can tell that it has all the same loads."""
        return ".".join([self.token, *(self.stamps or ())])

    def knows(self, version: int, token: str) -> bool:
        """Whether this engine file made that version."""
        return token.partition(".")[0] == (self.token if version == self.version else self.tokens.get(str(version)))

    def to_json(self) -> str:
        saved = vars(self) | {"recipe": self.build.to_stored()}
        del saved["build"]
        return json.dumps(saved, default=vars)

    @classmethod
    def from_json(cls, text: str) -> "TableState":
        saved = json.loads(text)
        saved["build"] = BuildState.from_stored(saved.pop("recipe", {}))
        saved["load"] = LoadState(**saved.get("load", {}))
        return cls(**saved | {"followers": {name: ConsumerOffset(**item) for name, item in saved["followers"].items()}})
