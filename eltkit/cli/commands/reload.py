from pathlib import Path
from typing import Annotated

import typer

import eltkit
from eltkit.cli import options
from eltkit.cli.display import show


def command(
    select: options.Select = (),
    exclude: options.Exclude = (),
    force: Annotated[bool, typer.Option("--force", help="Even if it undoes edits or hooks lose rows.")] = False,
    dry_run: options.ShowChanges = False,
    target: options.Target = None,
    vars: options.Vars = None,
    project_dir: options.ProjectDir = Path(),
    json: options.Json = False,
) -> None:
    """Make feeds' tables again from the archive, under today's rules, then build and publish the differences.

    Example: eltkit reload --select sales --target prod
    """
    show(
        json,
        lambda observer: eltkit.reload(
            project_dir,
            select=select,
            exclude=exclude,
            force=force,
            dry_run=dry_run,
            target=target,
            vars=options.parse_vars(vars),
            observer=observer,
        ),
    )
