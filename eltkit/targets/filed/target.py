"""A target that is made of files.

All new files are prepared first. Then the names about to change are noted beside the cursor, the files are moved into
place, and the cursor moves. So after a crash the next publish knows which files it can't trust.
"""

import json
import os
import re
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path

from eltkit.engine.migrations import newer_format
from eltkit.errors import PassingError, ProjectError, TargetError
from eltkit.project import values
from eltkit.project.names import TableName
from eltkit.project.profiles import Output
from eltkit.targets.aws import AWS_SETTINGS, Aws
from eltkit.targets.base import CURSOR_FORMAT, Cursor, Delivery, Hooks, Owner, Sent, Standing, TableRefusedError, Target
from eltkit.targets.filed.stores import OWN_FOLDER, Bucket, Folder, Store
from eltkit.targets.settings import read_settings

_DEFAULT_SCHEMA = "main"


@dataclass
class State:
    """A table's cursor and files. `files` has the rows in each, and those in `pending` may be old, new or missing.

    `claimant` and `unfinished` are as in `Standing`. `generation` stays the same for as long as files are only added.
    """

    cursor: Cursor | None = None
    files: dict[str, int] = field(default_factory=dict)
    pending: list[str] = field(default_factory=list)
    claimant: Owner | None = None
    unfinished: tuple[int, str] | None = None
    generation: str | None = None

    @property
    def is_readable(self) -> bool:
        """Whether the files that the cursor speaks for are as it left them."""
        plain = self.cursor and not self.cursor.adopted
        return not self.pending or bool(plain and self.files.keys().isdisjoint(self.pending))

    def only_adds_to(self, earlier: "State") -> bool:
        same_generation = self.generation is not None and self.generation == earlier.generation
        return self == earlier or (same_generation and self.is_readable)

    def begin(self, delivery: Delivery, keys: Iterable[str]) -> None:
        """Note that these files are about to change."""
        # A later delta or portion writes the same files again, so it need not send all from the archive.
        narrow = delivery.portion.above is not None if delivery.portion else delivery.scope == "delta"
        resumable = delivery.passing and narrow and not delivery.given and (self.unfinished or not self.pending)
        self.unfinished = (delivery.version, delivery.token) if resumable else None
        self.pending, self.claimant = sorted({*self.pending, *keys}), None if self.cursor else delivery.owner
        if not (self.generation and self.is_readable and self.cursor and not self.cursor.adopted):
            self.generation = os.urandom(8).hex()


@dataclass
class Change:
    """A prepared change, after which the table is made of `files`. `prepared` are moved in, and `gone` deleted."""

    files: dict[str, int]
    prepared: dict[str, Path]
    gone: set[str]
    notes: Mapping[str, object]
    sent: Sent
    # New copies of adopted files. They are never noted as pending, since the next publish could not make them again.
    mended: dict[str, Path] = field(default_factory=dict)


