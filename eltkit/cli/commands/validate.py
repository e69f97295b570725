from pathlib import Path
from typing import Annotated

import typer

import eltkit
from eltkit.cli.display import show
from eltkit.cli.options import HERE, Json, ProjectDir, Target, Vars, parse_vars


def command(
    files: Annotated[list[Path] | None, typer.Argument(help="By default, every waiting file.")] = None,
    controlfile: Annotated[Path | None, typer.Option(help="Check by these rules. No project is needed.")] = None,
    skip: Annotated[int | None, typer.Option(min=0, help="Lines above the data. 0: no header.")] = None,
    delimiter: Annotated[str | None, typer.Option(help="As in rules.csv.")] = None,
    encoding: Annotated[str | None, typer.Option(help="As in rules.csv.")] = None,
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
            skip=skip,
            delimiter=delimiter,
            encoding=encoding,
            target=target,
            vars=parse_vars(vars),
            observer=observer,
        ),
    )
