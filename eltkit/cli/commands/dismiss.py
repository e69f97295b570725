from typing import Any

import click

import eltkit
from eltkit.cli import options
from eltkit.cli.display import show


@click.command()
@click.argument("names", nargs=-1, help="Files, feeds, models, tests, hooks, targets or codes, as status shows them.")
@click.option("--all", is_flag=True, help="Dismiss every open problem.")
@options.target
@options.project_dir
@options.json
def command(json: bool, **given: Any) -> None:
    """Take problems off the list that status shows, without mending them. No file is deleted.

    Example: eltkit dismiss sales_20260131.csv
    """
    show(json, lambda observer: eltkit.dismiss(observer=observer, **given), summarise=False)
