"""dbt's selectors: spaces unite, commas intersect, and `+` and `@` follow the graph."""

import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import PurePosixPath
from typing import Any, Protocol

from eltkit.errors import ProjectError, SourceLocation, suggest
from eltkit.project.data_tests import DataTest
from eltkit.project.dbt.scope import Scope
from eltkit.project.exposures import Exposure
from eltkit.project.graph import Graph, reach
from eltkit.project.models import Model, feeds_behind
from eltkit.project.named_selectors import SELECTORS, Combination, NamedSelector, Term, read_selectors
from eltkit.project.sources import Source
from eltkit.project.unit_tests import UnitTest

_TERM = re.compile(r"(?P<at>@)?(?:(?P<up>\d*)\+)?(?P<what>.+?)(?:\+(?P<down>\d*))?")
# Given `modified` or `new`, the models that differ so from what the engine last built.
State = Callable[[str], Collection[str]]


class Selectable(Protocol):
    """The parts of a project that selectors pick from."""

    @property
    def graph(self) -> Graph: ...
    @property
    def scope(self) -> Scope: ...
    @property
    def tests(self) -> Sequence[DataTest | UnitTest]: ...
    @property
    def exposures(self) -> Sequence[Exposure]: ...


class _NoMatchError(ProjectError):
    """A selector is well formed, and picks nothing."""


def kind_of(item: object) -> str:
    kinds = {Source: "source", DataTest: "test", UnitTest: "unit_test"}
    return item.kind if isinstance(item, Model) else kinds.get(type(item), "feed")


