from pathlib import Path

import eltkit
from eltkit.cli import options
from eltkit.cli.display import show


def command(
    target: options.Target = None,
    project_dir: options.ProjectDir = Path(),
    profiles_dir: options.ProfilesDir = None,
    json: options.Json = False,
) -> None:
    """Try each output's connection, and the rights that publishing needs.

    Example: eltkit debug --target prod
    """
    show(json, lambda observer: eltkit.debug(project_dir, target=target, observer=observer), summarise=False)
