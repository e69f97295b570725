"""The list of open problems. One stays until the work that found it is done again and goes well, or it is dismissed."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import astuple, dataclass, fields, replace

from eltkit.errors import plural
from eltkit.history.file_report import row_text
from eltkit.history.store import Store
from eltkit.project.addresses import scheme_of
from eltkit.project.project import Project
from eltkit.results import Check, CheckResult, Problem, Report

# These are only warnings to the run that finds them, yet they need a person.
_LASTING_WARNINGS = ("stray", "waiting", "unarchived")
_COLUMNS = ", ".join(field.name for field in fields(Problem))
_OF_CHECK = "code = ? AND node IS ? AND subject IS ? AND target IS ?"


@dataclass(frozen=True)
class Entry:
    """A problem on the list. It is `told` once its alert has been posted."""

    problem: Problem
    since: float
    told: bool = False
    dismissed: bool = False

    @property
    def key(self) -> tuple[Check, str | None]:
        return self.problem.check, self.problem.file


def entries(store: Store) -> list[Entry]:
    found = store.rows(f"SELECT {_COLUMNS}, since, told, dismissed FROM problems ORDER BY since, rowid")
    return [Entry(Problem(*row[:-3]), row[-3], bool(row[-2]), bool(row[-1])) for row in found]


def save(store: Store, kept: Collection[Entry], gone: Collection[Entry] = ()) -> None:
    if kept or gone:
        with store.transaction() as database:
            keys = [(*entry.problem.check, entry.problem.file) for entry in (*kept, *gone)]
            database.executemany(f"DELETE FROM problems WHERE {_OF_CHECK} AND file IS ?", keys)
            rows = [(*astuple(entry.problem), entry.since, entry.told, entry.dismissed) for entry in kept]
            database.executemany(f"INSERT INTO problems VALUES ({', '.join('?' * (len(fields(Problem)) + 3))})", rows)


def update(store: Store, checks: Collection[Check], found: Iterable[Problem], now: float) -> None:
    """Record that `checks` were made, and `found` these problems. Their other problems are closed.

    A dismissed error is open again if it happens again. A dismissed warning describes a state, and stays dismissed.
    """
    before, current = {entry.key: entry for entry in entries(store)}, dict[object, Entry]()
    for problem in found:
        if problem.severity == "error" or problem.code in _LASTING_WARNINGS:
            old = before.get((new := Entry(problem, now)).key)
            recurs = old and not (old.dismissed and problem.severity == "error")
            current.setdefault(new.key, replace(old, problem=problem) if old and recurs else new)
    gone = [entry for key, entry in before.items() if key not in current and entry.problem.check in checks]
    save(store, [entry for entry in current.values() if entry != before.get(entry.key)], gone)


def record_report(store: Store, project: Project, report: Report, now: float) -> None:
    """Bring the list up to date with a command's outcome."""
    outcomes = dict(_outcomes(project, report))
    failures = [Problem(check.code, cause, *check[1:]) for check, cause in outcomes.items() if cause]
    update(store, {*report.checks, *outcomes}, [*failures, *report.problems], now)


def _outcomes(project: Project, report: Report) -> Iterator[tuple[Check, str | None]]:
    """Each check that a result stands for, with the cause of its failure, or None if it went well."""
    failed_tests = {test.model for test in report.tests if test.status in ("failed", "skipped")}
    for model in (model for model in report.models if model.status != "skipped"):
        yield Check("model", model.name), (model.message or "it failed.") if model.status == "failed" else None
    for test in (test for test in report.tests if test.status != "skipped"):
        yield _test_check(project, test), _test_failure(test) if test.status == "failed" else None
    for name in {model.name for model in report.models if model.status in ("built", "unchanged")} - failed_tests:
        yield Check("test", name, f"{name}.ctl"), None
    owners = {node.table: node.name for node in project.graph.nodes.values() if node.publish}
    for table in report.published:
        node, failed = owners.get(table.table, table.table), table.status == "failed"
        yield Check("publish", node, None, table.target), (table.message or "the publish failed.") if failed else None
        if not failed:
            yield Check("behind", node, None, table.target), None
    for compared in report.verified:
        node, well = owners.get(compared.table, compared.table), compared.status in ("equal", "repaired")
        cause = f"eltkit verify: {compared.message or f'it differs in {compared.target}.'}"
        yield Check("behind", node, None, compared.target), cause if compared.behind and not well else None
        if well or not compared.behind:
            yield Check("verify", node, None, compared.target), None if well else cause
    yield from _hook_outcomes(report)


def _test_check(project: Project, test: CheckResult) -> Check:
    """The rules of a model's controlfile are checked together, and have a result of their own only when they fail."""
    named = any(own.name == test.name for own in project.tests_by_node.get(test.model, ()))
    return Check("test", test.model, test.name if named else f"{test.model}.ctl")


def _test_failure(test: CheckResult) -> str:
    return "\n".join(
        [f"the test {test.name} failed.", f"{plural(test.failures, 'row')}. {test.message}", *map(row_text, test.rows)]
    )


def _hook_outcomes(report: Report) -> Iterator[tuple[Check, str | None]]:
    """A hook that stops a file, a model or a publish is a part of that problem. One failure outweighs other turns."""
    stopped = {file.file for file in report.files if file.status == "failed"}
    stopped |= {model.name for model in report.models if model.status == "failed"}
    refusing = {table.target for table in report.published if table.status == "failed"}
    for hook in sorted(report.hooks, key=lambda hook: hook.status == "failed"):
        if hook.status != "failed":
            yield Check("hook", hook.node, hook.hook), None
        elif not stopped & {hook.file, hook.node} and hook.target not in refusing:
            yield Check("hook", hook.node, hook.hook), f"{hook.hook}: {hook.message}\n{hook.output}".rstrip()


def still_open(store: Store, project: Project) -> list[Entry]:
    """Those that are not dismissed, and whose feed, model, test, hook, target or file is still there."""
    return [entry for entry in entries(store) if not entry.dismissed and _applies(entry.problem, project)]


def _applies(problem: Problem, project: Project) -> bool:
    node, name = project.graph.nodes.get(problem.node or ""), problem.node or ""
    if problem.code == "test":
        return problem.subject in (*(test.name for test in project.tests_by_node.get(name, ())), node and f"{name}.ctl")
    if problem.code == "hook":
        return any(hook.path == problem.subject for hook in project.hooks.get(name, ()))
    # A name that is not text has been respelt, and can't be looked up.
    if (file := problem.file) and not scheme_of(file) and "\\x" not in file and not (project.root / file).exists():
        return False
    if problem.target and not (problem.target in project.profile.outputs and node and node.publish):
        return False
    return not name or name in project.tests_by_node or bool(node and getattr(node, "active", True))
