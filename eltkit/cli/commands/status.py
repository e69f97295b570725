from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

import typer

import eltkit
from eltkit.cli.display import show
from eltkit.cli.options import HERE, Json, ProjectDir, Target
from eltkit.errors import plural
from eltkit.history.file_report import printable
from eltkit.project.times import spelt
from eltkit.results import Observer, Report, to_json

if TYPE_CHECKING:
    from eltkit.flow.status import Status


def command(
    prometheus: Annotated[bool, typer.Option("--prometheus", help="Print Prometheus text.")] = False,
    target: Target = None,
    project_dir: ProjectDir = HERE,
    json: Json = False,
) -> None:
    """Show each feed's last file and each target's lag. Exits 1 if anything is late.

    Example: eltkit status --target prod
    """

    def describe(_: Observer) -> Report:
        found = eltkit.status(project_dir, target=target)
        if prometheus:
            print(found.prometheus(), end="")
        else:
            print(to_json(found) if json else "\n".join(map(printable, _lines(found))))
        raise typer.Exit(0 if found.ok else 1)

    show(json, describe)


def _lines(found: "Status") -> Iterator[str]:
    width = max(map(len, ["", *(feed.feed for feed in found.feeds), *(target.target for target in found.targets)]))
    for feed in found.feeds:
        last = (
            "no file yet" if feed.age_seconds is None else f"{feed.last_file or 'ran'}, {spelt(feed.age_seconds)} ago"
        )
        due = f"  due {spelt(feed.late_seconds)} ago (sla {feed.sla})" if feed.late else ""
        failed = f"  {feed.failed_file} failed" if feed.failed_file else ""
        yield f"{'late' if feed.late else 'ok':<7} feed    {feed.feed:{width}}  {last}{due}{failed}"
    for target in found.targets:
        word = "late" if target.late else "behind" if target.behind else "ok"
        lag = f"lag {spelt(target.lag_seconds)}" + (f", in {', '.join(target.behind)}" if target.behind else "")
        yield f"{word:<7} target  {target.target:{width}}  {lag}  {target.message or ''}".rstrip()
    run = found.last_run
    yield f"Last run: #{run.id} at {run.started} UTC, {run.status}." if run else "Nothing has run yet."
    if found.unsent:
        yield f"Not yet sent: {plural(found.unsent, 'letter')} (alerts or replies)."
