"""`post` scripts. Each is owed from the commit of its file or model, and runs once the targets have the rows."""

from collections.abc import Collection
from pathlib import Path

from eltkit.engine.dues import Due, clear_dues, open_dues
from eltkit.flow.hooking.hook_sql import NO_FILE, Subject
from eltkit.flow.hooking.hooks import Hooks
from eltkit.flow.session import Session
from eltkit.inboxes.inlets import folder_of
from eltkit.project.hooks import Hook


def run_post_scripts(session: Session, names: Collection[str]) -> list[Hook]:
    """Run those of these nodes that wait for nothing, in order, even from before a crash. Returns those that failed."""
    failures, held = [], set[str]()
    for due in (due for due in open_dues(session.engine, "post") if due.feed in names):
        if due.waits or due.feed in held:
            held.add(due.feed)
            continue
        hooks = Hooks(session, session.project.graph.nodes[due.feed])
        if error := hooks.after_commit(_subject(session, due)):
            failures.append(error.hook)
            held.update([due.feed] if error.hook.on_error == "die" else ())
        hooks.report()
        clear_dues(session.engine, [due])
    return failures


def _subject(session: Session, due: Due) -> Subject:
    if "file" not in due.details:
        return NO_FILE
    return Subject(due.details["file"], _path(session, due), due.details["file_id"])


def _path(session: Session, due: Due) -> Path:
    """After a crash, the due may not say where its file went."""
    project, file = session.project, due.details["file"]
    if "path" in due.details:
        return Path(project.root, due.details["path"])
    feed = project.feeds[due.feed]
    folders = (project.root / feed.archive, folder_of(project, feed))
    places = [folder / name for folder in folders for name in (file, f"{file}.gz")]
    return Path(next((place for place in places if place.exists()), places[0]))
