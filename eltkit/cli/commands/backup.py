from pathlib import Path
from typing import Annotated

import typer

import eltkit
from eltkit.cli import options
from eltkit.cli.display import show


def command(
    folder: Annotated[Path, typer.Argument(metavar="FOLDER", readable=False, help="Where to put the copies.")],
    target: options.Target = None,
    project_dir: options.ProjectDir = Path(),
    json: options.Json = False,
) -> None:
    """Copy the engine file and the run history, between runs.

    Example: eltkit backup backups/2026-01-31
    """
    show(json, lambda observer: eltkit.backup(folder, project_dir, target=target, observer=observer), summarise=False)
