from typing import Annotated

import typer

import eltkit
from eltkit.cli.display import show
from eltkit.cli.options import HERE, Json, ProjectDir, Select, Target, Vars, parse_vars


def command(
    files: Annotated[list[str], typer.Argument(help="The names that they were loaded under.")],
    select: Select = None,
    target: Target = None,
    vars: Vars = None,
    project_dir: ProjectDir = HERE,
    json: Json = False,
) -> None:
    """Take appended files' rows out, then go on as run does.

    Example: eltkit unload sales_20260131.csv --target prod
    """
    show(
        json,
        lambda observer: eltkit.unload(
            files, project_dir, select=select, target=target, vars=parse_vars(vars), observer=observer
        ),
    )
