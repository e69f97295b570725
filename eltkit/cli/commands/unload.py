from typing import Any

import click

import eltkit
from eltkit.cli import options
from eltkit.cli.display import show


@click.command()
@click.argument("files", nargs=-1, required=True, help="The names that they were loaded under. NAME@ID: one file_id.")
@options.select
@options.target
@options.vars
@options.project_dir
@options.json
def command(vars: str | None, json: bool, **given: Any) -> None:
    """Take appended files' rows out, then go on as run does.

    Example: eltkit unload sales_20260131.csv --target prod
    """
    show(json, lambda observer: eltkit.unload(vars=options.parse_vars(vars), observer=observer, **given))
