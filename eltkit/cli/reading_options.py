"""Options that say how to read a file, for the commands that can do without rules.csv."""

from typing import Annotated

import typer

from eltkit.errors import ProjectError

Skip = Annotated[int | None, typer.Option(min=0, help="Lines above the data. 0: no header.")]
Setting = Annotated[str | None, typer.Option(help="As in rules.csv.", show_default=False)]
Others = Annotated[list[str] | None, typer.Option("--set", help="Any other reading setting of rules.csv: footer=1.")]


def settings_of(others: list[str] | None, **named: object) -> dict[str, object]:
    from eltkit.project.layout import parse_overrides

    if wrong := next((text for text in others or () if "=" not in text), None):
        raise ProjectError(f'--set needs a name and a value, like footer=1, not "{wrong}".')
    settings = named | dict(text.split("=", 1) for text in others or ())
    parse_overrides(settings)
    return settings
