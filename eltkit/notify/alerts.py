"""Alerts: what they say, who gets them, and telling of each problem once."""

import hashlib
import time
from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

from eltkit.errors import plural
from eltkit.history import problems
from eltkit.history.file_report import printable
from eltkit.history.freshness import feed_statuses, jobs_done, note_known
from eltkit.history.journal import Journal
from eltkit.history.problems import Entry
from eltkit.history.store import Store
from eltkit.notify.outbox import Notification, Outbox
from eltkit.project import times, values
from eltkit.project.masking import mask_for
from eltkit.project.node import Node
from eltkit.project.project import Project
from eltkit.results import Problem, Report, masked


def recipients(project: Project, node: Node | None, event: str = "failure") -> tuple[str, ...]:
    """A node's `notify`, or else the profile's. Lateness and audit reports go out whatever `notify_on` says."""
    if node and event in ("failure", "warning", "success") and event not in node.operations.notify_on:
        return ()
    # Not rendered, so that no secret is stored.
    return (node and node.operations.notify) or values.items(project.profile.settings.raw.get("notify") or ())


def alert(
    project: Project, key: str, event: str, node: Node | None, headline: str, parts: Mapping[str, Any], **data: Any
) -> Notification:
    """`parts` are the sections of the text, by title. A webhook gets `data` beside it."""
    name = project.root.name
    about = {"Owner": node.owner, "Description": node.description} if node else {}
    sections = [f"{title}:\n{text}" if title else str(text) for title, text in {**parts, **about}.items() if text]
    known = {"event": event, "project": name, "feed": node and node.name, "owner": node and node.owner}
    subject, text, mask = printable(f"[eltkit {name}] {headline}"), "\n\n".join(sections) + "\n", mask_for(project)
    return Notification(key, mask(subject), mask(text), known | masked(data, mask))


def raise_late(store: Store, project: Project, now: float, starting: Collection[str] = ()) -> None:
    """One alert for each missed deadline, and one escalation if the feed stays late. Those `starting` get none yet."""
    outbox = Outbox(store)
    note_known(store, [name for name, node in project.graph.nodes.items() if node.operations.sla], now)
    known, current = outbox.incidents(), set()
    for status in (status for status in feed_statuses(store, project, now) if status.late):
        node = project.graph.nodes[status.feed]
        operations, usual = node.operations, recipients(project, node, "late")
        last = f"The last was {status.last_file or 'a run'}, at {status.last_loaded} UTC." if status.last_loaded else ""
        failed = f" {status.failed_file} came and failed." if status.failed_file else ""
        text = printable(
            f"{node.name} was due at {status.due} UTC (sla {status.sla}). {last or 'None has come.'}{failed}"
        )
        stages = [("late", f"{node.name} is late", usual)]
        if status.late_seconds >= operations.escalate_after:
            headline = f"Escalation: {node.name} is {times.format_duration(status.late_seconds)} late"
            stages.append(("escalation", headline, tuple(dict.fromkeys([*operations.escalate, *usual]))))
        for event, headline, to in stages:
            current.add(incident := f"sla {event} {node.name} {status.due}")
            if incident not in known and node.name not in starting:
                notification = alert(
                    project, incident, event, node, headline, {"": text}, due=status.due, sla=status.sla
                )
                outbox.post([(notification, to)], opens=[(incident, node.name)])
    outbox.close_incidents([key for key in known if key.startswith("sla ") and key not in current])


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
    "unarchived": "{subject} was lost before it was archived",
    "project": "a change to the project was refused",
    "run": "a run failed",
}


def raise_alerts(journal: Journal, project: Project, report: Report, *, watching: bool) -> None:
    """`watch` tells of late feeds by itself, since it knows whose files are on their way."""
    outbox, now = Outbox(journal), time.time()
    raise_open(journal, project, now)
    if not watching:
        raise_late(journal, project, now)
    _post_successes(outbox, project, report, now)
    _post_warnings(outbox, project, report)


def raise_open(store: Store, project: Project, now: float) -> None:
    """Tell of the open problems that nobody has heard of yet."""
    untold = [entry for entry in problems.still_open(store, project) if not entry.told]
    if due := [entry for entry in untold if entry.problem.code != "waiting" or entry.since <= now - _PATIENCE]:
        _post(Outbox(store), project, due)
        problems.save(store, [replace(entry, told=True) for entry in due])


def _headline(problem: Problem) -> str:
    return _HEADLINES.get(problem.code, "{node} failed").format(**vars(problem))


def _post(outbox: Outbox, project: Project, untold: list[Entry]) -> None:
    """One alert for each recipient, since an outage fails every table at once."""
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
