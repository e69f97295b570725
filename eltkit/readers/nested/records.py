"""Nested records, as JSON, XML and YAML all give them, and their values as text.

An object is a tuple of (key, value) pairs, repeats included. Text is `str`, and a number is the `bytes` that spell it.
"""

import json
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple

import pyarrow as pa

from eltkit.errors import DataError
from eltkit.project.names import squashed
from eltkit.project.paths import TEXT

DEEPEST = 256
# Records that have few of many keys take far more room as columns than as text.
MOST_CELLS = 1 << 21
TOO_DEEP = f"it is nested more than {DEEPEST} levels deep, which is the limit"
# Between the namespace, the name and the prefix of an XML key.
NAME_PARTS = "\x01"
_JSON_LITERAL = re.compile(rb"true|false|-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?(?:[eE][-+]?[0-9]+)?")


class Broken(NamedTuple):
    """A record that could not be parsed."""

    text: str
    problem: str


@dataclass(eq=False)
class Ancestor:
    """An object on the way to the records, reached by `key`. `pairs` are its values that paths may want."""

    number: int
    key: str = ""
    pairs: list[tuple[str, Any]] = field(default_factory=list)


@dataclass
class Records:
    """A batch of parsed records. Each has its ancestors `above` it, one for each step, and in XML a key."""

    positions: list[int] = field(default_factory=list)
    values: list[Any] = field(default_factory=list)
    above: list[tuple[Ancestor, ...]] = field(default_factory=list)
    keys: list[str] = field(default_factory=list)

    def in_batches(self, most: int) -> Iterator["Records"]:
        """Split into at least one batch, each of up to `most` records."""
        for start in range(0, len(self.values) or 1, most):
            yield Records(*(part[start : start + most] for part in vars(self).values()))


# The keys of objects that hold no list, each with the shape of its own object, or None for a plain value.
ObjectShape = dict[str, Any]


class Flat(NamedTuple):
    """A batch of records that are in columns already: text, or structs of such columns."""

    shape: ObjectShape
    columns: dict[str, pa.Array]
    positions: pa.Array


@dataclass(frozen=True)
class Search:
    """What a parser is to look for: the path to the records, and the keys outside them that fields want.

    Records whose shape `flat` accepts may be returned as `Flat`.
    """

    steps: tuple[str, ...]
    wants: Callable[[str], bool] = lambda _: False
    keeping: bool = False
    flat: Callable[[ObjectShape], bool] | None = None
    may_lack_records: bool = False

    def keeps(self, key: str) -> bool:
        return self.keeping and self.wants(key)


Walker = Callable[[Search], Iterator[Records | Flat]]


def local_name(key: str) -> str:
    """An XML key without its namespace. An attribute keeps its @."""
    return ("@" if key.startswith("@") else "") + key.split(NAME_PARTS)[1] if NAME_PARTS in key else key


@lru_cache(1 << 16)
def closeness(step: str, key: str) -> int:
    """2 if `step` names `key`, 1 if it does but for case and spacing, and otherwise 0."""
    if NAME_PARTS in key:
        sign = "@" if key.startswith("@") else ""
        space, name, *prefix = key.removeprefix("@").split(NAME_PARTS)
        if step in (f"{sign}{{{space}}}{name}", sign + ":".join([*prefix, name])):
            return 2
        key = sign + name
    if step == key:
        return 2
    return int(
        squashed(step) == squashed(key)
        and (key.startswith("@") or not step.startswith("@"))
        and TEXT not in (key, step)
    )


def as_json(value: Any, *, merge: bool = False, depth: int = 0) -> str:
    """With `merge`, a key's repeats become a list. Raises ValueError beyond the limit on nesting."""
    if depth > DEEPEST:
        raise ValueError(TOO_DEEP)
    if type(value) is bytes:
        return value.decode() if _JSON_LITERAL.fullmatch(value) else as_json(value.decode())
    if type(value) is list:
        return "[" + ",".join([as_json(item, merge=merge, depth=depth + 1) for item in value]) + "]"
    if type(value) is not tuple:
        return json.dumps(value, ensure_ascii=False)
    pairs: Any = value
    if merge:
        grouped: dict[str, list[Any]] = {}
        for key, item in value:
            grouped.setdefault(local_name(key), []).append(item)
        pairs = ((key, items if len(items) > 1 else items[0]) for key, items in grouped.items())
    return (
        "{" + ",".join([f"{as_json(key)}:{as_json(item, merge=merge, depth=depth + 1)}" for key, item in pairs]) + "}"
    )


def no_records(steps: tuple[str, ...], reached: int, others: list[str]) -> DataError:
    """`others` are the names that were found where `steps[reached]` was not."""
    there = f" At that level it has {', '.join(dict.fromkeys(map(local_name, others[:12])))}." if others else ""
    return DataError(f'the file has no "{steps[reached]}", which records names.{there}')
