"""Running a feed's or model's hooks, each at its point."""

import hashlib
import json
import tempfile
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import duckdb

from eltkit.engine.connection import brief
from eltkit.engine.engine import Engine
from eltkit.engine.pending import PendingAction, PostScripts, clear_pending, pending_actions
from eltkit.engine.receipts import receipts_of
from eltkit.errors import DataError, EltkitError, MachineError, plural, sentences
from eltkit.history.file_report import printable, row_text
from eltkit.hooks.scripts import past_its_limit, run_script
from eltkit.hooks.sql import NO_FILE, Subject, render, run_sql
from eltkit.inboxes.folders import digest_of
from eltkit.inboxes.inbox import folder_of
from eltkit.notify.alerts import alert, recipients
from eltkit.notify.outbox import Outbox
from eltkit.project.addresses import scheme_of
from eltkit.project.feeds import Feed
from eltkit.project.hooks import SHAPING, Hook
from eltkit.project.names import TableName
from eltkit.project.node import Node
from eltkit.results import HookResult
from eltkit.session import Session, StartOver
from eltkit.sql import conversions
from eltkit.sql.text import literal, qualified, quote
from eltkit.sql.types import Column

# What hooks see as {{ staged }}. It has just the table's columns, so that the two can be compared.
ROWS = 'temp."#rows"'
_QUOTED_ROWS = 5


class HookError(EltkitError):
    """A hook failed, and is not to be ignored."""

    def __init__(self, hook: Hook, result: HookResult) -> None:
        tail = " | ".join(result.output.splitlines()[-3:])[-400:]
        # An audit's finding is about the file. What any other hook says is for the operator.
        detail = sentences(result.message, tail and f"It printed: {tail}")
        cause, advice = (f"{hook.path}: {detail}", None) if hook.point == "audit_query" else (f"{hook.path}:", detail)
        super().__init__(cause, advice=advice)
        self.hook, self.result = hook, result


