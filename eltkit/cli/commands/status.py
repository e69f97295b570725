import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import eltkit
from eltkit.cli import options
from eltkit.cli.display import show
from eltkit.errors import plural
from eltkit.history.file_report import printable
from eltkit.project.times import format_duration
from eltkit.results import Observer, Report, to_json

if TYPE_CHECKING:
    from eltkit.api.status import Status

_MOST_NAMES = 5


def command(
    prometheus: Annotated[bool, typer.Option("--prometheus", help="Print Prometheus text.")] = False,
    target: options.Target = None,
    project_dir: options.ProjectDir = Path(),
    json: options.Json = False,
) -> None:
    """Show each feed's last file, what has failed, and each target's lag. Exits 1 while anything needs a person.

    Example: eltkit status --target prod
    """

    def describe(_: Observer) -> Report:
        found = eltkit.status(project_dir, target=target)
        if prometheus:
            print(found.prometheus(), end="")
        else:
            print(to_json(found) if json else "\n".join(map(printable, _lines(found))))
        sys.exit(0 if found.ok else 1)

    show(json, describe)


def _lines(found: "Status") -> Iterator[str]:
    feeds = {feed.feed: feed for feed in found.feeds}
    others = [name for name in found.failed_files | found.problems if name not in feeds]
    width = max(map(len, ["", *feeds, *others, *(target.target for target in found.targets)]))
    for name, feed in feeds.items():
        word = "late" if feed.late else "failed" if found.has_failed(name) else "ok"
        last = (
            "no file yet"
            if feed.age_seconds is None
            else f"{feed.last_file or 'ran'}, {format_duration(feed.age_seconds)} ago"
        )
        due = f"  due {format_duration(feed.late_seconds)} ago (sla {feed.sla})" if feed.late else ""
        yield f"{word:<7} feed    {name:{width}}  {last}{due}  {_failures(found, name)}".rstrip()
    for name in others:
        yield f"failed  {'feed' if name in found.failed_files else 'model':<7} {name:{width}}  {_failures(found, name)}"
    for target in found.targets:
        word = "late" if target.late else "behind" if target.behind else "ok"
        lag = f"lag {format_duration(target.lag_seconds)}" + (f", in {_some(target.behind)}" if target.behind else "")
        yield f"{word:<7} target  {target.target:{width}}  {lag}  {target.message or ''}".rstrip()
    for problem in (problem for problem in found.open if not problem.node):
        yield f"{'open':<7} {problem.code:<7} {problem}"
    run = found.last_run
    yield f"Last run: #{run.id} at {run.started} UTC, {run.status}." if run else "Nothing has run yet."
    if found.watch and found.watch.alive:
        yield "eltkit watch is running."
    if found.open:
        yield f"{plural(len(found.open), 'open problem')}. To give up on one: eltkit dismiss NAME"
    if found.unsent:
        yield f"Not yet sent: {plural(found.unsent, 'letter')} (alerts or replies)."


def _failures(found: "Status", name: str) -> str:
    files = found.failed_files.get(name)
    return "  ".join(filter(None, [f"in the fail folder: {_some(files)}" if files else "", found.problems.get(name)]))


def _some(names: list[str]) -> str:
    return ", ".join(names[:_MOST_NAMES]) + (
        f" and {len(names) - _MOST_NAMES:,} more" if len(names) > _MOST_NAMES else ""
    )
