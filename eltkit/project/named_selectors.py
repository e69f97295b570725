"""selectors.yml: selections with a name, as trees of unions, intersections and exclusions."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from eltkit.errors import ProjectError, SourceLocation
from eltkit.project import values
from eltkit.project.dbt.context import Names
from eltkit.project.dbt.scope import Scope
from eltkit.project.jinja_text import rendered
from eltkit.project.yaml_file import read_yaml

SELECTORS = "selectors.yml"
_MODIFIERS: dict[str, values.Parser] = {
    **dict.fromkeys(("parents", "children", "childrens_parents"), values.flag),
    **dict.fromkeys(("parents_depth", "children_depth"), values.count),
    "indirect_selection": values.one_of("eager", "cautious", "buildable", "empty"),
}


@dataclass(frozen=True)
class Term:
    """A selector as the command line would give it. `indirect` says which tests come with what it picks."""

    text: str
    indirect: str = "eager"


@dataclass(frozen=True)
class Combination:
    """The union or the intersection of `parts`, less whatever one of `excluded` picks."""

    operation: str
    parts: "list[Term | Combination]"
    excluded: "list[Term | Combination]"


@dataclass(frozen=True)
class NamedSelector:
    """An entry of selectors.yml. `written` is its definition, with the Jinja rendered."""

    name: str
    place: SourceLocation
    written: Any
    is_default: bool
    description: str

    @property
    def definition(self) -> Term | Combination:
        """It is parsed only when it is used, so one that eltkit can't follow stops nothing else."""
        return _parse(self.written, self.place)


def read_selectors(scope: Scope) -> dict[str, NamedSelector]:
    path = scope.root / SELECTORS
    found: dict[str, NamedSelector] = {}
    for entry in read_yaml(path, scope.root).sections("selectors") if path.exists() else ():
        entry.need("definition")
        given = rendered(entry.only("default", "definition", "description"), Names(scope), entry.place)
        is_default = values.parse_settings(given, {"default": values.flag}, entry.place).get("default", False)
        if (name := str(entry.need("name"))) in found:
            raise ProjectError(f'the selector "{name}" is also defined at {found[name].place}.', entry.place)
        if is_default and (other := next((one for one in found.values() if one.is_default), None)):
            raise ProjectError(f"only one selector can be the default, and {other.name} is.", entry.place)
        description = str(given.get("description") or "")
        found[name] = NamedSelector(name, entry.place, given["definition"], is_default, description)
    return found


def _parse(given: Any, place: SourceLocation) -> Term | Combination:
    if isinstance(given, str):
        return Term(given)
    if not isinstance(given, Mapping):
        raise ProjectError("a selector's definition must be text, or hold keys and values.", place)
    excluded = _items(given, "exclude", place)
    if operation := next((key for key in ("union", "intersection") if key in given), None):
        if extra := given.keys() - {operation, "exclude"}:
            raise ProjectError(
                f"{operation} can't have {min(map(str, extra))} beside it. Nest one in the other.", place
            )
        items = _items(given, operation, place)
        exclusions = [item for item in items if isinstance(item, Mapping) and item.keys() == {"exclude"}]
        excluded += [one for item in exclusions for one in _items(item, "exclude", place)]
        parts = [_parse(item, place) for item in items if item not in exclusions]
    else:
        parts = [_term(given, place)]
    return Combination(operation or "union", parts, [_parse(item, place) for item in excluded])


def _items(given: Mapping[str, Any], key: str, place: SourceLocation) -> list[Any]:
    if not isinstance(items := given.get(key) or [], list):
        raise ProjectError(f'"{key}" must be a list of selectors.', place)
    return list(items)


def _term(given: Mapping[str, Any], place: SourceLocation) -> Term:
    rest = {key: value for key, value in given.items() if key not in (*_MODIFIERS, "exclude")}
    if rest.keys() == {"method", "value"}:
        rest = {rest["method"]: rest["value"]}
    if len(rest) != 1 or "method" in rest:
        raise ProjectError(f"a selector needs a method and a value, and has: {', '.join(map(str, given))}.", place)
    ((method, value),) = rest.items()
    text = f"{method}:{str(value).lower() if isinstance(value, bool) else value}"
    modifiers = values.parse_settings(given, _MODIFIERS, place)
    if modifiers.get("childrens_parents"):
        text = f"@{text}"
    else:
        text = f"{modifiers.get('parents_depth', '')}+{text}" if modifiers.get("parents") else text
        text = f"{text}+{modifiers.get('children_depth', '')}" if modifiers.get("children") else text
    return Term(text, modifiers.get("indirect_selection", "eager"))