class Hooks:
    """Runs one node's hooks around one transaction, and collects their results. Methods raise HookError.

    In a replay only the shaping hooks run, and the table that is `replaying` stands for the node's own.
    """

    def __init__(self, session: Session, node: Node, replaying: TableName | None = None) -> None:
        self.session, self.node, self.replaying = session, node, replaying
        own = (hook for hook in session.project.hooks.get(node.name, ()) if not hook.target)
        self.hooks = [hook for hook in own if hook.point in SHAPING or not replaying]
        self._results: dict[tuple[Hook, object], HookResult] = {}
        # In a replay, it says whether each statement that may write is to run.
        self.admits: Callable[[str], bool] = bool

    def _key(self, subject: Subject) -> object:
        """A replay may meet many loads under one name. A first load's id may change if its transaction starts over."""
        return (subject.name, subject.file_id) if self.replaying else subject.name

    @property
    def ignored_in_replay(self) -> set[object]:
        """The name and id of each replayed file on which a hook has failed, and been ignored."""
        return {key for (_, key), result in self._results.items() if result.status == "ignored"}

    def has(self, *points: str) -> bool:
        return any(hook.point in points for hook in self.hooks)

    @property
    def wants_rows(self) -> bool:
        return self.has("intermediate", "audit_report", "audit_query")

    def around(self, work: Callable[[], object]) -> None:
        """Run a model's or job's `pre` scripts, then `work`, which holds the transaction and may start over."""
        try:
            self.scripts("pre")
            while True:
                with suppress(StartOver):
                    work()
                    break
        finally:
            self.report()

    def staged_query(self, query: str) -> str:
        """Pass a model's rows through the hooks that want them. Returns the query for the rows to store."""
        if not self.wants_rows:
            return query
        self.session.engine.execute(f"CREATE OR REPLACE TEMP TABLE {ROWS} AS {query}")
        self.staged(ROWS)
        return f"SELECT * FROM {ROWS}\n"

    def after_commit(self, subject: Subject = NO_FILE) -> HookError | None:
        """Run the `post` scripts. A failure undoes nothing, so it is returned and not raised."""
        try:
            self.scripts("post", subject)
        except HookError as error:
            return error
        return None

    def report(self) -> None:
        self.session.finished(list(self._results.values()))
        self._results = {}

    def scripts(self, point: str, subject: Subject = NO_FILE, staged: Path | None = None) -> None:
        session = self.session
        variables = {
            "ELTKIT_FILE": subject.path,
            "ELTKIT_FOLDER": subject.folder or (subject.path and subject.path.parent),
            "ELTKIT_FILE_ID": subject.file_id,
            "ELTKIT_FEED": self.node.name,
            "ELTKIT_RUN_ID": session.journal.run_id,
            "ELTKIT_STAGED": staged,
        }
        for hook in (hook for hook in self.hooks if hook.point == point and hook.language != "sql"):
            # After a start over, only one that changes the staged rows has its work to do again.
            if (hook, self._key(subject)) in self._results and point != "intermediate" and not self.replaying:
                continue
            with self._running(hook, subject) as result:
                if session.dry_run:
                    result.status, result.message = "skipped", "a dry run runs no script."
                    continue
                texts = {name: str(value or "") for name, value in variables.items()}
                rewritable = {"pre": subject.path, "intermediate": staged}.get(point)
                problem, result.output = run_script(hook, session.project.root, texts, rewritable)
                result.message = problem and f"{problem}."

    def sql(self, point: str, subject: Subject = NO_FILE, staged: str | None = None) -> None:
        session = self.session
        for hook in (hook for hook in self.hooks if hook.point == point and hook.language == "sql"):
            if (earlier := self._results.get((hook, self._key(subject)))) and earlier.status == "ignored":
                continue
            aborted = True
            with self._running(hook, subject) as result:
                names = {"this": self._table_of(self.node), "staged": staged}
                try:
                    script = render(session, hook, subject, names, self._table_of, literal)
                    judge_rows(hook, result, run_sql(session, hook, script, changed := set[str](), self.admits))
                    result.changed, aborted = sorted(changed), False
                except duckdb.InterruptException:
                    result.message = f"{past_its_limit(hook)}."
                except (duckdb.OutOfMemoryException, duckdb.FatalException, MachineError):
                    raise
                except (duckdb.Error, EltkitError) as error:
                    result.message = brief(error).removeprefix(f"{hook.path}:").strip()
            if aborted:
                raise StartOver

    def _table_of(self, node: Node) -> str:
        table_of = self.session.project.table
        return qualified(self.replaying if self.replaying and table_of(node) == table_of(self.node) else table_of(node))

    def staged(self, rows: str, subject: Subject = NO_FILE, recheck: Callable[[], object] = bool) -> None:
        """Run the hooks that see the staged table `rows`. `recheck` is called after those that may change it."""
        for point in ("intermediate", "audit_report", "audit_query"):
            columns = self.session.engine.describe(rows)
            self.sql(point, subject, rows)
            if any(hook.point == point and hook.language != "sql" for hook in self.hooks):
                self._scripts_on(rows, point, subject)
            if self.has(point) and isinstance(self.node, Feed):
                with self._blaming_last(point, subject):
                    _require_same_columns(columns, self.session.engine.describe(rows))
            if point == "intermediate" and self.has(point):
                recheck()

    @contextmanager
    def _blaming_last(self, point: str, subject: Subject) -> Iterator[None]:
        """What is wrong with the rows after the hooks of a point is put down to the last of them."""
        try:
            yield
        except (duckdb.Error, DataError) as error:
            key = self._key(subject)
            hook = next(hook for hook, own in reversed(self._results) if hook.point == point and own == key)
            result = self._results[hook, key]
            result.status, result.message = "failed", f"the rows that it wrote don't fit: {brief(error)}"
            raise HookError(hook, result) from None

    def _scripts_on(self, rows: str, point: str, subject: Subject) -> None:
        engine = self.session.engine
        with tempfile.TemporaryDirectory(prefix="eltkit-") as folder:
            path = Path(folder, "staged.parquet")
            engine.execute(f"COPY {rows} TO {literal(path)} (FORMAT parquet)")
            before = digest_of(path) if point == "intermediate" else None
            self.scripts(point, subject, path)
            if before and path.exists() and digest_of(path) != before:
                with self._blaming_last(point, subject):
                    _refill(engine, rows, f"read_parquet({literal(path)})")

    @contextmanager
    def _running(self, hook: Hook, subject: Subject) -> Iterator[HookResult]:
        """Time and record one hook. It has failed if the body gives its result a message and leaves its status."""
        result, start = (
            HookResult(hook=hook.path, node=self.node.name, status="ran", file=subject.name),
            time.monotonic(),
        )
        self.session.observer.progress(f"Running {hook.path}", 0, None)
        yield result
        self._results[hook, self._key(subject)] = result
        conclude(self.session, hook, result, start)
        if result.status == "ignored" and self.replaying:
            cause = f"{hook.path} failed as {subject.name} was replayed, and was ignored: {result.message}"
            self.session.report.warn("ignored", cause, node=self.node.name)
        if result.status == "ran":
            mail_report(self.session, hook, result)
        if result.status == "failed":
            raise HookError(hook, result)


