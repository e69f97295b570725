from pathlib import Path
from typing import Annotated

import typer

import eltkit
from eltkit.cli.display import show
from eltkit.cli.options import HERE, Json, ProjectDir, Target


def command(
    folder: Annotated[Path, typer.Argument(help="Where to put the copies.")],
    target: Target = None,
    project_dir: ProjectDir = HERE,
    json: Json = False,
) -> None:
    """Copy the engine file and the run history, between runs.

    Example: eltkit backup backups/2026-01-31
    """
    show(json, lambda observer: eltkit.backup(folder, project_dir, target=target, observer=observer), summarise=False)
