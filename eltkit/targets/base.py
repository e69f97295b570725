"""What a target is. It sees plain tables: keys gone and rows to write, with a cursor that moves with them."""

import secrets
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Literal, Protocol, Self, TypedDict, cast

from duckdb import DuckDBPyConnection, DuckDBPyRelation

from eltkit import plugins
from eltkit.errors import TargetError, suggest
from eltkit.plugins import Capabilities
from eltkit.project.names import TableName
from eltkit.project.profiles import Output
from eltkit.project.storage import Storage
from eltkit.results import Comparison
from eltkit.sql.types import Column
from eltkit.targets.portions import Filling, Portion

CURSOR_FORMAT = 1


class PushedNotes(TypedDict):
    """What the target remembers of a model that it built itself."""

    # Each is a name and the engine's type.
    columns: Sequence[Sequence[str]]
    # The fingerprint of its SQL and inputs, or None if it must run every time.
    mark: str | None
    # Whether it gave any rows.
    filled: bool


class Owner(TypedDict):
    """The project that publishes a table: its name, and the checksums that its ledgers ended with at the time."""

    project: str
    stamps: list[str]


class Notes(TypedDict, total=False):
    """What is stored with a cursor, as JSON. The core reads these keys, and a target may add its own in a subclass."""

    # `Delivery.layout`, as it was.
    layout: str
    pushed: PushedNotes
    owner: Owner
    filling: Filling
    # A random value, if the rows were written again at the cursor's token, as by a repair.
    rewrite: str


@dataclass(frozen=True)
class Cursor:
    """The version of a table that a target holds. It is committed with the rows.

    `adopted` is true while the table may hold rows that eltkit did not write. `notes` are the target's own.
    """

    version: int
    token: str
    adopted: bool = False
    grants: Mapping[str, Sequence[str]] = field(default_factory=dict)
    notes: Notes = field(default_factory=lambda: Notes())

    @property
    def edition(self) -> str:
        """A value that changes whenever eltkit writes the rows, even if it only restores the version that they had."""
        return self.token + self.notes.get("rewrite", "")

    def unmarked(self) -> "Cursor":
        """The cursor of a model that the target built, as if that were out of date."""
        pushed = self.notes.get("pushed")
        return replace(self, notes={**self.notes, "pushed": {**pushed, "mark": None}}) if pushed else self


@dataclass(frozen=True)
class Standing:
    """The state of a table in a target: its cursor, and what the catalog says.

    A table is `remade` if it is not the one that the cursor was written with. It is `disturbed` if something has
    happened to it that may have changed the rows that eltkit wrote.
    """

    cursor: Cursor | None
    exists: bool
    has_rows: bool
    primary_key: Sequence[str] = ()
    # The table and its columns as the target spells them, each with the target's own type.
    name: TableName | None = None
    columns: Mapping[str, str] = field(default_factory=dict)
    remade: bool = False
    disturbed: bool = False
    # Whether another table's foreign key points at it, and whether a trigger or a rule acts on its rows.
    referenced: bool = False
    intercepts: bool = False
    # Where a publish is not one transaction: who has begun the table's first, and the version and token of one that
    # was cut short and that a change from the cursor can finish.
    claimant: Owner | None = None
    unfinished: tuple[int, str] | None = None


@dataclass(frozen=True)
class Query:
    """SQL that the target runs to get a table's rows. `mark` is its fingerprint, which is kept with the cursor.

    If the key is not unique, new rows replace all stored rows with the same key. If it is unique, they overwrite stored
    rows only when `updates` is true. With `drops_columns`, a stored column that the query has lost may go.
    """

    sql: str
    deletes_missing: bool
    updates: bool
    mark: str | None
    drops_columns: bool = False


