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
@options.project_dir
@options.profiles_dir
@options.json
def command(vars: str | None, json: bool, **given: Any) -> None:
    """Write the models' and the feeds' SQL under target/.

    Example: eltkit compile --select +price_datamart
    """
    show(json, lambda _: eltkit.compile(vars=options.parse_vars(vars), **given), summarise=False)
