from pathlib import Path
from typing import Annotated

import typer

import eltkit
from eltkit.cli import options
from eltkit.cli.display import show


def command(
    context: typer.Context,
    files: Annotated[
        tuple[Path, ...], typer.Argument(metavar="FILES", readable=False, help="By default, every waiting file.")
    ] = (),
    controlfile: Annotated[
        Path | None, typer.Option(readable=False, metavar="FILE", help="Check by these rules. No project is needed.")
    ] = None,
    skip: options.Skip = None,
    format: options.Setting = None,
    delimiter: options.Setting = None,
    encoding: options.Setting = None,
    decimal: options.Setting = None,
    sheet: options.Setting = None,
    records: options.Setting = None,
    others: options.OtherSettings = (),
    target: options.Target = None,
    vars: options.Vars = None,
    project_dir: options.ProjectDir = Path(),
    json: options.Json = False,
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
            **options.reading_settings(context.params),
        ),
    )
