"""Alerts for what goes wrong in a run, other than a file: each is told once, until it has cleared."""

import hashlib
import re
import time
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass

from eltkit.errors import plural
from eltkit.history.alerts import alert, raise_late, recipients
from eltkit.history.file_report import printable
from eltkit.history.journal import Journal
from eltkit.history.outbox import Outbox
from eltkit.history.rows import row_text
from eltkit.history.standings import jobs_done
from eltkit.project.node import Node
from eltkit.project.project import Project
from eltkit.results import Report


@dataclass(frozen=True)
class _Outcome:
    """With no `problem`, it went well. With no `node`, it concerns all of them."""

    key: str
    node: Node | None
    headline: str
    problem: str | None


def raise_alerts(journal: Journal, project: Project, report: Report, looked_at: Collection[str]) -> None:
    """`looked_at` are the feeds whose errors had a chance to recur."""
    outbox, now = Outbox(journal), time.time()
    known, outcomes = outbox.incidents(), {outcome.key: outcome for outcome in _outcomes(project, report)}
    _post(outbox, project, [o for o in outcomes.values() if o.problem is not None and o.key not in known], now)
    gone = [key for key, node in known.items() if key.startswith("error ") and (not node or node in looked_at)]
    outbox.close_incidents(
        [key for key in known if (outcomes[key].problem is None if key in outcomes else key in gone)]
    )
    _post_successes(outbox, project, report, now)
    _post_warnings(outbox, project, report)
    raise_late(journal, project, now)


def note_broken_project(journal: Journal, project: Project, problem: str | None) -> None:
    """`project` is the last good one. With no `problem`, it has been mended."""
    outbox, outcome = Outbox(journal), _Outcome("project", None, "a change to the project was refused", problem)
    if problem is None:
        outbox.close_incidents([outcome.key])
    elif outcome.key not in outbox.incidents():
        _post(outbox, project, [outcome], time.time())


def _outcomes(project: Project, report: Report) -> Iterator[_Outcome]:
    nodes = project.graph.nodes
    by_table = {node.table: node for node in nodes.values()}
    for model in (model for model in report.models if model.status != "skipped"):
        problem = (model.message or "") if model.status == "failed" else None
        yield _Outcome(f"model {model.name}", nodes.get(model.name), f"the model {model.name} failed", problem)
    for test in report.tests:
        problem = test.message or "" if test.status == "failed" else None
        rows = map(row_text, test.rows)
        problem = problem if problem is None else "\n".join([f"{plural(test.failures, 'row')}. {problem}", *rows])
        yield _Outcome(f"test {test.name}", nodes.get(test.model), f"the test {test.name} failed", problem)
    for table in report.published:
        key, headline = f"publish {table.target} {table.table}", f"{table.table} is not published to {table.target}"
        problem = (table.message or "") if table.status == "failed" else None
        yield _Outcome(key, by_table.get(table.table), headline, problem)
    # A hook that stops a file, a model or a publish is told of with that.
    stopped = {file.file for file in report.files if file.status == "failed"}
    stopped |= {model.name for model in report.models if model.status == "failed"}
    for hook in (hook for hook in report.hooks if not stopped & {hook.file, hook.node}):
        if not (hook.target and any(t.status == "failed" and t.target == hook.target for t in report.published)):
            problem = f"{hook.message}\n{hook.output}" if hook.status == "failed" else None
            yield _Outcome(f"hook {hook.hook}", nodes.get(hook.node), f"{hook.hook} failed", problem)
    for error in report.errors:
        node = nodes.get(error.partition(":")[0])
        # Counts, ports and process ids change from one try to the next.
        key = "error " + re.sub(r"0x\w+|[0-9][0-9,]*| [0-9,]+ files? left waiting.", "", error.split(". ")[0])
        yield _Outcome(key, node, f"{node.name if node else 'a run'} failed", error)


def _post(outbox: Outbox, project: Project, troubles: list[_Outcome], now: float) -> None:
    """One letter for each recipient, since an outage fails every table at once."""
    everyone = dict.fromkeys(to for node in (None, *project.graph.nodes.values()) for to in recipients(project, node))
    heard = defaultdict[str, list[_Outcome]](list)
    for trouble in troubles:
        for to in recipients(project, trouble.node) if trouble.node else recipients(project, None) or everyone:
            heard[to].append(trouble)
    mailings = []
    for to, (first, *others) in heard.items():
        headline = first.headline + (f", and {len(others)} more" if others else "")
        parts = {t.headline: "\n".join(map(printable, str(t.problem).splitlines())) for t in (first, *others)}
        mailings.append((alert(project, f"{first.key} {now}", "failure", first.node, headline, parts), [to]))
    outbox.post(mailings, opens=[(t.key, t.node.name if t.node else None) for told in heard.values() for t in told])


def _post_successes(outbox: Outbox, project: Project, report: Report, now: float) -> None:
    """Of models and plain jobs."""
    names = {model.name for model in report.models if model.status == "built"} | jobs_done(project, report)
    nodes = [project.graph.nodes[name] for name in sorted(names) if name in project.graph.nodes]
    outbox.post(
        (alert(project, f"success {node.name} {now}", "success", node, f"{node.name} succeeded", {"": "It ran."}), to)
        for node in nodes
        if (to := recipients(project, node, "success"))
    )


def _post_warnings(outbox: Outbox, project: Project, report: Report) -> None:
    """Of files that loaded, tests and ignored hooks. The same ones are told once a day."""
    feeds, found = {file.file: file.feed for file in report.files}, defaultdict[str | None, list[str]](list)
    for warning in report.warnings:
        found[feeds.get(warning.partition(": ")[0])].append(warning)
    for test in (test for test in report.tests if test.status == "warned"):
        found[test.model].append(f"the test {test.name} found {plural(test.failures, 'row')}.")
    for hook in (hook for hook in report.hooks if hook.status == "ignored"):
        found[hook.node].append(f"{hook.hook}: {hook.message}")
    for name, warnings in found.items():
        if (node := project.graph.nodes.get(name or "")) and (to := recipients(project, node, "warning")):
            text, headline = "\n".join(map(printable, warnings)), f"{name} has {plural(len(warnings), 'warning')}"
            key = f"warning {name} {time.strftime('%F')} {hashlib.sha256(text.encode()).hexdigest()}"
            outbox.post([(alert(project, key, "warning", node, headline, {"": text}), to)])
