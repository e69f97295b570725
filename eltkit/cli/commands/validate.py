from pathlib import Path
from typing import Annotated

import typer

import eltkit
from eltkit.cli.display import show
from eltkit.cli.options import HERE, Json, ProjectDir, Target, Vars, parse_vars
from eltkit.cli.reading_options import Others, Setting, Skip, settings_of


def command(
    files: Annotated[list[Path] | None, typer.Argument(help="By default, every waiting file.")] = None,
    controlfile: Annotated[Path | None, typer.Option(help="Check by these rules. No project is needed.")] = None,
    skip: Skip = None,
    format: Setting = None,
    delimiter: Setting = None,
    encoding: Setting = None,
    decimal: Setting = None,
    sheet: Setting = None,
    records: Setting = None,
    others: Others = None,
    target: Target = None,
    vars: Vars = None,
    project_dir: ProjectDir = HERE,
    json: Json = False,
) -> None:
    """Check the project and its files. Changes nothing.

    Example: eltkit validate prices.csv --controlfile prices.ctl --skip 1
    """
    show(
        json,
        lambda observer: eltkit.validate(
            files or (),
            project_dir,
            controlfile=controlfile,
            target=target,
            vars=parse_vars(vars),
            observer=observer,
            **settings_of(
                others,
                skip=skip,
                format=format,
                delimiter=delimiter,
                encoding=encoding,
                decimal=decimal,
                sheet=sheet,
                records=records,
            ),
        ),
    )
