"""Options that several commands share."""

import os
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

import click

from eltkit.errors import EltkitError


def _nodes(context: click.Context, _: click.Parameter, incomplete: str) -> list[str]:
    from eltkit.project.project import read_project

    with suppress(EltkitError):
        project = read_project(context.params.get("project_dir") or ".")
        tags = (f"tag:{tag}" for node in project.graph.nodes.values() for tag in node.tags)
        sign = incomplete[: len(incomplete) - len(incomplete.lstrip("+@"))]
        words = {*project.graph.nodes, *tags, *(source.id for source in project.scope.sources.values())} - {"*"}
        return sorted(sign + word for word in (*words, "state:modified") if (sign + word).startswith(incomplete))
    return []


def _outputs(context: click.Context, _: click.Parameter, incomplete: str) -> list[str]:
    from eltkit.project.profiles import read_profile

    with suppress(EltkitError):
        outputs = read_profile(Path(context.params.get("project_dir") or ".")).outputs
        return [name for name in outputs if name.startswith(incomplete)]
    return []


def _use_profiles(_: click.Context, __: click.Parameter, folder: Path | None) -> None:
    if folder:
        os.environ["DBT_PROFILES_DIR"] = str(folder.resolve())


def legible(_: click.Context, __: click.Parameter, text: str | None) -> str | None:
    """Python keeps bytes that are not in the locale's encoding as lone surrogates, which no SQL or YAML can hold."""
    if text and any("\ud800" <= character <= "\udfff" for character in text):
        raise click.BadParameter(f"it is not valid {sys.getfilesystemencoding()}. Use UTF-8, with PYTHONUTF8=1.")
    return text


PATH = click.Path(path_type=Path, readable=False)
project_dir = click.option("--project-dir", type=PATH, default=".", help="The project's folder.")
select = click.option(
    "--select",
    "-s",
    multiple=True,
    shell_complete=_nodes,
    help="dbt's selectors: name, +name, name+, tag:x, state:modified+.",
)
exclude = click.option("--exclude", multiple=True, shell_complete=_nodes, help="Selectors to leave out.")
target = click.option("--target", "-t", shell_complete=_outputs, help="An output of profiles.yml.")
vars = click.option("--vars", callback=legible, help="Values for var(), as YAML: '{floor: 3}'.")
json = click.option("--json", is_flag=True, help="Print one JSON object on standard output.")
profiles_dir = click.option(
    "--profiles-dir",
    type=click.Path(exists=True, path_type=Path),
    callback=_use_profiles,
    expose_value=False,
    help="The folder of a dbt project's profiles.yml.",
)
warn_error = click.option("--warn-error", is_flag=True, help="Count a test's warning as a failure.")


def parse_vars(text: str | None) -> dict[str, Any]:
    from eltkit.project.yaml_file import parse_yaml

    return parse_yaml(text, "--vars") if text else {}
