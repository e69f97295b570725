from typing import Annotated

import typer

import eltkit
from eltkit.cli.display import show
from eltkit.cli.options import HERE, Exclude, Json, ProjectDir, Select, Target, Vars, parse_vars


def command(
    select: Select = None,
    exclude: Exclude = None,
    target: Target = None,
    vars: Vars = None,
    repair: Annotated[
        bool, typer.Option("--repair", help="Make the tables that differ equal to the engine's.")
    ] = False,
    project_dir: ProjectDir = HERE,
    json: Json = False,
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
            vars=parse_vars(vars),
            repair=repair,
            observer=observer,
        ),
    )