class Selector:
    """Picks among feeds and models, by name, and among sources and tests, by id."""

    def __init__(self, project: Selectable, state: State | None = None) -> None:
        self.project, self.state = project, state
        self.items: dict[str, Any] = {source.id: source for source in project.scope.sources.values()}
        self.items |= {name: project.graph.nodes[name] for name in project.graph.order}
        self.items |= {test.id: test for test in project.tests}
        # What the named selectors that were used have taken out, and whether one of them compares with the engine.
        self.left_out: set[str] = set()
        self._used_state = False

    @cached_property
    def named(self) -> dict[str, NamedSelector]:
        return read_selectors(self.project.scope)

    @cached_property
    def parents(self) -> dict[str, list[str]]:
        return {
            id: feeds_behind(item, self.project.scope)
            if isinstance(item, Source)
            else [*item.parents, *(source.id for source in getattr(item, "sources", ()))]
            for id, item in self.items.items()
        }

    @cached_property
    def children(self) -> dict[str, list[str]]:
        children: dict[str, list[str]] = {id: [] for id in self.items}
        for id, parents in self.parents.items():
            for parent in parents:
                children[parent].append(id)
        return children

    def select(
        self, selectors: Iterable[str], place: SourceLocation | None = None, *, with_tests: bool = True
    ) -> set[str]:
        """`with_tests` adds the tests of whatever is picked. A selector that picks nothing is an error."""
        chosen: set[str] = set()
        for word in (word for text in selectors for word in ([text] if text in self.items else text.split() or [""])):
            terms = [word] if word in self.items else word.split(",")
            found = set.intersection(*(self._term(term, place, with_tests) for term in terms))
            # That nothing has changed is no mistake.
            if not found and "state:" not in word and not ("selector:" in word and self._used_state):
                raise ProjectError(f'the selector "{word}" matches nothing.', place)
            chosen |= found
        return chosen

    def _term(self, term: str, place: SourceLocation | None, with_tests: bool) -> set[str]:
        parts = _TERM.fullmatch(term)
        if not parts or (parts["at"] and (parts["up"], parts["down"]) != (None, None)):
            raise ProjectError(f'"{term}" is not a selector. Write name, +name, name+, 2+name or @name.', place)
        method, colon, name = parts["what"].partition(":")
        if method == "exposure" and colon:
            return self._with_tests(self._exposed(name, "" if parts["at"] else parts["up"], place), with_tests)
        found = self._by_name(name, place, with_tests) if method == "selector" else self._matches(parts["what"], place)
        if term == f"selector:{name}":
            return found
        if parts["at"]:
            found = reach(reach(found, self.children) - self._tests, self.parents)
        walks = [(parts["up"], self.parents), (parts["down"], self.children)]
        reached = [reach(found, edges, int(depth) if depth else None) for depth, edges in walks if depth is not None]
        return self._with_tests(found | (set().union(*reached) - self._tests), with_tests)

    def _with_tests(self, found: set[str], wanted: bool) -> set[str]:
        return found | {child for id in found if wanted for child in self.children[id] if child in self._tests}

    def _exposed(self, name: str, depth: str | None, place: SourceLocation | None) -> set[str]:
        """The ancestors of the exposures that match, to a depth unless that is blank."""
        exposures, pattern = self.project.exposures, name.removeprefix(f"{self.project.scope.name}.")
        reads = {f"exposure:{one.name}": one.parents for one in exposures if fnmatchcase(one.name, pattern)}
        if not reads:
            raise _NoMatchError(f'there is no exposure "{name}".{suggest(name, (e.name for e in exposures))}', place)
        if depth is None:
            raise _NoMatchError(f"an exposure is nothing to run. For what it reads, write +exposure:{name}.", place)
        edges = self.parents | {id: [one for one in read if one in self.items] for id, read in reads.items()}
        return reach(reads, edges, int(depth) if depth else None) - reads.keys()

    def _by_name(
        self, name: str, place: SourceLocation | None, with_tests: bool, trail: Sequence[str] = ()
    ) -> set[str]:
        """What a selector of selectors.yml picks. `trail` has those that are waiting for its answer."""
        if name not in self.named:
            raise ProjectError(f'{SELECTORS} has no selector "{name}".{suggest(name, self.named)}', place)
        named, wary = self.named[name], dict[str, str]()
        if name in trail:
            raise ProjectError(f"a cycle of selectors: {' -> '.join([*trail, name])}.", named.place)

        def pick(part: Term | Combination, with_tests: bool) -> set[str]:
            if isinstance(part, Combination):
                picks = [pick(inner, with_tests) for inner in part.parts] or [set()]
                self.left_out.update(*(pick(inner, False) for inner in part.excluded))
                found = set.union(*picks) if part.operation == "union" else set.intersection(*picks)
                return found.difference(*(pick(inner, with_tests) for inner in part.excluded))
            if part.text.startswith("selector:") and "+" not in part.text:
                return self._by_name(part.text.removeprefix("selector:"), named.place, with_tests, [*trail, name])
            found = self._leniently(part.text, named.place, with_tests and part.indirect == "eager")
            if with_tests and part.indirect != "eager":
                wary.update(dict.fromkeys(self._leniently(part.text, named.place, True) - found, part.indirect))
            return found

        excluded_before, chosen = set(self.left_out), pick(named.definition, with_tests)
        enough = {"empty": set(), "cautious": chosen, "buildable": reach(chosen, self.parents) if wary else set()}
        open_to = wary.keys() - (self.left_out - excluded_before)
        self.left_out |= wary.keys()
        return chosen | {test for test in open_to if enough[wary[test]].issuperset(self.parents[test])}

    def _leniently(self, text: str, place: SourceLocation, with_tests: bool) -> set[str]:
        """One part of a named selector may pick nothing, such as a tag that no model has yet."""
        if "selector:" in text:
            raise ProjectError("a selector that is named inside another can't have parents or children.", place)
        found: set[str] = set()
        for word in [text] if text in self.items else text.split():
            with suppress(_NoMatchError):
                found |= set.intersection(*(self._term(term, place, with_tests) for term in word.split(",")))
        return found

    @cached_property
    def _tests(self) -> set[str]:
        return {test.id for test in self.project.tests}

    def _matches(self, what: str, place: SourceLocation | None) -> set[str]:
        # The feed `*` would otherwise hide the wildcard.
        if what in self.project.graph.nodes and what != "*":
            return {what, *(id for id, item in self.items.items() if what in getattr(item, "folders", ())[:1])}
        method, colon, value = what.partition(":")
        if not colon:
            method, value = "path" if "/" in what else "file" if what.endswith((".sql", ".csv")) else "fqn", what
        if method == "state":
            if value not in ("modified", "new") or not self.state:
                raise ProjectError(
                    f'"{what}" is not supported here. A command takes state:modified or state:new.', place
                )
            self._used_state = True
            return set(self.state(value))
        if not (spell := self._method(method)):
            methods = [*_METHODS, "state", "selector", "exposure", "config.materialized"]
            raise ProjectError(f'the selector method "{method}" is not supported.{suggest(method, methods)}', place)
        value = str(PurePosixPath(value.replace("\\", "/"))) if method == "path" else value
        spellings = {id: list(spell(item, self.project.scope.name)) for id, item in self.items.items()}
        found = {id for id, known in spellings.items() if any(fnmatchcase(text, value) for text in known)}
        if not found:
            advice = suggest(value, (text for known in spellings.values() for text in known[:1]))
            raise _NoMatchError(f'the selector "{what}" matches no feed, model or test.{advice}', place)
        return found

    @staticmethod
    def _method(method: str) -> Callable[[Any, str], Iterable[str]] | None:
        if method.startswith("config."):
            return lambda item, _: _setting(item, method.split(".")[1:])
        return _METHODS.get(method)


