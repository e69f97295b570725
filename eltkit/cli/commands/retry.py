from typing import Any

import click

import eltkit
from eltkit.cli import options
from eltkit.cli.display import show


@click.command()
@click.argument("files", nargs=-1, help="By default, every failed file.")
@click.option("--force", is_flag=True, help="Load a file even if it undoes a later one.")
@options.select
@options.target
@options.vars
@options.project_dir
@options.json
def command(vars: str | None, json: bool, **given: Any) -> None:
    """Resubmit failed files, then go on as run does.

    Example: eltkit retry sales_20260131.csv --target prod
    """
    show(json, lambda observer: eltkit.retry(vars=options.parse_vars(vars), observer=observer, **given))
