"""Options that several commands share."""

from pathlib import Path
from typing import Annotated, Any

import typer

ProjectDir = Annotated[Path, typer.Option("--project-dir", help="The project's folder.", show_default=False)]
Select = Annotated[
    list[str] | None,
    typer.Option(
        "--select", "-s", help="Feeds and models: name, +name with its ancestors, name+ with its descendants."
    ),
]
Exclude = Annotated[list[str] | None, typer.Option("--exclude", help="Selectors to leave out.")]
Target = Annotated[str | None, typer.Option("--target", "-t", help="An output of profiles.yml.")]
Vars = Annotated[str | None, typer.Option("--vars", help="Values for var(), as YAML: '{floor: 3}'.")]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object on standard output.")]
HERE = Path()


def parse_vars(text: str | None) -> dict[str, Any]:
    from eltkit.project.yaml_file import parse_yaml

    return parse_yaml(text, "--vars") if text else {}
