"""`eltkit history`: what ran, and why it failed."""

import time
from dataclasses import replace
from datetime import datetime
from pathlib import Path

from eltkit.errors import ProjectError, suggest
from eltkit.history.journal import stamp
from eltkit.history.search import STATUSES, Filter, Run, find_runs, reading
from eltkit.project.profiles import read_profile
from eltkit.project.times import duration


def past_runs(
    project_dir: str | Path = ".",
    *,
    target: str | None = None,
    run: int | None = None,
    feed: str | None = None,
    tag: str | None = None,
    file: str | None = None,
    status: str | None = None,
    since: str | None = None,
    until: str | None = None,
    limit: int = 20,
    before: int | None = None,
    steps: bool | int = True,
) -> list[Run]:
    """The latest runs that match, newest first. It needs neither the engine nor, without `tag`, a valid project.

    `since` and `until` are ISO times or ages, like 12h. For the next page, pass the last run's id as `before`.
    Without `steps`, a run has only their counts, and `past_steps` pages through them. With a number, it has that
    many of each kind and status.
    """
    wanted = history_filter(run, feed, file, status, None, since, until)
    if tag:
        wanted = replace(wanted, among=_tagged(project_dir, target, tag))
    with reading(engine_file(project_dir, target)) as store:
        return find_runs(store, wanted, limit, before, steps=steps)


def _tagged(project_dir: str | Path, target: str | None, tag: str) -> tuple[str, ...]:
    from eltkit.project.project import read_project

    nodes = read_project(project_dir, target).graph.nodes.values()
    if not (names := tuple(node.name for node in nodes if tag in node.tags)):
        known = {own for node in nodes for own in node.tags}
        raise ProjectError(f'no feed or model has the tag "{tag}".{suggest(tag, known)}')
    return names


def engine_file(project_dir: str | Path, target: str | None) -> Path | None:
    root = Path(project_dir).resolve()
    return read_profile(root, target).engine_path(root)


def history_filter(
    run: int | None,
    feed: str | None,
    file: str | None,
    status: str | None,
    kind: str | None,
    since: str | None,
    until: str | None,
) -> Filter:
    if status and status not in STATUSES:
        raise ProjectError(f'"{status}" is not a status.{suggest(status, STATUSES) or " Try failed or loaded."}')
    return Filter(run, feed, file, status, kind, _moment(since), _moment(until))


def _moment(text: str | None) -> str | None:
    if not text:
        return None
    try:
        return stamp(max(time.time() - duration(text), 0))
    except ValueError:
        try:
            moment = datetime.fromisoformat(text)
        except ValueError:
            raise ProjectError(f'"{text}" is neither an age, like 12h, nor a time, like 2026-06-09 18:00.') from None
    return stamp(moment.timestamp()) if moment.tzinfo else f"{moment:%Y-%m-%d %H:%M:%S}"
