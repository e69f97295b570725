"""Looking up a template's names: among the project's macros, dbt's functions, and the library's macros."""

import os
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from eltkit.project.dbt_functions import BUILT_IN
from eltkit.project.dbt_objects import Package, QueryResult, Relation
from eltkit.project.jinja_text import Template
from eltkit.project.macros import PACKAGES, library
from eltkit.project.sources import Source


@dataclass(frozen=True)
class Scope:
    """What all of a project's templates share. `feeds` gives the feeds that fill each table, by the table's id."""

    root: Path
    name: str
    vars: Mapping[str, Any]
    target: Mapping[str, Any]
    macros: Mapping[str, Template]
    docs: Mapping[str, str] = field(default_factory=dict)
    nodes: Collection[str] = ()
    feeds: Mapping[str, Sequence[str]] = field(default_factory=dict)
    sources: Mapping[str, Source] = field(default_factory=dict)


@dataclass(frozen=True)
class Invocation:
    """One command. `say` hears what templates log, and whether it is a warning."""

    id: str = field(default_factory=lambda: os.urandom(16).hex())
    started: datetime = field(default_factory=lambda: datetime.now(UTC))
    full_refresh: bool = False
    dry_run: bool = False
    say: Callable[[str, bool], None] = lambda text, warning: None


def _as_written(name: str) -> Relation:
    return Relation(None, name, text=f"{{{{ ref({name!r}) }}}}")


@dataclass(eq=False)
class Names(Mapping[str, Any]):
    """One rendering's names, each made on first use. It notes what the template asks for.

    By default a relation is rendered as the Jinja that names it, so that a hook which is put together from
    relations while the project is read can be rendered later. Without `query`, `execute` is false.
    """

    scope: Scope
    name: str = ""
    this: Relation | None = None
    ref: Callable[[str], Relation] = _as_written
    source: Callable[[Source], Relation] = Source.as_written
    query: Callable[[str], QueryResult] | None = None
    incremental: bool = False
    settings: Mapping[str, Any] = field(default_factory=dict)
    invocation: Invocation = field(default_factory=Invocation)
    overrides: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    configured: list[dict[str, Any]] = field(default_factory=list)
    refs: list[str] = field(default_factory=list)
    sources: list[Source] = field(default_factory=list)
    used: set[str] = field(default_factory=set)
    _modules: dict[Template, Mapping[str, Any]] = field(default_factory=dict)
    results: dict[str, Any] = field(default_factory=dict)

    def __getitem__(self, name: str) -> Any:
        self.used.add(name)
        if name in self.overrides.get("macros", ()) or name in self.scope.macros:
            return _Macros(self, self.scope.name)[name]
        if name in BUILT_IN:
            return BUILT_IN[name](self)
        if name in (*PACKAGES, self.scope.name):
            return Package(name, _Macros(self, name))
        if package := next((package for package in PACKAGES[:2] if name in library(package)), None):
            return _Macros(self, package)[name]
        from eltkit.project.jinja import builtin

        if (found := builtin(name)) is None:
            raise KeyError(name)
        return found

    def __iter__(self) -> Iterator[str]:
        return iter([*self.scope.macros, *BUILT_IN, *PACKAGES, *library("eltkit"), *library("dbt")])

    def __len__(self) -> int:
        return len(list(iter(self)))

    def macro(self, name: str, template: Template) -> Any:
        from eltkit.project.jinja import run

        if template not in self._modules:
            self._modules[template] = {}
            self._modules[template] = run(template.compiled, self)[1]
        # A file's macros look each other up while the file is still being run.
        return self._modules[template].get(name)


class _Macros(Mapping[str, Any]):
    def __init__(self, names: Names, package: str) -> None:
        self.names, self.package = names, package
        self.files = library(package) if package in PACKAGES else names.scope.macros

    def __getitem__(self, name: str) -> Any:
        fixed = self.names.overrides.get("macros", {})
        for key in (f"{self.package}.{name}", name):
            if key in fixed:
                return lambda *_, key=key, **__: fixed[key]
        own = self.names.scope.macros
        if self.package.startswith("dbt") and self.package in PACKAGES:
            # As in dbt, a project can put its own version in place of a package's.
            for variant in (f"duckdb__{name}", f"default__{name}"):
                if variant in own:
                    return self.names.macro(variant, own[variant])
        return self.names.macro(name, self.files[name])

    def __iter__(self) -> Iterator[str]:
        return iter(self.files)

    def __len__(self) -> int:
        return len(self.files)
