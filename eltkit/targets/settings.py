"""Reading a target's entry in profiles.yml."""

from collections.abc import Mapping
from typing import Any

from eltkit.errors import TargetError
from eltkit.project import values
from eltkit.project.profiles import TARGET_KEYS, Output


def read_settings(
    output: Output, parsers: Mapping[str, values.Parser], aliases: Mapping[str, str] | None = None
) -> dict[str, Any]:
    """The settings that have a value, parsed. Any other key is refused."""
    aliases, settings = aliases or {}, output.settings()
    settings.allow((*TARGET_KEYS, *parsers, *aliases))
    given = {aliases.get(key, key): value for key, value in settings.items() if value not in (None, "")}
    return values.parse_settings(given, parsers, output.place)


def need(settings: Mapping[str, Any], *keys: str) -> None:
    """Refuse to connect if settings are missing. It is not done earlier, since SQL can be written without a login."""
    if missing := [key for key in keys if key not in settings]:
        raise TargetError(f"can't connect: its entry in profiles.yml lacks {' and '.join(missing)}.", whole_target=True)
