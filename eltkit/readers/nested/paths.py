"""Following paths into many nested records at once, a level at a time, and noticing the keys that none of them has."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import chain, repeat
from typing import Any

from eltkit.project.paths import ANYWHERE, EACH, TEXT, index_of
from eltkit.readers.nested.records import DEEPEST, ObjectShape, closeness, local_name

_EMPTY: dict[str, Any] = {}


def is_name(step: str) -> bool:
    return step not in (EACH, ANYWHERE, TEXT) and "=" not in step and index_of(step) is None


class Level:
    """The values at one depth of a batch, one for each record. `problems` collects faults by the record's index.

    In XML a repeated key is a list, and any single value is also a list of one. In JSON it is a fault.
    """

    def __init__(self, values: list[Any], xml: bool, problems: dict[int, str]) -> None:
        self.values, self.xml, self.problems = values, xml, problems
        self._children: dict[str, Level] = {}
        self._indexes: dict[str, list[dict[str, list[Any]]]] = {}
        # Steps that paths take from here. A key that one of them names exactly is not for another.
        self.steps: Collection[str] = ()

    @cached_property
    def _types(self) -> set[type]:
        return set(map(type, self.values))

    @cached_property
    def _dicts(self) -> list[dict[str, Any]]:
        if self._types == {tuple}:
            return list(map(dict, self.values))
        return [dict(value) if type(value) is tuple else _EMPTY for value in self.values]

    @cached_property
    def keys(self) -> list[str]:
        return list(dict.fromkeys(chain.from_iterable(self._dicts)))

    @cached_property
    def _irregular(self) -> list[int]:
        """The values that a look in `_dicts` does not do for: lists, and objects with a repeated key."""
        if self._types == {tuple} and sum(map(len, self._dicts)) == sum(map(len, self.values)):
            return []
        pairs = enumerate(zip(self.values, self._dicts, strict=True))
        return [at for at, (value, own) in pairs if type(value) in (tuple, list) and len(value) != len(own)]

    def matching(self, step: str, keys: Sequence[str]) -> list[str]:
        near = [key for key in keys if closeness(step, key)]
        return [k for k in near if closeness(step, k) == 2 or not any(closeness(s, k) == 2 for s in self.steps)]

    def at_key(self, key: str) -> list[Any]:
        found = list(map(dict.get, self._dicts, repeat(key)))
        for at in self._irregular:
            found[at] = self._one([item for own, item in self.values[at] if own == key], key, at)
        return found

    def follow(self, steps: Sequence[str]) -> list[Any]:
        if not steps:
            return self.values
        step = steps[0]
        if step not in self._children:
            if not (child := self._below(step)):
                return self._plucked(steps)
            self._children[step] = child
        return self._children[step].follow(steps[1:])

    def _below(self, step: str) -> "Level | None":
        """The level that one step leads to, which the paths through it share. None if the step fans out."""
        if "=" in step and not any(closeness(step, key) for key in self.keys):
            key, _, wanted = step.partition("=")
            return self._continued([_only(own.get(wanted, [])) for own in self._items_by(key)])
        if not is_name(step) or list in self._types:
            return None
        keys = self.matching(step, self.keys)
        if len(keys) > 1 or (keys and self._repeats(keys[0])):
            return self._continued(self._plucked([step]))
        found = list(map(dict.get, self._dicts, repeat(keys[0]))) if keys else [None] * len(self.values)
        return Level(found, self.xml, self.problems)

    def _continued(self, values: list[Any]) -> "Level":
        level = Level(values, self.xml, self.problems)
        level.steps = self.steps
        return level

    def _plucked(self, steps: Sequence[str]) -> list[Any]:
        return [self._pluck(value, steps, at) for at, value in enumerate(self.values)]

    def _items_by(self, key: str) -> list[dict[str, list[Any]]]:
        """Each value's items, by their text for `key`. A list of names and values is so searched just once."""
        if key not in self._indexes:
            self._indexes[key] = [self._indexed(value, key, at) for at, value in enumerate(self.values)]
        return self._indexes[key]

    def _indexed(self, value: Any, key: str, at: int) -> dict[str, list[Any]]:
        found: dict[str, list[Any]] = {}
        for item in value if type(value) is list else [value]:
            if type(text := _plain(self._pluck(item, [key], at))) is str:
                found.setdefault(text, []).append(item)
        return found

    def _repeats(self, key: str) -> bool:
        return any([own for own, _ in self.values[at]].count(key) > 1 for at in self._irregular)

    def _one(self, items: list[Any], name: str, at: int) -> Any:
        if len(items) > 1 and not self.xml:
            self.problems[at] = f"the key {local_name(name)} is there twice"
        return _only(items)

    def _named(self, value: Any, step: str) -> list[Any]:
        if type(value) is not tuple:
            return [value] if step == TEXT else []
        exact = [item for key, item in value if closeness(step, key) == 2]
        return exact or [item for key, item in value if self.matching(step, [key])]

    def _pluck(self, value: Any, steps: Sequence[str], at: int) -> Any:
        if not steps or value is None:
            return value
        step, rest = steps[0], steps[1:]
        if step == ANYWHERE:
            found = [own for inner in _objects(value) if (own := self._pluck(inner, rest, at)) is not None]
            return found[0] if len(found) == 1 else _flattened(found) or None
        items = value if type(value) is list else [value] if self.xml else None
        if step == EACH:
            items = items if items is not None else [item for _, item in value] if type(value) is tuple else [value]
            return [self._pluck(item, rest, at) for item in items]
        if (index := index_of(step)) is not None and items is not None:
            return self._pluck(items[index], rest, at) if -len(items) <= index < len(items) else None
        if "=" in step and not self._named(value, step):
            key, _, wanted = step.partition("=")
            return self._pluck(_only(self._indexed(value, key, at).get(wanted, [])), rest, at)
        if type(value) is list:
            return _flattened(self._pluck(item, steps, at) for item in value) or None
        return self._pluck(self._one(self._named(value, step), step, at), rest, at)


