"""Parsers for single settings, whether typed in rules.csv or given in a model's config.

Each raises ValueError with the end of a sentence that starts with the setting's name.
"""

import re
from collections.abc import Callable, Mapping
from typing import Any

from eltkit.errors import ProjectError, SourceLocation, suggest

Parser = Callable[[Any], Any]


def text(value: object) -> str:
    if not isinstance(value, str):
        raise ValueError("must be text.")
    return value


def flag(value: object) -> bool:
    word = str(value).lower()
    if word not in ("y", "yes", "true", "1", "n", "no", "false", "0"):
        raise ValueError("must be Y or N.")
    return word in ("y", "yes", "true", "1")


def count(value: object) -> int:
    if not (found := re.fullmatch(r"([0-9]{1,18})(\.0*)?", str(value))):
        raise ValueError("must be a whole number, 0 or more.")
    return int(found[1])


def items(value: object) -> tuple[str, ...]:
    parts = value if isinstance(value, list | tuple) else text(value).split(";")
    return tuple(dict.fromkeys(stripped for part in parts if (stripped := text(part).strip())))


def columns(value: object) -> tuple[str, ...]:
    return items(value.replace(",", ";") if isinstance(value, str) else value)


def one_of(*choices: str) -> Parser:
    def parse(value: object) -> str:
        if (word := text(value).lower()) not in choices:
            raise ValueError(f"is not a known choice.{suggest(word, choices)}")
        return word

    return parse


def parse_settings(given: Mapping[str, Any], parsers: Mapping[str, Parser], place: SourceLocation) -> dict[str, Any]:
    """Parse those of the `given` settings that `parsers` covers."""
    parsed = {}
    for name, value in given.items():
        if name in parsers and value is not None:
            try:
                parsed[name] = parsers[name](value)
            except ValueError as error:
                raise ProjectError(f'{name} "{value}" {error}', place) from None
    return parsed
