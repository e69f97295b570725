from typing import Any

import click

import eltkit
from eltkit.cli import options
from eltkit.cli.display import show


@click.command()
@options.target
@options.project_dir
@options.profiles_dir
@options.json
def command(json: bool, **given: Any) -> None:
    """Try each output's connection, and the rights that publishing needs.

    Example: eltkit debug --target prod
    """
    show(json, lambda observer: eltkit.debug(observer=observer, **given), summarise=False)
