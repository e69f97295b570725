"""What a command did, as objects. `--json` prints a `Report` field for field."""

import json
import time
from collections.abc import Callable
from dataclasses import dataclass, field, fields, replace
from typing import Any, Literal, NamedTuple, TypeVar, cast

from eltkit.errors import sentences

T = TypeVar("T")
# The fields of results that may quote a query, a row or a program's output.
PROSE = ("message", "cause", "reason", "output", "rows", "examples", "errors", "error_groups")
# The subject of a feed's problem when the fault is its inbox's, and so stops the other feeds that read there.
WHOLE_INBOX = "inbox"


@dataclass
class Fault:
    """One error in a file. `field` is None for a fault of the whole line, and `line` for one of the whole file.

    `advice` is the end of the message that only the operator can act on. The file's sender is not shown it.
    `rule` is the controlfile's rule, or the setting, that it breaks. `earlier_line` has the same key.
    """

    line: int | None
    field: str | None
    value: str | None
    message: str
    advice: str | None = None
    rule: str | None = None
    earlier_line: int | None = None

    @property
    def cause(self) -> str:
        return self.message.removesuffix(self.advice or "").rstrip()


@dataclass
class ErrorGroup:
    """All of a file's errors of one field and rule: their true count, and the first few.

    `proposals` is None unless nearly every record has the error. It then lists the lines, if there are any, that would
    make the controlfile fit. Each is an alternative to the field's present line.
    """

    field: str | None
    rule: str | None
    count: int
    examples: list[Fault]
    proposals: list[str] | None = None


@dataclass(frozen=True)
class Problem:
    """Something that went wrong, or may have. Its `code` says what kind of thing, as docs/unattended.md lists them.

    `node` is the feed, model or source that it belongs to, and `subject` the test, hook or inbox that it is about.
    A problem that is about a `file` names it in its cause. An error makes the command exit 1.
    """

    code: str
    cause: str
    node: str | None = None
    subject: str | None = None
    target: str | None = None
    file: str | None = None
    advice: str | None = None
    severity: Literal["error", "warning"] = "error"

    def __str__(self) -> str:
        return sentences(f"{self.node}: {self.cause}" if self.node and not self.file else self.cause, self.advice)

    @property
    def check(self) -> "Check":
        return Check(self.code, self.node, self.subject, self.target)


class Check(NamedTuple):
    """The piece of work that finds a problem. Doing it again shows whether the problem is still there."""

    code: str
    node: str | None = None
    subject: str | None = None
    target: str | None = None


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
    """A file's verdict, and what it did to its table.

    `canonical` is the name that every delivery of this file is known by, and that of its rejects too.

    `code` says why it failed. An `invalid` file breaks its rules, as `validate` would find. Only a load can find the
    others: it was `refused` for what is stored, is out of `order` and needs `--force`, was stopped by a `hook`, or
    failed with its `group` (a delivery, or the feeds that share it). A shared file has a result for each of its feeds,
    and `shared_with` names the others.
    """

    file: str
    feed: str | None
    shared_with: list[str] = field(default_factory=list)
    canonical: str | None = None
    status: Literal["loaded", "valid", "duplicate", "waiting", "failed", "unloaded"] = "waiting"
    code: Literal["invalid", "refused", "order", "hook", "group"] | None = None
    file_id: int | None = None
    rows: int = 0
    rejected: int = 0
    error_count: int = 0
    errors: list[Fault] = field(default_factory=list)
    error_groups: list[ErrorGroup] = field(default_factory=list)
    path: str | None = None
    rejects: str | None = None
    next_step: str | None = None
    seconds: float = 0.0


@dataclass(kw_only=True)
class Difference:
    """How a table differs from what it was. Rows count as `changed` only where there is a key."""

    new: bool = False
    columns_added: list[str] = field(default_factory=list)
    columns_removed: list[str] = field(default_factory=list)
    columns_retyped: list[str] = field(default_factory=list)
    rows_added: int = 0
    rows_removed: int = 0
    rows_changed: int = 0


@dataclass(kw_only=True)
class TableChange:
    """What a replay or an erasure did to a table. `files` counts those that were read again, or were rewritten.

    `diff` is None if a dry run could not work it out.
    """

    name: str
    status: Literal["reloaded", "recovered", "unloaded", "erased"]
    files: int
    diff: Difference | None


@dataclass(kw_only=True)
class ModelResult(Counts):
    """A model's outcome.

    `reason` says why the model was rebuilt. `partitions` counts those recomputed, if it was not all of them. A table
    model that `followed` the change worked out only the rows which that could reach.
    """

    name: str
    status: Literal["built", "unchanged", "failed", "skipped"]
    materialized: str
    rows: int | None = None
    message: str | None = None
    reason: str | None = None
    partitions: int | None = None
    followed: bool = False
    diff: Difference | None = None
    seconds: float = 0.0


@dataclass(kw_only=True)
class CheckResult:
    """A test's verdict. `rows` are the first few that fail it, and the table `kept` has the rest.

    A test that `followed` the change read only the rows that had come since it last passed.
    """

    name: str
    model: str
    status: Literal["passed", "warned", "failed", "skipped"] = "passed"
    severity: str = "error"
    place: str = ""
    failures: int = 0
    rows: list[dict[str, str | None]] = field(default_factory=list)
    kept: str | None = None
    followed: bool = False
    message: str | None = None


