from pathlib import Path
from typing import Annotated

import typer

import eltkit
from eltkit.cli import options
from eltkit.cli.display import show


def command(
    names: Annotated[
        tuple[str, ...],
        typer.Argument(
            metavar="NAMES", help="Files, feeds, models, tests, hooks, targets or codes, as status shows them."
        ),
    ] = (),
    all: Annotated[bool, typer.Option("--all", help="Dismiss every open problem.")] = False,
    target: options.Target = None,
    project_dir: options.ProjectDir = Path(),
    json: options.Json = False,
) -> None:
    """Take problems off the list that status shows, without mending them. No file is deleted.

    Example: eltkit dismiss sales_20260131.csv
    """
    show(
        json,
        lambda observer: eltkit.dismiss(names, project_dir, all=all, target=target, observer=observer),
        summarise=False,
    )
