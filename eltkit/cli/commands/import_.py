from typing import Any

import click

import eltkit
from eltkit.cli import options
from eltkit.cli.display import show


@click.command()
@click.argument("file", type=options.PATH, help="An ETLp job configuration, or a DBI_RS_Loader rules table as CSV.")
@click.option("--target", "-t", help="The old database, in profiles.yml. Its tables give columns and keys.")
@click.option("--dry-run", is_flag=True, help="Show what would be written.")
@options.project_dir
@options.json
def command(json: bool, **given: Any) -> None:
    """Turn an older tool's jobs into rows of rules.csv and hooks, and list what can't be.

    Example: eltkit import /opt/etlp/conf/prices.conf
    """
    show(json, lambda _: eltkit.import_(**given), summarise=False)
