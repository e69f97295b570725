import sys
from pathlib import Path
from typing import Any

import click

import eltkit
from eltkit.cli import options
from eltkit.cli.display import failure
from eltkit.cli.reading_options import reading_options, settings_of
from eltkit.errors import EltkitError
from eltkit.results import to_json


@click.command()
@click.argument("file", type=options.PATH, help="A sample, in any format.")
@reading_options
@options.project_dir
@options.json
def command(file: Path, project_dir: Path, json: bool, **given: Any) -> None:
    """Print a controlfile that fits every value of a file.

    Example: eltkit infer prices.xlsx > controlfiles/prices.ctl
    """
    try:
        found = eltkit.infer(file, None, project_dir=project_dir, **settings_of(**given))
    except EltkitError as error:
        click.echo(to_json(failure(str(error))) if json else f"error: {error}", err=not json)
        sys.exit(error.exit_code)
    # As bytes, since a controlfile is UTF-8 whatever the terminal is.
    click.echo((to_json(found) + "\n" if json else found.controlfile).encode(errors="backslashreplace"), nl=False)
