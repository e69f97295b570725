"""Options that several commands share."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

import typer

from eltkit.errors import EltkitError


def _nodes(context: typer.Context, incomplete: str) -> list[str]:
    from eltkit.project.project import read_project

    with suppress(EltkitError):
        project = read_project(context.params.get("project_dir") or ".")
        tags = (f"tag:{tag}" for node in project.graph.nodes.values() for tag in node.tags)
        sign = incomplete[: len(incomplete) - len(incomplete.lstrip("+@"))]
        words = {*project.graph.nodes, *tags, *(source.id for source in project.scope.sources.values())} - {"*"}
        return sorted(sign + word for word in (*words, "state:modified") if (sign + word).startswith(incomplete))
    return []


def _outputs(context: typer.Context, incomplete: str) -> list[str]:
    from eltkit.project.profiles import read_profile

    with suppress(EltkitError):
        outputs = read_profile(Path(context.params.get("project_dir") or ".")).outputs
        return [name for name in outputs if name.startswith(incomplete)]
    return []


def _use_profiles(folder: Path | None) -> None:
    if folder:
        os.environ["DBT_PROFILES_DIR"] = str(folder.resolve())


ProjectDir = Annotated[Path, typer.Option("--project-dir", help="The project's folder.", show_default=False)]
Select = Annotated[
    list[str] | None,
    typer.Option(
        "--select", "-s", autocompletion=_nodes, help="dbt's selectors: name, +name, name+, tag:x, state:modified+."
    ),
]
Exclude = Annotated[list[str] | None, typer.Option("--exclude", autocompletion=_nodes, help="Selectors to leave out.")]
Target = Annotated[
    str | None, typer.Option("--target", "-t", autocompletion=_outputs, help="An output of profiles.yml.")
]
Vars = Annotated[str | None, typer.Option("--vars", help="Values for var(), as YAML: '{floor: 3}'.")]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object on standard output.")]
ProfilesDir = Annotated[
    Path | None,
    typer.Option(
        "--profiles-dir", callback=_use_profiles, exists=True, help="The folder of a dbt project's profiles.yml."
    ),
]
WarnError = Annotated[bool, typer.Option("--warn-error", help="Count a test's warning as a failure.")]
HERE = Path()


def parse_vars(text: str | None) -> dict[str, Any]:
    from eltkit.project.yaml_file import parse_yaml

    return parse_yaml(text, "--vars") if text else {}
