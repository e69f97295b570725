"""Options that say how to read a file, for the commands that can do without rules.csv."""

from collections.abc import Callable

import click

from eltkit.errors import ProjectError

_SETTINGS = ("format", "delimiter", "encoding", "decimal", "sheet", "records")
_OPTIONS = (
    click.option("--skip", type=click.IntRange(0), help="Lines above the data. 0: no header."),
    *(click.option(f"--{name}", help="As in rules.csv.") for name in _SETTINGS),
    click.option("--set", "others", multiple=True, help="Any other reading setting of rules.csv: footer=1."),
)


def reading_options(command: Callable[..., None]) -> Callable[..., None]:
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


def settings_of(others: tuple[str, ...], **named: object) -> dict[str, object]:
    from eltkit.project.layout import parse_overrides

    if wrong := next((text for text in others if "=" not in text), None):
        raise ProjectError(f'--set needs a name and a value, like footer=1, not "{wrong}".')
    settings = named | dict(text.split("=", 1) for text in others)
    parse_overrides(settings)
    return settings
