from typing import Any

import click

import eltkit
from eltkit.cli import options
from eltkit.cli.display import show


@click.command()
@click.argument("folder", type=options.PATH, help="Where to put the copies.")
@options.target
@options.project_dir
@options.json
def command(json: bool, **given: Any) -> None:
    """Copy the engine file and the run history, between runs.

    Example: eltkit backup backups/2026-01-31
    """
    show(json, lambda observer: eltkit.backup(observer=observer, **given), summarise=False)
