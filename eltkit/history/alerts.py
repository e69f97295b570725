"""What alerts say, who gets them, and when one is not to be repeated."""

from collections.abc import Mapping
from typing import Any

from eltkit.history.file_report import printable
from eltkit.history.outbox import Letter, Outbox
from eltkit.history.standings import feed_statuses, note_known
from eltkit.history.store import Store
from eltkit.project import times, values
from eltkit.project.masking import mask_for
from eltkit.project.node import Node
from eltkit.project.project import Project
from eltkit.results import masked


def recipients(project: Project, node: Node | None, event: str = "failure") -> tuple[str, ...]:
    """A node's `notify`, or else the profile's. Lateness and audit reports go out whatever `notify_on` says."""
    if node and event in ("failure", "warning", "success") and event not in node.operations.notify_on:
        return ()
    # Not rendered, so that no secret is stored.
    return (node and node.operations.notify) or values.items(project.profile.settings.raw.get("notify") or ())


def alert(
    project: Project, key: str, event: str, node: Node | None, headline: str, parts: Mapping[str, Any], **data: Any
) -> Letter:
    """`parts` are the sections of the text, by title. A webhook gets `data` beside it."""
    name = project.root.name
    about = {"Owner": node.owner, "Description": node.description} if node else {}
    sections = [f"{title}:\n{text}" if title else str(text) for title, text in {**parts, **about}.items() if text]
    known = {"event": event, "project": name, "feed": node and node.name, "owner": node and node.owner}
    subject, text, mask = printable(f"[eltkit {name}] {headline}"), "\n\n".join(sections) + "\n", mask_for(project)
    return Letter(key, mask(subject), mask(text), known | masked(data, mask))


def raise_late(store: Store, project: Project, now: float) -> None:
    """One alert for each missed deadline, and one escalation if the feed stays late."""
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
            headline = f"Escalation: {node.name} is {times.spelt(status.late_seconds)} late"
            stages.append(("escalation", headline, tuple(dict.fromkeys([*operations.escalate, *usual]))))
        for event, headline, to in stages:
            current.add(incident := f"sla {event} {node.name} {status.due}")
            if incident not in known:
                letter = alert(project, incident, event, node, headline, {"": text}, due=status.due, sla=status.sla)
                outbox.post([(letter, to)], opens=[(incident, node.name)])
    outbox.close_incidents([key for key in known if key.startswith("sla ") and key not in current])