def _fqn(item: Any, project: str) -> list[str]:
    if isinstance(item, Source):
        return []
    package = _package(item, project)[0]
    # A package's model has a prefix if another has taken its name.
    own = item.name if package == project else item.name.removeprefix(f"{package}.")
    version = getattr(item, "version", None)
    parts = [package, *getattr(item, "folders", ()), *([version.name, f"v{version.v}"] if version else [own])]
    aliases = [version.name, version.table] if version else []
    if isinstance(item, DataTest):
        aliases = [name := item.dbt_name, f"{package}.{name}"]
    paths = (".".join(parts[start:end]) for start in (0, 1) for end in range(start + 1, len(parts) + 1))
    return [item.name, *aliases, *paths]


def _package(item: Any, project: str) -> list[str]:
    package = getattr(item, "package", None) or project
    return [package, "this"] if package == project else [package]


def _access(item: Any, _: str) -> list[str]:
    return (_setting(item, ["access"]) or ["protected"]) if kind_of(item) == "model" else []


def _version(item: Any, _: str) -> list[str]:
    return [item.version.standing if item.version else "none"] if kind_of(item) == "model" else []


def _path(item: Any, _: str) -> list[str]:
    path = PurePosixPath(item.place.path.replace("\\", "/"))
    return [str(path), *map(str, path.parents)]


def _test_type(item: Any, _: str) -> list[str]:
    if isinstance(item, DataTest):
        return ["generic" if item.macro else "singular", "data"]
    return ["unit"] if isinstance(item, UnitTest) else []


def _setting(item: Any, keys: list[str]) -> list[str]:
    value = {**getattr(item, "config", {}), **{k: v for k, v in vars(item).items() if isinstance(v, str)}}
    found: Any = value
    for key in keys:
        found = found.get(key) if isinstance(found, Mapping) else None
    listed = found if isinstance(found, list | tuple) else [found]
    return [str(one).lower() if isinstance(one, bool) else str(one) for one in listed if one is not None]


_METHODS: dict[str, Callable[[Any, str], Iterable[str]]] = {
    "fqn": _fqn,
    "tag": lambda item, _: item.tags,
    "path": _path,
    "file": lambda item, _: [(path := PurePosixPath(item.place.path)).name, path.stem],
    "source": lambda item, project: (
        [item.name, item.name.split(".")[0], f"{_package(item, project)[0]}.{item.name}"]
        if isinstance(item, Source)
        else []
    ),
    "resource_type": lambda item, _: [kind_of(item)],
    "package": _package,
    "group": lambda item, _: _setting(item, ["group"]),
    "access": _access,
    "version": _version,
    "test_type": _test_type,
    "test_name": lambda item, _: [item.macro.rpartition(".")[2]] if getattr(item, "macro", None) else [],
    "unit_test": lambda item, _: [item.name] if isinstance(item, UnitTest) else [],
}
