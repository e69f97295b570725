from pathlib import Path
from typing import Annotated

import typer

import eltkit
from eltkit.cli import options
from eltkit.cli.display import show


def command(
    files: Annotated[
        tuple[str, ...],
        typer.Argument(metavar="FILES", help="Names that they were loaded under, or globs. NAME@ID: one file_id."),
    ],
    force: Annotated[bool, typer.Option("--force", help="Even if the archive or the hooks have changed.")] = False,
    dry_run: options.ShowChanges = False,
    select: options.Select = (),
    target: options.Target = None,
    vars: options.Vars = None,
    project_dir: options.ProjectDir = Path(),
    json: options.Json = False,
) -> None:
    """Make the tables what they would be without these files, then go on as run does.

    Example: eltkit unload sales_20260131.csv --target prod
    """
    show(
        json,
        lambda observer: eltkit.unload(
            files,
            project_dir,
            force=force,
            dry_run=dry_run,
            select=select,
            target=target,
            vars=options.parse_vars(vars),
            observer=observer,
        ),
    )
