import eltkit
from eltkit.cli.display import show
from eltkit.cli.options import HERE, Exclude, Json, ProfilesDir, ProjectDir, Select, Target, Vars, parse_vars


def command(
    select: Select = None,
    exclude: Exclude = None,
    target: Target = None,
    vars: Vars = None,
    project_dir: ProjectDir = HERE,
    profiles_dir: ProfilesDir = None,
    json: Json = False,
) -> None:
    """Write the models' and the feeds' SQL under target/.

    Example: eltkit compile --select +price_datamart
    """
    show(
        json,
        lambda _: eltkit.compile(project_dir, select=select, exclude=exclude, target=target, vars=parse_vars(vars)),
        summarise=False,
    )
