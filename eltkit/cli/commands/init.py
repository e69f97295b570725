from pathlib import Path
from typing import Annotated

import typer

import eltkit
from eltkit.cli.display import show
from eltkit.cli.options import HERE, Json


def command(folder: Annotated[Path, typer.Argument(help="Where to put it.")] = HERE, json: Json = False) -> None:
    """Start a project, with a sample feed that runs as it is.

    Example: eltkit init shop
    """
    show(json, lambda _: eltkit.init(folder), summarise=False)
