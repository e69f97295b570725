import eltkit
from eltkit.cli.display import show
from eltkit.cli.options import HERE, Json, ProfilesDir, ProjectDir, Target


def command(
    target: Target = None, project_dir: ProjectDir = HERE, profiles_dir: ProfilesDir = None, json: Json = False
) -> None:
    """Try each output's connection, and the rights that publishing needs.

    Example: eltkit debug --target prod
    """
    show(json, lambda observer: eltkit.debug(project_dir, target=target, observer=observer), summarise=False)
