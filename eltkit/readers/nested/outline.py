"""Outlining a nested file for `infer`: where its records are, and a path to each of their values."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from eltkit.project.layout import Layout
from eltkit.project.names import distinct_names
from eltkit.project.paths import EACH, TEXT
from eltkit.readers.base import Outline
from eltkit.readers.columns import check_width
from eltkit.readers.nested.paths import Level
from eltkit.readers.nested.records import NAME_PARTS, Records, Search, local_name
from eltkit.readers.nested.table import Tree

# Below this depth, a value is kept as JSON.
_LEVELS = 6
_Keys = tuple[str, ...]


def outline_of(tree_of: Callable[[Layout], Tree], layout: Layout) -> Outline:
    records = layout.records or _find_records(tree_of, layout)
    tree = tree_of(replace(layout, records=records, controlfile=None))
    kinds: dict[_Keys, set[type]] = defaultdict(set)
    xml = tree.xml_root is not None
    for batch in _batches(tree):
        _collect_kinds([value for value in batch.values if type(value) is tuple], (), kinds, xml)
        check_width(len(kinds), None)
    leaves = list(_leaves((), kinds, xml))
    paths = ["/".join(_step(keys[: at + 1], kinds) for at in range(len(keys))) for keys in leaves]
    names = distinct_names("_".join(local_name(key).lstrip("@#") for key in keys) for keys in leaves)
    fields = {name: None if name == path else f"path({path})" for name, path in zip(names, paths, strict=True)}
    return Outline(fields, {"records": records} if records else {})


def _batches(tree: Tree) -> Iterator[Records]:
    return (batch for batch in tree.walk(Search(tree.steps)) if isinstance(batch, Records) and batch.values)


def _find_records(tree_of: Callable[[Layout], Tree], layout: Layout) -> str | None:
    """The longest list of objects, if the file has not several records as it stands."""
    root = tree_of(layout).xml_root
    top = [local_name(root)] if root else []
    first = next(_batches(tree_of(replace(layout, records=EACH if root else None))), Records())
    objects = [key for key, value in zip(first.keys, first.values, strict=False) if value and value[0][0] != TEXT]
    if root and (counts := Counter(objects)) and max(counts.values()) > 1:
        return None if len(set(first.keys)) == 1 else f"{top[0]}/{local_name(counts.most_common(1)[0][0])}"
    if not first.values or (not root and len(first.values) > 1):
        return None
    whole = tuple(zip(first.keys, first.values, strict=True)) if root else first.values[0]
    if longest := max(_lists(whole, (), root is not None), default=None):
        return "/".join([*top, *map(_quoted, map(local_name, longest[1]))])
    return top[0] if root and (len(first.keys) > 1 or not objects) else None


def _lists(value: Any, keys: _Keys, xml: bool) -> Iterator[tuple[int, _Keys]]:
    if len(keys) >= _LEVELS:
        return
    level = Level([value], xml, {})
    for key in level.keys:
        (inner,) = level.at_key(key)
        if type(inner) is list and inner and all(type(item) is tuple for item in inner):
            yield len(inner), (*keys, key)
        elif type(inner) is tuple:
            yield from _lists(inner, (*keys, key), xml)


def _collect_kinds(objects: list[Any], keys: _Keys, kinds: dict[_Keys, set[type]], xml: bool) -> None:
    level = Level(objects, xml, {})
    check_width(len(level.keys), None)
    for key in level.keys:
        found = level.at_key(key)
        kinds[*keys, key].update(type(value) for value in found if value not in (None, ""))
        if len(keys) < _LEVELS and tuple in kinds[*keys, key]:
            _collect_kinds([value for value in found if type(value) is tuple], (*keys, key), kinds, xml)


def _leaves(keys: _Keys, kinds: dict[_Keys, set[type]], xml: bool) -> Iterator[_Keys]:
    for path in [path for path in kinds if path[:-1] == keys]:
        inner = [other[-1] for other in kinds if other[:-1] == path] if tuple in kinds[path] else []
        if xml and inner and list not in kinds[path] and all(key[0] in "@#" for key in inner):
            yield from ([path] if TEXT in inner or str in kinds[path] else [])
            yield from ((*path, key) for key in inner if key != TEXT)
        elif inner and kinds[path] == {tuple} and TEXT not in inner:
            yield from _leaves(path, kinds, xml)
        else:
            yield path


def _step(keys: _Keys, kinds: dict[_Keys, set[type]]) -> str:
    """A name, with its namespace only where a sibling has the same name."""
    key, name = keys[-1], local_name(keys[-1])
    if NAME_PARTS in key and sum(other[:-1] == keys[:-1] and local_name(other[-1]) == name for other in kinds) > 1:
        return (
            ("@" if key.startswith("@") else "")
            + "{"
            + key.removeprefix("@").split(NAME_PARTS)[0]
            + "}"
            + name.lstrip("@")
        )
    return _quoted(name)


def _quoted(key: str) -> str:
    return key if re.fullmatch(r"[@#]?\w[\w .-]*(?<! )", key) else f'"{key}"'
