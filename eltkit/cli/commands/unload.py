from pathlib import Path
from typing import Annotated

import typer

import eltkit
from eltkit.cli import options
from eltkit.cli.display import show


def command(
    files: Annotated[
        tuple[str, ...],
        typer.Argument(metavar="FILES", help="The names that they were loaded under. NAME@ID: one file_id."),
    ],
    select: options.Select = (),
    target: options.Target = None,
    vars: options.Vars = None,
    project_dir: options.ProjectDir = Path(),
    json: options.Json = False,
) -> None:
    """Take appended files' rows out, then go on as run does.

    Example: eltkit unload sales_20260131.csv --target prod
    """
    show(
        json,
        lambda observer: eltkit.unload(
            files, project_dir, select=select, target=target, vars=options.parse_vars(vars), observer=observer
        ),
    )
