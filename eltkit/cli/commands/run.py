from typing import Annotated

import typer

import eltkit
from eltkit.cli.display import show
from eltkit.cli.options import HERE, Exclude, Json, ProjectDir, Select, Target, Vars, parse_vars


def command(
    select: Select = None,
    exclude: Exclude = None,
    target: Target = None,
    vars: Vars = None,
    full_refresh: Annotated[
        bool, typer.Option("--full-refresh", "-f", help="Rebuild incremental models. Feeds and history stay.")
    ] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Use a throwaway engine; move and send nothing.")] = False,
    adopt: Annotated[bool, typer.Option("--adopt", help="Take over target tables that already hold rows.")] = False,
    project_dir: ProjectDir = HERE,
    json: Json = False,
) -> None:
    """Load waiting files, build the models, and publish.

    Example: eltkit run --select five_min_prices --target prod
    """
    show(
        json,
        lambda observer: eltkit.run(
            project_dir,
            select=select,
            exclude=exclude,
            target=target,
            vars=parse_vars(vars),
            full_refresh=full_refresh,
            dry_run=dry_run,
            adopt=adopt,
            observer=observer,
        ),
    )