@dataclass(frozen=True)
class Delivery:
    """A change to one table, to be made only if its cursor is still `after`.

    With scope `delta`, the keys in `gone` are deleted and `rows` written; `gone` is None if no row is removed or
    overwritten. With `whole`, eltkit's rows become `rows`. With `replace`, all rows do, adopted ones too.
    `adopt` takes over a table with rows: `beside` them, or to `reclaim` those that another engine file wrote.
    `withdrawn` has the rows that `gone` stands for, if the table is adopted. `identity` is an scd2 table's
    natural key, which no write may change. `rows` is a lazy relation on the connection `engine`: it can be read
    repeatedly. `everything` has all the rows, whatever the scope. `lengths` are the controlfile's text limits.
    """

    table: TableName
    columns: Sequence[Column]
    key: Sequence[str]
    unique: bool
    from_files: bool
    identity: Sequence[str]
    grants: Mapping[str, Sequence[str]]
    after: Cursor | None
    version: int
    token: str
    scope: Literal["delta", "whole", "replace"]
    engine: DuckDBPyConnection
    everything: DuckDBPyRelation
    rows: DuckDBPyRelation
    gone: DuckDBPyRelation | None = None
    withdrawn: DuckDBPyRelation | None = None
    adopt: Literal["beside", "reclaim"] | None = None
    storage: Storage = Storage()
    lengths: Mapping[str, int] = field(default_factory=dict)
    # In place of `rows`, which is then empty. Only a `ModelRunner` takes one.
    query: Query | None = None
    # Whether the engine was made from the archive. A column that it lacks may then only have left the controlfile.
    recovered: bool = False
    # Whether `rows` are not the engine's, but were adopted in another target. They are added as adopted rows.
    given: bool = False
    # Who sends it. It is to be made only if the table's claimant, too, is still as it was.
    owner: Owner | None = None
    claimant: Owner | None = None
    # Whether the table had no rows when this was planned. Any that it has now are then somebody else's.
    found_empty: bool = False
    # Whether the table's rows leave the engine. In a delta, `everything` then has only the files that are there.
    passing: bool = False
    # The files that a `whole` delivery speaks for, if not all. The rows of the others are left as they are.
    portion: Portion | None = None

    @property
    def layout(self) -> str:
        """The settings that shape files. A target that notes this in its cursor gets all again when it changes."""
        storage = self.storage
        settings = (storage.partition_by, storage.sort, storage.widths, storage.record_template, dict(self.lengths))
        # Files that get other columns must be written again, and a delta would lack the rows for that.
        return repr((*settings, [tuple(column) for column in self.columns]) if self.passing else settings)

    @cached_property
    def _rewrite(self) -> str | None:
        """The note for a delivery that may change the rows while the table's token stays what it has been."""
        repeats = self.adopt or (self.after and self.after.token == self.token)
        return secrets.token_hex(8) if repeats and not self.query else None

    def noted(self, notes: Mapping[str, object]) -> Notes:
        """A target's own notes for the new cursor, with those that the core keeps there."""
        own = {"owner": self.owner, "filling": self.portion and self.portion.filling, "rewrite": self._rewrite}
        return cast(Notes, {key: value for key, value in {**notes, **own}.items() if value or key not in own})

    def check_names(self) -> None:
        """The engine tells É from é, but eltkit finds a column by its name in lower case."""
        seen: dict[str, str] = {}
        for name, _ in self.columns:
            if (other := seen.setdefault(name.lower(), name)) != name:
                refusal = TableRefusedError(f'the columns "{other}" and "{name}" differ only in case. Rename one.')
                refusal.table = self.table
                raise refusal

    def column(self, name: str, setting: str) -> Column:
        """The column that a setting names."""
        for column in self.columns:
            if column.name.lower() == name.lower():
                return column
        advice = suggest(name, [column.name for column in self.columns])
        raise TableRefusedError(f'{setting} names "{name}", which is not a column.{advice}')


@dataclass
class Sent:
    """The counts and warnings from writing one delivery."""

    rows: int = 0
    # How many of the rows took the place of others, where the target worked that out.
    updated: int = 0
    deleted: int = 0
    adopted: bool = False
    warnings: list[str] = field(default_factory=list)


class TableRefusedError(TargetError):
    """A target's refusal of one table. If `by_rows`, some rows are to blame, of the file `file_id` where known."""

    def __init__(
        self, message: str, *, advice: str | None = None, by_rows: bool = False, file_id: int | None = None
    ) -> None:
        super().__init__(message, advice=advice)
        self.by_rows, self.file_id = by_rows, file_id
        self.table: TableName | None = None


