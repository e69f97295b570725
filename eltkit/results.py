"""What a command did, as objects. `--json` prints a `Report` field for field."""

import json
from dataclasses import dataclass, field
from typing import Any, Literal


@dataclass
class Fault:
    """One error in a file. `field` is None for a fault of the whole line, and `line` for one of the whole file."""

    line: int | None
    field: str | None
    value: str | None
    message: str


@dataclass(kw_only=True)
class Counts:
    """What a strategy did with the rows that it was given, and how many stored rows it took away."""

    inserted: int = 0
    updated: int = 0
    deleted: int = 0
    unchanged: int = 0

    def add(self, other: "Counts") -> None:
        self.inserted += other.inserted
        self.updated += other.updated
        self.deleted += other.deleted
        self.unchanged += other.unchanged


@dataclass(kw_only=True)
class FileResult(Counts):
    file: str
    feed: str | None
    status: Literal["loaded", "valid", "duplicate", "waiting", "failed", "unloaded"] = "waiting"
    file_id: int | None = None
    rows: int = 0
    rejected: int = 0
    error_count: int = 0
    errors: list[Fault] = field(default_factory=list)
    path: str | None = None
    rejects: str | None = None
    next_step: str | None = None
    seconds: float = 0.0


@dataclass(kw_only=True)
class Difference:
    """How a dry run's table differs from the real engine's. Rows count as `changed` only where there is a key."""

    new: bool = False
    columns_added: list[str] = field(default_factory=list)
    columns_removed: list[str] = field(default_factory=list)
    columns_retyped: list[str] = field(default_factory=list)
    rows_added: int = 0
    rows_removed: int = 0
    rows_changed: int = 0


@dataclass(kw_only=True)
class ModelResult(Counts):
    """`reason` says why the model was rebuilt. `partitions` counts those recomputed, if it was not all of them."""

    name: str
    status: Literal["built", "unchanged", "failed", "skipped"]
    materialized: str
    rows: int | None = None
    message: str | None = None
    reason: str | None = None
    partitions: int | None = None
    diff: Difference | None = None
    seconds: float = 0.0


@dataclass(kw_only=True)
class CheckResult:
    """A test's verdict. `rows` are the first few that fail it, and the table `kept` has the rest."""

    name: str
    model: str
    status: Literal["passed", "warned", "failed"] = "passed"
    severity: str = "error"
    place: str = ""
    failures: int = 0
    rows: list[dict[str, str | None]] = field(default_factory=list)
    kept: str | None = None
    message: str | None = None


@dataclass(kw_only=True)
class HookResult:
    """`output` is what a script printed. `rows` are an audit's. An `ignored` hook failed, with on_error ignore."""

    hook: str
    node: str
    status: Literal["ran", "failed", "ignored", "skipped"]
    file: str | None = None
    target: str | None = None
    message: str | None = None
    output: str = ""
    rows: list[dict[str, str | None]] = field(default_factory=list)
    seconds: float = 0.0


@dataclass(kw_only=True)
class Publication:
    """A failure is `refused` if the target said no, as against being out of reach. `file_id` is the file to blame."""

    target: str
    table: str
    status: Literal["published", "unchanged", "failed"]
    rows_sent: int = 0
    rows_deleted: int = 0
    refused: bool = False
    file_id: int | None = None
    message: str | None = None
    seconds: float = 0.0


@dataclass(kw_only=True)
class Comparison:
    """How a target's table differs from the engine's. `foreign` rows were adopted, and are no difference."""

    target: str
    table: str
    status: Literal["equal", "different", "repaired", "failed"] = "equal"
    engine_rows: int = 0
    target_rows: int = 0
    missing: int = 0
    extra: int = 0
    changed: int = 0
    foreign: int = 0
    examples: list[str] = field(default_factory=list)
    message: str | None = None


Result = FileResult | ModelResult | CheckResult | HookResult | Publication | Comparison


@dataclass
class Report:
    files: list[FileResult] = field(default_factory=list)
    models: list[ModelResult] = field(default_factory=list)
    tests: list[CheckResult] = field(default_factory=list)
    hooks: list[HookResult] = field(default_factory=list)
    published: list[Publication] = field(default_factory=list)
    verified: list[Comparison] = field(default_factory=list)
    written: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)
    seconds: float = 0.0

    @property
    def ok(self) -> bool:
        """Whether the command exits 0."""
        results: list[Result] = [*self.files, *self.models, *self.tests, *self.hooks, *self.published, *self.verified]
        return not self.errors and not any(result.status in ("failed", "different") for result in results)

    def add(self, result: Result) -> None:
        match result:
            case FileResult():
                self.files.append(result)
            case ModelResult():
                self.models.append(result)
            case CheckResult():
                self.tests.append(result)
            case HookResult():
                self.hooks.append(result)
            case Publication():
                self.published.append(result)
            case Comparison():
                self.verified.append(result)

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        return dict(json.loads(to_json(self)))


def to_json(value: object) -> str:
    """Any result, or list of results, as JSON."""
    return json.dumps(value, default=vars)


class Observer:
    """Hears of a command's work while it goes on. The default ignores it."""

    def progress(self, task: str, done: float, total: float | None) -> None:
        """`task` has reached `done` of `total`. It may be called from any thread."""

    def finished(self, result: Result) -> None:
        """A file, model or table has its verdict."""

    def waiting(self, reason: str) -> None:
        """The command is held up."""
