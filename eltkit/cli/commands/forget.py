import sys
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

import eltkit
from eltkit.cli import lines, options
from eltkit.cli.display import show
from eltkit.errors import UsageError
from eltkit.results import Observer, Report


def command(
    where: Annotated[
        str, typer.Option(metavar="SQL", callback=options.check_encoding, help="A condition on the feed's columns.")
    ],
    select: options.Select = (),
    exclude: options.Exclude = (),
    yes: Annotated[bool, typer.Option("--yes", help="Don't ask first.")] = False,
    dry_run: options.ShowChanges = False,
    target: options.Target = None,
    vars: options.Vars = None,
    project_dir: options.ProjectDir = Path(),
    json: options.Json = False,
) -> None:
    """Erase rows for good: from tables, histories, targets, the engine file, and archived and failed files.

    Example: eltkit forget --select customers --where "id = 17" --target prod
    """

    def forget(observer: Observer) -> Report:
        given = partial(
            eltkit.forget,
            where,
            project_dir,
            select=select,
            exclude=exclude,
            target=target,
            vars=options.parse_vars(vars),
        )
        if not (yes or dry_run):
            if not (trial := given(dry_run=True)).ok:
                return trial
            _confirm(trial)
        return given(dry_run=dry_run, observer=observer)

    show(json, forget)


def _confirm(trial: Report) -> None:
    print(*map(lines.table_change, trial.tables), sep="\n", file=sys.stderr)
    print("That is what would happen, and it can't be undone. Erase them? [y/N] ", end="", file=sys.stderr, flush=True)
    if not sys.stdin or sys.stdin.readline().strip().lower() not in ("y", "yes"):
        raise UsageError("nothing was erased. To go on without being asked, add --yes.")