@dataclass(kw_only=True)
class HookResult:
    """One turn of a hook. An `ignored` hook failed, with on_error ignore.

    `output` is what a script printed, `rows` are an audit's, and `changed` names the nodes that SQL wrote to.
    """

    hook: str
    node: str
    status: Literal["ran", "failed", "ignored", "skipped"]
    file: str | None = None
    target: str | None = None
    message: str | None = None
    output: str = ""
    changed: list[str] = field(default_factory=list)
    rows: list[dict[str, str | None]] = field(default_factory=list)
    seconds: float = 0.0


@dataclass(kw_only=True)
class Publication:
    """The outcome of sending one table to one target.

    A failure is `refused` if the target said no, as against being out of reach.

    If it refused some rows, `cause` says why without the message's advice, and `file_id` is the file to blame.
    """

    target: str
    table: str
    status: Literal["published", "unchanged", "failed"]
    rows_sent: int = 0
    rows_deleted: int = 0
    refused: bool = False
    cause: str | None = None
    file_id: int | None = None
    message: str | None = None
    seconds: float = 0.0


@dataclass(kw_only=True)
class Comparison:
    """How a target's table differs from the engine's. `foreign` rows were adopted, and are no difference.

    The table is `behind` if the next run would publish to it anyway.
    """

    target: str
    table: str
    status: Literal["equal", "different", "repaired", "failed"] = "equal"
    engine_rows: int = 0
    target_rows: int = 0
    missing: int = 0
    extra: int = 0
    changed: int = 0
    foreign: int = 0
    behind: bool = False
    examples: list[str] = field(default_factory=list)
    message: str | None = None


Result = FileResult | ModelResult | CheckResult | HookResult | Publication | Comparison


@dataclass
class Report:
    """Everything that a command did.

    Results and problems come in through `add`, which is where their secrets are masked.
    """

    files: list[FileResult] = field(default_factory=list)
    tables: list[TableChange] = field(default_factory=list)
    models: list[ModelResult] = field(default_factory=list)
    tests: list[CheckResult] = field(default_factory=list)
    hooks: list[HookResult] = field(default_factory=list)
    published: list[Publication] = field(default_factory=list)
    verified: list[Comparison] = field(default_factory=list)
    written: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    # What the command looked at and has no result for, such as an empty inbox. It is printed with the summary.
    found: list[str] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    seconds: float = 0.0
    mask: Callable[[str], str] = field(default=str, repr=False, compare=False)
    # The checks for problems that the command has made, beyond those that its results stand for.
    checks: set[Check] = field(default_factory=set, repr=False, compare=False)
    # When each result came in, in seconds since 1970, by its `id()`.
    ended: dict[int, float] = field(default_factory=dict, repr=False, compare=False)

    @property
    def errors(self) -> list[str]:
        return self._texts("error")

    @property
    def warnings(self) -> list[str]:
        return self._texts("warning")

    def _texts(self, severity: str) -> list[str]:
        return list(dict.fromkeys(str(problem) for problem in self.problems if problem.severity == severity))

    def fail(self, code: str, cause: str, **about: Any) -> None:
        self.add(Problem(code, cause, **about))

    def warn(self, code: str, *causes: str, **about: Any) -> None:
        for cause in causes:
            self.add(Problem(code, cause, severity="warning", **about))

    @property
    def ok(self) -> bool:
        """Whether the command exits 0."""
        results: list[Result] = [*self.files, *self.models, *self.tests, *self.hooks, *self.published, *self.verified]
        return not self.errors and not any(result.status in ("failed", "different") for result in results)

    def add(self, result: Result | Problem) -> None:
        if isinstance(result, Problem):
            self.problems.append(
                replace(result, cause=self.mask(result.cause), advice=masked(result.advice, self.mask))
            )
            return
        vars(result).update(masked({name: getattr(result, name) for name in PROSE if hasattr(result, name)}, self.mask))
        self.ended[id(result)] = time.time()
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


def masked(value: T, mask: Callable[[str], str]) -> T:
    """A copy with `mask` applied to each text, in lists, in the values of mappings, and in faults."""
    copy: Any = value
    if isinstance(value, str) and value:
        copy = mask(value)
    elif isinstance(value, list):
        copy = [masked(item, mask) for item in value]
    elif isinstance(value, dict):
        copy = {key: masked(item, mask) for key, item in value.items()}
    elif isinstance(value, Fault):
        copy = replace(value, message=mask(value.message), advice=masked(value.advice, mask))
    elif isinstance(value, ErrorGroup):
        copy = replace(value, examples=masked(value.examples, mask))
    return cast(T, copy)


def to_json(value: object) -> str:
    """Any result, or list of results, as JSON."""
    return json.dumps(value, default=_fields)


def _fields(value: object) -> dict[str, Any]:
    if not isinstance(value, Report):
        return vars(value)
    plain = {own.name: getattr(value, own.name) for own in fields(value) if own.repr}
    return plain | {"warnings": value.warnings, "errors": value.errors}


class Observer:
    """Hears of a command's work while it goes on. The default ignores it."""

    def progress(self, task: str, done: float, total: float | None) -> None:
        """`task` has reached `done` of `total`. It may be called from any thread."""

    def finished(self, result: Result) -> None:
        """A file, model or table has its verdict."""

    def recovered(self, change: TableChange) -> None:
        """A table has been given the loads that the engine lacked, before any other work on it."""

    def waiting(self, reason: str) -> None:
        """The command is held up."""
