from pathlib import Path
from typing import Annotated

import typer

import eltkit
from eltkit.cli import options
from eltkit.cli.display import show


def command(
    select: options.Select = (),
    exclude: options.Exclude = (),
    target: options.Target = None,
    vars: options.Vars = None,
    repair: Annotated[
        bool, typer.Option("--repair", help="Make the tables that differ equal to the engine's.")
    ] = False,
    project_dir: options.ProjectDir = Path(),
    json: options.Json = False,
) -> None:
    """Compare a target's tables with the engine's.

    Example: eltkit verify --target prod --repair
    """
    show(
        json,
        lambda observer: eltkit.verify(
            project_dir,
            select=select,
            exclude=exclude,
            target=target,
            repair=repair,
            vars=options.parse_vars(vars),
            observer=observer,
        ),
    )
