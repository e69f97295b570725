from pathlib import Path
from typing import Annotated

import typer

import eltkit
from eltkit.cli import options
from eltkit.cli.display import show


def command(
    folder: Annotated[Path, typer.Argument(metavar="FOLDER", readable=False, help="Where to put it.")] = Path(),
    json: options.Json = False,
) -> None:
    """Start a project, with a sample feed that runs as it is.

    Example: eltkit init shop
    """
    show(json, lambda _: eltkit.init(folder), summarise=False)
