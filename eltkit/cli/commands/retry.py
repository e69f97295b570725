from pathlib import Path
from typing import Annotated

import typer

import eltkit
from eltkit.cli import options
from eltkit.cli.display import show


def command(
    files: Annotated[tuple[str, ...], typer.Argument(metavar="FILES", help="By default, every failed file.")] = (),
    force: Annotated[bool, typer.Option("--force", help="Load the files last, and not in their own places.")] = False,
    select: options.Select = (),
    target: options.Target = None,
    vars: options.Vars = None,
    project_dir: options.ProjectDir = Path(),
    json: options.Json = False,
) -> None:
    """Resubmit failed files, then go on as run does.

    Example: eltkit retry sales_20260131.csv --target prod
    """
    show(
        json,
        lambda observer: eltkit.retry(
            files,
            project_dir,
            force=force,
            select=select,
            target=target,
            vars=options.parse_vars(vars),
            observer=observer,
        ),
    )
