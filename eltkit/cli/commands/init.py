from pathlib import Path

import click

import eltkit
from eltkit.cli import options
from eltkit.cli.display import show


@click.command()
@click.argument("folder", type=options.PATH, default=".", help="Where to put it.")
@options.json
def command(folder: Path, json: bool) -> None:
    """Start a project, with a sample feed that runs as it is.

    Example: eltkit init shop
    """
    show(json, lambda _: eltkit.init(folder), summarise=False)
