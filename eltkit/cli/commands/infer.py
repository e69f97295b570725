from pathlib import Path
from typing import Annotated

import typer

import eltkit
from eltkit.cli.options import HERE, Json, ProjectDir
from eltkit.cli.reading_options import Others, Setting, Skip, settings_of
from eltkit.errors import EltkitError
from eltkit.results import Report, to_json


def command(
    file: Annotated[Path, typer.Argument(help="A sample, in any format.")],
    skip: Skip = None,
    format: Setting = None,
    delimiter: Setting = None,
    encoding: Setting = None,
    decimal: Setting = None,
    sheet: Setting = None,
    records: Setting = None,
    others: Others = None,
    project_dir: ProjectDir = HERE,
    json: Json = False,
) -> None:
    """Print a controlfile that fits every value of a file.

    Example: eltkit infer prices.xlsx > controlfiles/prices.ctl
    """
    try:
        settings = settings_of(
            others,
            skip=skip,
            format=format,
            delimiter=delimiter,
            encoding=encoding,
            decimal=decimal,
            sheet=sheet,
            records=records,
        )
        found = eltkit.infer(file, None, project_dir=project_dir, **settings)
    except EltkitError as error:
        typer.echo(to_json(Report(errors=[str(error)])) if json else str(error), err=not json)
        raise typer.Exit(error.exit_code) from None
    # As bytes, since a controlfile is UTF-8 whatever the terminal is.
    typer.echo((to_json(found) + "\n" if json else found.controlfile).encode(errors="backslashreplace"), nl=False)
