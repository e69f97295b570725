"""Alerts for what goes wrong in a run, other than a file: each is told once, until it has cleared."""

import hashlib
import time
from collections import defaultdict
from dataclasses import replace

from eltkit.errors import plural
from eltkit.history import problems
from eltkit.history.alerts import alert, raise_late, recipients
from eltkit.history.file_report import printable
from eltkit.history.journal import Journal
from eltkit.history.outbox import Outbox
from eltkit.history.problems import Entry
from eltkit.history.standings import jobs_done
from eltkit.history.store import Store
from eltkit.project.project import Project
from eltkit.results import Problem, Report

# The parts of a delivery seldom come at once, so one that waits is told of only after this many seconds.
_PATIENCE = 3600.0
_HEADLINES = {
    "model": "the model {node} failed",
    "test": "the test {subject} failed",
    "hook": "{subject} failed",
    "publish": "{node} is not published to {target}",
    "verify": "{node} differs in {target}",
    "behind": "{node} differs in {target}",
    "stray": "a file in {subject} is not loaded",
    "waiting": "files of {node} are waiting",
    "project": "a change to the project was refused",
    "run": "a run failed",
}


def raise_alerts(journal: Journal, project: Project, report: Report) -> None:
    outbox, now = Outbox(journal), time.time()
    raise_open(journal, project, now)
    _post_successes(outbox, project, report, now)
    _post_warnings(outbox, project, report)


def raise_open(store: Store, project: Project, now: float) -> None:
    """Tell of the open problems that nobody has heard of yet, and of late feeds."""
    untold = [entry for entry in problems.still_open(store, project) if not entry.told]
    if due := [entry for entry in untold if entry.problem.code != "waiting" or entry.since <= now - _PATIENCE]:
        _post(Outbox(store), project, due)
        problems.save(store, [replace(entry, told=True) for entry in due])
    raise_late(store, project, now)


def _headline(problem: Problem) -> str:
    return _HEADLINES.get(problem.code, "{node} failed").format(**vars(problem))


def _post(outbox: Outbox, project: Project, untold: list[Entry]) -> None:
    """One letter for each recipient, since an outage fails every table at once."""
    everyone = dict.fromkeys(to for node in (None, *project.graph.nodes.values()) for to in recipients(project, node))
    heard, nodes = defaultdict[str, list[Entry]](list), project.graph.nodes
    for entry in untold:
        node = nodes.get(entry.problem.node or "")
        for to in recipients(project, node) if node else recipients(project, None) or everyone:
            heard[to].append(entry)
    mailings = []
    for to, (first, *others) in heard.items():
        headline = _headline(first.problem) + (f", and {len(others)} more" if others else "")
        parts = defaultdict[str, list[str]](list)
        for entry in (first, *others):
            parts[_headline(entry.problem)] += map(printable, str(entry.problem).splitlines())
        texts, node = {title: "\n".join(lines) for title, lines in parts.items()}, nodes.get(first.problem.node or "")
        mailings.append((alert(project, f"{first.key} {first.since}", "failure", node, headline, texts), [to]))
    outbox.post(mailings)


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
    found = defaultdict[str | None, list[str]](list)
    for problem in (problem for problem in report.problems if problem.code in ("file", "model")):
        found[problem.node] += [str(problem)] if problem.severity == "warning" else []
    for test in (test for test in report.tests if test.status == "warned"):
        found[test.model].append(f"the test {test.name} found {plural(test.failures, 'row')}.")
    for hook in (hook for hook in report.hooks if hook.status == "ignored"):
        found[hook.node].append(f"{hook.hook}: {hook.message}")
    for name, warnings in found.items():
        if warnings and (node := project.graph.nodes.get(name or "")) and (to := recipients(project, node, "warning")):
            text, headline = "\n".join(map(printable, warnings)), f"{name} has {plural(len(warnings), 'warning')}"
            key = f"warning {name} {time.strftime('%F')} {hashlib.sha256(text.encode()).hexdigest()}"
            outbox.post([(alert(project, key, "warning", node, headline, {"": text}), to)])
