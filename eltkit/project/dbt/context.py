"""What each name in a template means: a macro, a package, or one of dbt's functions and objects."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from eltkit.project.dbt.built_ins import BUILT_IN
from eltkit.project.dbt.generic_tests import GENERIC_TESTS
from eltkit.project.dbt.helpers import HELPERS
from eltkit.project.dbt.macros import LIBRARY, called_through, defined_by, library
from eltkit.project.dbt.objects import Package
from eltkit.project.dbt.rendering import Rendering
from eltkit.project.dbt.scope import PREFIXES, in_python
from eltkit.project.jinja_text import Template


@dataclass(eq=False)
class Names(Rendering):
    """The Jinja context of one rendering. It makes each name on first use."""

    _modules: dict[Template, Mapping[str, Any]] = field(default_factory=dict)

    def __getitem__(self, name: str) -> Any:
        self.used.add(name)
        scope = self.scope
        if name in self.added:
            return self.added[name]
        for package in (self.own_package, scope.name):
            if name in scope.packages[package] or name in self.overrides.get("macros", ()):
                return self.macro(package, name)
        if name in BUILT_IN:
            return BUILT_IN[name](self)
        if name in HELPERS:
            return HELPERS[name]
        if name in scope.packages or name in LIBRARY:
            return Package(name, _Macros(self, name))
        for package in ("eltkit", "dbt"):
            if name in (macros := _Macros(self, package)):
                return macros[name]
        from eltkit.project.jinja import builtin

        if (found := builtin(name, like_dbt=scope.like_dbt)) is None:
            raise KeyError(name)
        return found

    def __iter__(self) -> Iterator[str]:
        scope = self.scope
        return iter(
            [*scope.macros, *BUILT_IN, *HELPERS, *scope.packages, *LIBRARY, *library("eltkit"), *library("dbt")]
        )

    def __len__(self) -> int:
        return len(list(iter(self)))

    def macro(self, package: str, name: str) -> Any:
        fixed = self.overrides.get("macros", {})
        for key in (f"{package}.{name}", name):
            if key in fixed:
                return lambda *_, key=key, **__: fixed[key]
        if package not in self.scope.packages:
            if package != "eltkit" and (chosen := self.scope.dispatched(name, package, self.own_package)):
                replaced = chosen[0] != package and name in library(package)
                return called_through(package, name, self.macro(*chosen)) if replaced else self.macro(*chosen)
            name = _bare(name)
            if in_python(package, name):
                self.used.add(name)
                return GENERIC_TESTS.get(name) or BUILT_IN[name](self)
        template = self.scope.macros_of(package)[name]
        if template not in self._modules:
            self._modules[template] = defined_by(template, self)
        return self._modules[template].get(name)


def _bare(name: str) -> str:
    return next((name.removeprefix(prefix) for prefix in PREFIXES if name.startswith(prefix)), name)


class _Macros(Mapping[str, Any]):
    """The macros of one package, as one rendering calls them."""

    def __init__(self, names: Names, package: str) -> None:
        self.names, self.package, self.files = names, package, names.scope.macros_of(package)

    def __getitem__(self, name: str) -> Any:
        return self.names.macro(self.package, name)

    def __contains__(self, name: object) -> bool:
        name = str(name) if self.package in self.names.scope.packages else _bare(str(name))
        return name in self.files or in_python(self.package, name)

    def __iter__(self) -> Iterator[str]:
        return iter(self.files)

    def __len__(self) -> int:
        return len(self.files)
