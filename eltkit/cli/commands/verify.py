from typing import Any

import click

import eltkit
from eltkit.cli import options
from eltkit.cli.display import show


@click.command()
@options.select
@options.exclude
@options.target
@options.vars
@click.option("--repair", is_flag=True, help="Make the tables that differ equal to the engine's.")
@options.project_dir
@options.json
def command(vars: str | None, json: bool, **given: Any) -> None:
    """Compare a target's tables with the engine's.

    Example: eltkit verify --target prod --repair
    """
    show(json, lambda observer: eltkit.verify(vars=options.parse_vars(vars), observer=observer, **given))