class FiledTarget(Target):
    """The base of the targets that keep tables as files, on disk or S3."""

    def __init__(self, output: Output, root: Path, own_settings: Mapping[str, values.Parser]) -> None:
        self.settings = read_settings(output, {"path": values.text, **AWS_SETTINGS, **own_settings})
        self.schema, self.root, self.aws = str(output.get("schema", _DEFAULT_SCHEMA)), root, Aws(self.settings)
        path = self.settings.get("path", "")
        if not path or (re.match(r"\w\w+://", path) and not path.startswith("s3://")):
            raise ProjectError("path must be a folder, or like s3://bucket/prefix.", output.raw.place_of("path"))
        self.store: Store = (
            Bucket(path, self.aws) if path.startswith("s3://") else Folder(root / Path(path).expanduser())
        )

    @abstractmethod
    def present(self, table: TableName) -> set[str]:
        """The keys of the files that a reader would take for the table."""

    @abstractmethod
    def prepare(self, delivery: Delivery, state: State, folder: Path) -> Change:
        """Write the new files in `folder`, and say what they replace."""

    def outdated(self, cursor: Cursor) -> bool:
        """Whether the files were written under other settings."""
        return False

    def check_catalog(self, delivery: Delivery) -> None:
        """Refuse a table that a catalog would, before any file changes."""

    def announce(self, delivery: Delivery, change: Change) -> None:
        """Tell a catalog about the files, once they are in place."""

    def stem(self, table: TableName) -> str:
        """A table's key, before any extension."""
        parts = [table.name] if table.schema == _DEFAULT_SCHEMA else [table.schema, table.name]
        return "/".join(re.sub(r'^\.|[\x00-\x1f/\\%:*?"<>|]', lambda sign: f"%{ord(sign[0]):02X}", p) for p in parts)

    def state_key(self, table: TableName) -> str:
        return f"{OWN_FOLDER}/{self.stem(table)}.cursor"

    def state(self, table: TableName) -> State:
        if (content := self.store.read(key := self.state_key(table))) is None:
            return State()
        try:
            saved = json.loads(content)
            if saved["format_version"] > CURSOR_FORMAT:
                raise TargetError(str(newer_format(f"the cursor of {table}", saved["format_version"], CURSOR_FORMAT)))
            state = State(saved["cursor"] and Cursor(**saved["cursor"]), saved["files"], saved["pending"])
            state.claimant, state.generation = saved.get("claimant"), saved.get("generation")
            state.unfinished = tuple(saved["unfinished"]) if saved.get("unfinished") else None
            return state
        except (ValueError, KeyError, TypeError):
            raise TableRefusedError(f"{self.store.url(key)} is damaged. Delete it, then run with --adopt.") from None

    def save(self, table: TableName, state: State) -> None:
        self.store.rewrite(
            self.state_key(table), json.dumps({"format_version": CURSOR_FORMAT} | asdict(state)).encode()
        )

    def inspect(self, table: TableName) -> Standing:
        with disk_errors():
            state, present = self.state(table), self.present(table)
        if not state.cursor:
            has_rows = bool(present - set(state.pending))
            return Standing(None, exists=bool(present), has_rows=has_rows, claimant=state.claimant)
        unfinished = state.unfinished if self.takes_portions else None
        settled = present >= state.files.keys() - state.pending and (unfinished or not state.pending)
        intact = bool(settled) and not self.outdated(state.cursor)
        has_rows = any(state.files.get(key, 1) for key in present)
        # Where adopted rows stay, the keys that have gone since the cursor are still wanted.
        disturbed = state.cursor.adopted and not intact
        return Standing(
            state.cursor, exists=intact or disturbed, has_rows=has_rows, disturbed=disturbed, unfinished=unfinished
        )

    def publish(
        self,
        deliveries: Sequence[Delivery],
        *,
        commit: bool = True,
        before: Hooks | None = None,
        after: Hooks | None = None,
    ) -> list[Sent]:
        if before or after:
            raise TableRefusedError("a target of files runs no SQL. Remove its folder under hooks/.")
        with disk_errors(), self.store.workspace([self.stem(own.table) for own in deliveries]) as work:
            states = [self.state(delivery.table) for delivery in deliveries]
            changes = [
                self._prepare(*pair, work / str(n)) for n, pair in enumerate(zip(deliveries, states, strict=True))
            ]
            steps = list(zip(deliveries, states, changes, strict=True)) if commit else []
            for delivery, state, change in steps:
                state.begin(delivery, [*change.prepared, *change.gone])
                self.save(delivery.table, state)
            for _, _, change in steps:
                for key, file in (change.prepared | change.mended).items():
                    self.store.put(key, file)
                self.store.delete(change.gone)
            for delivery, state, change in steps:
                self.announce(delivery, change)
                cursor = self.cursor_after(delivery, change)
                self.save(delivery.table, State(cursor, change.files, generation=state.generation))
        return [change.sent for change in changes]

    def cursor_after(self, delivery: Delivery, change: Change) -> Cursor:
        notes = delivery.noted({**change.notes, "layout": delivery.layout})
        return Cursor(delivery.version, delivery.token, change.sent.adopted, delivery.grants, notes)

    def check_unmoved(self, delivery: Delivery, state: State) -> None:
        moved = (state.cursor and state.cursor.token) != (delivery.after and delivery.after.token)
        if moved or state.claimant != delivery.claimant:
            raise PassingError(f"another run published {delivery.table} meanwhile.")

    def _prepare(self, delivery: Delivery, state: State, folder: Path) -> Change:
        self.check_unmoved(delivery, state)
        delivery.check_names()
        folder.mkdir()
        try:
            self.check_catalog(delivery)
            return self.prepare(delivery, state, folder)
        except TableRefusedError as error:
            error.table = delivery.table
            raise

    def check(self) -> Iterator[str]:
        key = f"{OWN_FOLDER}/debug-{os.urandom(4).hex()}"
        with disk_errors(), self.store.workspace([key]) as work:
            self.store.keys(f"{OWN_FOLDER}/")
            yield f"list {self.store.url('')}"
            (work / "trial").touch()
            self.store.put(key, work / "trial")
            self.store.read(key)
            self.store.delete([key])
        yield "write, read and delete a file"


@contextmanager
def disk_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise TargetError(f"{error.filename2 or error.filename or 'a file'}: {error.strerror or error}.") from None
