from typing import Any

import click

import eltkit
from eltkit.cli import options
from eltkit.cli.display import answer
from eltkit.history.file_report import printable
from eltkit.results import to_json


@click.command()
@options.select
@options.exclude
@click.option(
    "--resource-type", "resource_types", multiple=True, help="feed, model, seed, snapshot, source, test or unit_test."
)
@click.option(
    "--output",
    type=click.Choice(["name", "selector", "path", "json"]),
    default="name",
    help="json gives one object a line.",
)
@options.target
@options.vars
@options.project_dir
@options.profiles_dir
@options.json
def command(output: str, vars: str | None, json: bool, **given: Any) -> None:
    """List the feeds, models, sources and tests that a selector picks.

    Example: eltkit ls --select state:modified+ --resource-type model
    """
    found = answer(json, lambda: eltkit.ls(vars=options.parse_vars(vars), **given))
    if json:
        print(to_json({"resources": found}))
    for resource in () if json else found:
        print(
            to_json(resource) if output == "json" else printable(resource.path if output == "path" else resource.name)
        )