def _only(items: list[Any]) -> Any:
    """The item if there is just one, and otherwise the list, or None if that is empty."""
    return items[0] if len(items) == 1 else items or None


def _plain(value: Any) -> Any:
    return value.decode() if type(value) is bytes else str(value).lower() if type(value) is bool else value


def _flattened(values: Iterable[Any]) -> list[Any]:
    return [item for value in values if value is not None for item in (value if type(value) is list else [value])]


def _objects(value: Any, depth: int = 0) -> Iterator[Any]:
    if type(value) is tuple:
        yield value
    if type(value) in (tuple, list) and depth < DEEPEST:
        for item in value:
            yield from _objects(item[1] if type(value) is tuple else item, depth + 1)


class AbsentKeys:
    """Tracks the fields that no record has a key for, as opposed to those whose value is null.

    `lacking` has each field that has had no key so far, and whether an unknown key stood where that would be.
    """

    def __init__(self, paths: dict[str, list[tuple[str, ...]]]) -> None:
        """`paths` has each field's own, and those of its aliases."""
        named = {name: [steps for steps in own if ANYWHERE not in steps] for name, own in paths.items()}
        self._paths = {name: [tuple(filter(is_name, steps)) for steps in own] for name, own in named.items()}
        self.lacking = {name: False for name, own in self._paths.items() if any(own)}

    def see(self, records: list[Any], filled: set[str]) -> None:
        """Take in some records, which have values for the `filled` fields."""
        for name in list(self.lacking):
            if name in filled or any(self._is_there(name, steps, records) for steps in self._paths[name]):
                del self.lacking[name]

    def see_shape(self, shape: ObjectShape, filled: set[str]) -> None:
        self.see([_as_object(shape)], filled)

    def _is_there(self, name: str, steps: tuple[str, ...], values: list[Any]) -> bool:
        for depth, step in enumerate(steps):
            pairs = list(_pairs(values))
            keys = {key for key, _ in pairs}
            if not (own := {key for key in keys if closeness(step, key)}):
                paths = chain.from_iterable(self._paths.values())
                beside = [path[depth] for path in paths if path[:depth] == steps[:depth] and path[depth:]]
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


def _as_object(shape: ObjectShape) -> tuple[tuple[str, Any], ...]:
    return tuple((key, _as_object(inner) if inner else None) for key, inner in shape.items())