def _require_same_columns(before: Sequence[Column], after: Sequence[Column]) -> None:
    old, new = ({name.lower() for name, _ in columns} for columns in (before, after))
    if added := sorted(new - old):
        raise DataError(
            f"they have the new column {added[0]}, which would not be stored. Work it out in a model instead."
        )
    if lost := sorted(old - new):
        raise DataError(f"they have lost the column {lost[0]}.")


def _refill(engine: Engine, rows: str, source: str) -> None:
    """Put the rows of `source` in place of those of the table `rows`, converting a value only if it stays the same."""
    columns, given, values = engine.describe(rows), engine.describe(source), []
    _require_same_columns(columns, given)
    types = {name.lower(): type for name, type in given}
    for name, type in columns:
        conversion, own = conversions.between(types[name.lower()], type), quote(name)
        values.append(value := conversion.value(own))
        inexact = f"{own} IS NOT NULL AND NOT coalesce({conversion.exact(own, value)}, false)"
        for (bent,) in engine.rows(f"SELECT {own}::VARCHAR FROM {source} WHERE {inexact} LIMIT 1"):
            raise DataError(f"{name} is {type}, and can't hold {bent[:60]!r} exactly.")
    engine.execute(f"DELETE FROM {rows}", f"INSERT INTO {rows} SELECT {', '.join(values)} FROM {source}")


def judge_rows(hook: Hook, result: HookResult, rows: Sequence[dict[str, str | None]]) -> None:
    if hook.point.startswith("audit") or hook.target:
        result.rows = list(rows)
    if hook.point == "audit_query" and rows:
        found = "; ".join(map(row_text, rows[:_QUOTED_ROWS]))
        result.message = f"the audit found {plural(len(rows), 'row')}: {found[:1000]}"


def conclude(session: Session, hook: Hook, result: HookResult, start: float) -> None:
    result.seconds = time.monotonic() - start
    if result.message and result.status == "ran":
        result.status = "ignored" if hook.on_error == "ignore" else "failed"
    if result.output or result.message:
        # Now, since the end of the output goes into the report beside a file, before the result is reported.
        mask = session.report.mask
        result.output, result.message = mask(result.output), result.message and mask(result.message)


def mail_report(session: Session, hook: Hook, result: HookResult) -> None:
    """Queue an audit report before the commit, so that no crash loses it. One that is made again is not sent again."""
    node = session.project.graph.nodes.get(hook.node)
    if hook.point != "audit_report" or not (result.rows or result.output) or not session.engine_path:
        return
    lines = map(row_text, result.rows)
    digest = hashlib.sha256(json.dumps([result.rows, result.output]).encode()).hexdigest()
    key = f"audit {hook.path} {result.file or session.journal.run_id} {time.strftime('%F')} {digest}"
    parts = {hook.path: "\n".join(map(printable, [*lines, *result.output.splitlines()]))}
    headline = f"Audit report for {result.file or hook.node}"
    notification = alert(
        session.project, key, "audit_report", node, headline, parts, file=result.file, rows=result.rows
    )
    Outbox(session.journal).post([(notification, recipients(session.project, node, "audit_report"))])


def run_post_scripts(session: Session, names: Collection[str]) -> list[Hook]:
    """Run these nodes' pending post scripts that wait for no target, in order. Returns the hooks that failed."""
    failures, held = [], set[str]()
    for action in (action for action in pending_actions(session.engine, PostScripts) if action.feed in names):
        if action.waits or action.feed in held:
            held.add(action.feed)
            continue
        hooks = Hooks(session, session.project.graph.nodes[action.feed])
        if error := hooks.after_commit(_subject(session, action)):
            failures.append(error.hook)
            held.update([action.feed] if error.hook.on_error == "die" else ())
        hooks.report()
        clear_pending(session.engine, [action])
    return failures


def _subject(session: Session, action: PendingAction[PostScripts]) -> Subject:
    file, path = action.details.file, action.details.path
    if file is None:
        return NO_FILE
    if path and not scheme_of(path):
        found = session.project.root / path
    else:
        found = _find(session, session.project.feeds[action.feed], file, action.details.file_id or 0)
    return Subject(file, found, action.details.file_id)


def _find(session: Session, feed: Feed, file: str, file_id: int) -> Path:
    """A copy of a file from a remote archive, or where the file is if a crash came before that was recorded."""
    loads = receipts_of(session.project, session.engine, feed).all()
    keys = [own.path for own in loads if (own.file_id, own.file) == (file_id, file) and own.path] or [
        file,
        f"{file}.gz",
    ]
    return next(
        filter(None, map(session.ledgers.of(feed).archive.fetch, keys)), folder_of(session.project, feed) / file
    )
