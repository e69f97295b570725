import eltkit
from eltkit.cli.display import show
from eltkit.cli.options import HERE, Exclude, Json, ProfilesDir, ProjectDir, Select, Target, Vars, WarnError, parse_vars


def command(
    select: Select = None,
    exclude: Exclude = None,
    target: Target = None,
    vars: Vars = None,
    warn_error: WarnError = False,
    project_dir: ProjectDir = HERE,
    profiles_dir: ProfilesDir = None,
    json: Json = False,
) -> None:
    """Run data tests on what the engine holds, and unit tests. No model is built.

    Example: eltkit test --select price_datamart
    """
    show(
        json,
        lambda observer: eltkit.test(
            project_dir,
            select=select,
            exclude=exclude,
            target=target,
            vars=parse_vars(vars),
            warn_error=warn_error,
            observer=observer,
        ),
        passes=True,
    )
