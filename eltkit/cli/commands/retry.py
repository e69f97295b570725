from typing import Annotated

import typer

import eltkit
from eltkit.cli.display import show
from eltkit.cli.options import HERE, Json, ProjectDir, Select, Target, Vars, parse_vars


def command(
    files: Annotated[list[str] | None, typer.Argument(help="By default, every failed file.")] = None,
    force: Annotated[bool, typer.Option("--force", help="Load a file even if it undoes a later one.")] = False,
    select: Select = None,
    target: Target = None,
    vars: Vars = None,
    project_dir: ProjectDir = HERE,
    json: Json = False,
) -> None:
    """Resubmit failed files, then go on as run does.

    Example: eltkit retry sales_20260131.csv --target prod
    """
    show(
        json,
        lambda observer: eltkit.retry(
            files or (),
            project_dir,
            force=force,
            select=select,
            target=target,
            vars=parse_vars(vars),
            observer=observer,
        ),
    )