@dataclass(frozen=True)
class Answer:
    """The result of one statement. If `out`, its one row holds a procedure's OUT parameters."""

    columns: list[str] = field(default_factory=list)
    rows: list[tuple[Any, ...]] = field(default_factory=list)
    count: int = 0
    out: bool = False


class InTarget(Protocol):
    """What a hook can do, inside a publish's transaction."""

    def qualified(self, table: TableName) -> str: ...

    def literal(self, value: object) -> str: ...

    def stage(self, table: TableName, rows: DuckDBPyRelation) -> str:
        """Send rows that have the columns of a table being delivered. Returns SQL that reads them."""

    def run(self, script: str, *, seconds: float | None = None, optional: bool = False) -> list[Answer]:
        """Run statements. An `optional` script that fails is undone before it raises, so the publish can go on."""


Hooks = Callable[[InTarget], None]


class Target(ABC):
    """A destination for tables. Each kind is a class like this, named by its `type` in the group `eltkit.targets`.

    Methods raise PassingError for a fault worth another try, and TargetError for any other.
    """

    capabilities: ClassVar[Capabilities] = Capabilities()
    # Whether rows that eltkit did not write can stay in a table. It then has `adopted_rows`, and takes `given` ones.
    keeps_adopted_rows: ClassVar[bool] = False
    # Whether it can take and compare a `portion`, and needs no rows but a delta's own to make that change.
    takes_portions: ClassVar[bool] = False
    # Whether a delta for a table that has no key may name other columns as its `key` each time.
    takes_any_key: ClassVar[bool] = False
    # How many instances may publish unrelated tables at once. It needs a `survey` that tells which those are.
    most_connections: ClassVar[int] = 1
    schema: str

    @abstractmethod
    def __init__(self, output: Output, root: Path) -> None:
        """Check the settings, without connecting."""

    @abstractmethod
    def inspect(self, table: TableName) -> Standing: ...

    def survey(self, tables: Sequence[TableName]) -> dict[TableName, Standing]:
        """The standing of every table, or of none if that is no quicker than inspecting one at a time."""
        return {}

    @abstractmethod
    def publish(
        self,
        deliveries: Sequence[Delivery],
        *,
        commit: bool = True,
        before: Hooks | None = None,
        after: Hooks | None = None,
    ) -> list[Sent]:
        """Make all the changes and move their cursors, or none. Without `commit`, only find out if it would work."""

    @abstractmethod
    def compare(self, delivery: Delivery, result: Comparison) -> None:
        """Fill in how the table differs from `delivery.rows`. Changes nothing."""

    @abstractmethod
    def script(self, delivery: Delivery) -> list[str]:
        """The SQL that would create the table and then change it, worked out with no connection."""

    @abstractmethod
    def check(self) -> Iterator[str]:
        """Try the connection and each right that publishing needs. Yields what works, and leaves nothing behind."""

    def last_file_ids(self, tables: Sequence[TableName], *, adopting: bool) -> Iterator[int]:
        """The highest `file_id` among the rows that each table has adopted, or would."""
        return iter(())

    def adopted_rows(self, delivery: Delivery, name: str) -> DuckDBPyRelation:
        """The rows that eltkit did not write, as `in_engine_types` gives them, in a temporary table of this name."""
        raise NotImplementedError

    def rename(self, old: TableName, new: TableName, is_ours: Callable[[int, str], bool]) -> None:  # noqa: B027
        """Rename a table, with its cursor, if its version and token are ours. Otherwise the new name gets a new one."""

    def share_with(self, other: Self) -> None:  # noqa: B027
        """Give an instance that is to publish beside this one whatever would be costly for it to find out."""

    def close(self) -> None:  # noqa: B027
        """Drop the connection. The next call makes a new one."""


def open_target(output: Output, root: Path) -> Target:
    target: Target = plugins.load("targets", output.type)(output, root)
    return target
