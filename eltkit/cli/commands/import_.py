from pathlib import Path
from typing import Annotated

import typer

import eltkit
from eltkit.cli import options
from eltkit.cli.display import show


def command(
    file: Annotated[
        Path,
        typer.Argument(
            metavar="FILE", readable=False, help="An ETLp job configuration, or a DBI_RS_Loader rules table as CSV."
        ),
    ],
    target: Annotated[
        str | None,
        typer.Option(
            "--target",
            "-t",
            metavar="NAME",
            help="The old database, in profiles.yml. Its tables give columns and keys.",
        ),
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Show what would be written.")] = False,
    project_dir: options.ProjectDir = Path(),
    json: options.Json = False,
) -> None:
    """Turn an older tool's jobs into rows of rules.csv and hooks, and list what can't be.

    Example: eltkit import /opt/etlp/conf/prices.conf
    """
    show(json, lambda _: eltkit.import_(file, project_dir, target=target, dry_run=dry_run), summarise=False)
