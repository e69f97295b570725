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
@click.option("--full-refresh", "-f", is_flag=True, help="Rebuild incremental models. Feeds and history stay.")
@click.option("--dry-run", is_flag=True, help="Use a throwaway engine; move and send nothing.")
@click.option(
    "--against",
    is_flag=False,
    flag_value="",
    metavar="[ENGINE]",
    help="Start a dry run from the real engine (or this output or file), and report what would change.",
)
@click.option("--adopt", is_flag=True, help="Take over target tables that already hold rows.")
@click.option("--fail-fast", "-x", is_flag=True, help="Stop at the first model that fails.")
@options.warn_error
@click.option("--threads", type=click.IntRange(1), help="How many models to build at once.")
@click.option("--read-locally", is_flag=True, help="Ask no server for input: take each query's last extract again.")
@options.project_dir
@options.profiles_dir
@options.json
def command(against: str | None, vars: str | None, json: bool, **given: Any) -> None:
    """Load waiting files, build and test the models that are out of date, and publish.

    Example: eltkit run --select five_min_prices --target prod
    """
    given["against"] = against or against is not None
    show(json, lambda observer: eltkit.run(vars=options.parse_vars(vars), observer=observer, **given))
