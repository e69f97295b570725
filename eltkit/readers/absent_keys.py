"""Noticing the fields that no nested record has a key for, as against those whose value is null."""

from collections.abc import Iterator, Sequence
from typing import Any

from eltkit.project.paths import ANYWHERE
from eltkit.readers.tree import Shape, closeness
from eltkit.readers.tree_paths import is_name


class AbsentKeys:
    """`lacking` has each field that has had no key so far, and whether an unknown key stood where that would be."""

    def __init__(self, paths: dict[str, Sequence[str]]) -> None:
        named = {name: steps for name, steps in paths.items() if ANYWHERE not in steps}
        self._paths = {name: tuple(filter(is_name, steps)) for name, steps in named.items()}
        self.lacking = {name: False for name, steps in self._paths.items() if steps}

    def see(self, records: list[Any], filled: set[str]) -> None:
        """Take in some records, which have values for the `filled` fields."""
        for name in list(self.lacking):
            if name in filled or self._is_there(name, records):
                del self.lacking[name]

    def see_shape(self, shape: Shape, filled: set[str]) -> None:
        self.see([_as_object(shape)], filled)

    def _is_there(self, name: str, values: list[Any]) -> bool:
        steps = self._paths[name]
        for depth, step in enumerate(steps):
            pairs = list(_pairs(values))
            keys = {key for key, _ in pairs}
            if not (own := {key for key in keys if closeness(step, key)}):
                beside = [
                    path[depth] for path in self._paths.values() if path[:depth] == steps[:depth] and path[depth:]
                ]
                self.lacking[name] |= any(not any(closeness(known, key) for known in beside) for key in keys)
                # An object on the way that is null or empty says that all below it is.
                return depth > 0 and not keys
            values = [value for key, value in pairs if key in own]
        return True


def _pairs(values: list[Any]) -> Iterator[tuple[str, Any]]:
    for value in values:
        if type(value) is tuple:
            yield from value
        elif type(value) is list:
            yield from (pair for item in value if type(item) is tuple for pair in item)


def _as_object(shape: Shape) -> tuple[tuple[str, Any], ...]:
    return tuple((key, _as_object(inner) if inner else None) for key, inner in shape.items())
