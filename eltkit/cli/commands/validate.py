from pathlib import Path
from typing import Any

import click

import eltkit
from eltkit.cli import options
from eltkit.cli.display import show
from eltkit.cli.reading_options import reading_options, settings_of


@click.command()
@click.argument("files", nargs=-1, type=options.PATH, help="By default, every waiting file.")
@click.option("--controlfile", type=options.PATH, help="Check by these rules. No project is needed.")
@reading_options
@options.target
@options.vars
@options.project_dir
@options.json
def command(
    files: tuple[Path, ...],
    controlfile: Path | None,
    target: str | None,
    vars: str | None,
    project_dir: Path,
    json: bool,
    **given: Any,
) -> None:
    """Check the project and its files. Changes nothing.

    Example: eltkit validate prices.csv --controlfile prices.ctl --skip 1
    """
    show(
        json,
        lambda observer: eltkit.validate(
            files,
            project_dir,
            controlfile=controlfile,
            target=target,
            vars=options.parse_vars(vars),
            observer=observer,
            **settings_of(**given),
        ),
    )
