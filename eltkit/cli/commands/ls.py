from typing import Annotated, Literal

import typer

import eltkit
from eltkit.cli.display import answer
from eltkit.cli.options import HERE, Exclude, Json, ProfilesDir, ProjectDir, Select, Target, Vars, parse_vars
from eltkit.history.file_report import printable
from eltkit.results import to_json


def command(
    select: Select = None,
    exclude: Exclude = None,
    resource_type: Annotated[
        list[str] | None,
        typer.Option("--resource-type", help="feed, model, seed, snapshot, source, test or unit_test."),
    ] = None,
    output: Annotated[
        Literal["name", "selector", "path", "json"], typer.Option("--output", help="json gives one object a line.")
    ] = "name",
    target: Target = None,
    vars: Vars = None,
    project_dir: ProjectDir = HERE,
    profiles_dir: ProfilesDir = None,
    json: Json = False,
) -> None:
    """List the feeds, models, sources and tests that a selector picks.

    Example: eltkit ls --select state:modified+ --resource-type model
    """
    found = answer(
        json,
        lambda: eltkit.ls(
            project_dir,
            select=select,
            exclude=exclude,
            resource_types=resource_type or (),
            target=target,
            vars=parse_vars(vars),
        ),
    )
    if json:
        print(to_json({"resources": found}))
    for resource in () if json else found:
        print(
            to_json(resource) if output == "json" else printable(resource.path if output == "path" else resource.name)
        )
