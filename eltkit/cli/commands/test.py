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
@options.warn_error
@options.project_dir
@options.profiles_dir
@options.json
def command(vars: str | None, json: bool, **given: Any) -> None:
    """Run data tests on what the engine holds, and unit tests. No model is built.

    Example: eltkit test --select price_datamart
    """
    show(json, lambda observer: eltkit.test(vars=options.parse_vars(vars), observer=observer, **given), passes=True)
