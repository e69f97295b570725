"""What all of a project's templates share, and which macro a dispatched name means."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from eltkit.project.dbt.generic_tests import GENERIC_TESTS
from eltkit.project.dbt.macros import LIBRARY, library
from eltkit.project.jinja_text import Template
from eltkit.project.sources import Source

# What dispatch puts before a macro's name, in order of preference.
PREFIXES = ("duckdb__", "default__")
# dbt has these as macros, so they can be called with its prefix.
_ALSO_IN_DBT = ("is_incremental", "should_full_refresh", "run_query", "statement")


@dataclass(frozen=True)
class Scope:
    """What all of a project's templates share.

    `packages` has the macros of the project and of each installed package, and `package_vars` has the vars that a
    package's own models see. `feeds` gives the feeds that fill each table, by the table's id. `latest` gives the node
    that a versioned model's bare name means. `advice` ends the error for a name that a missing package may have.
    A project is `like_dbt` if it has a dbt_project.yml or packages.
    """

    root: Path
    name: str
    vars: Mapping[str, Any]
    target: Mapping[str, Any]
    packages: Mapping[str, Mapping[str, Template]]
    package_vars: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    search_orders: Mapping[str, Sequence[str]] = field(default_factory=dict)
    flags: Mapping[str, Any] = field(default_factory=dict)
    docs: Mapping[str, str] = field(default_factory=dict)
    nodes: Collection[str] = ()
    latest: Mapping[str, str] = field(default_factory=dict)
    feeds: Mapping[str, Sequence[str]] = field(default_factory=dict)
    sources: Mapping[str, Source] = field(default_factory=dict)
    versions: Mapping[str, str] = field(default_factory=dict)
    advice: str = ""
    like_dbt: bool = False

    @property
    def macros(self) -> Mapping[str, Template]:
        """The project's own macros."""
        return self.packages[self.name]

    def macros_of(self, package: str) -> Mapping[str, Template]:
        """An installed package wins over the library's of the same name."""
        if package in self.packages:
            return self.packages[package]
        return library(package) if package in LIBRARY else {}

    def dispatched(self, name: str, namespace: str | None, caller: str) -> tuple[str, str] | None:
        """The package and macro that `adapter.dispatch` picks, for a model in the package `caller`."""
        if namespace in self.packages or namespace in LIBRARY or namespace in self.search_orders:
            order = self.search_orders.get(str(namespace)) or (self.name, str(namespace))
            tries = [(package, prefix) for package in order for prefix in PREFIXES]
        else:
            tries = [(package, prefix) for prefix in PREFIXES for package in (caller, self.name, "dbt")]
        for package, prefix in tries:
            # The library has one version of each macro, under the bare name.
            if package not in self.packages and (name in self.macros_of(package) or in_python(package, name)):
                if namespace or prefix == PREFIXES[-1]:
                    return package, prefix + name
            elif prefix + name in self.macros_of(package):
                return package, prefix + name
        return None


def in_python(package: str, name: str) -> bool:
    """Whether this macro of dbt's is a Python function here."""
    return package == "dbt" and (name in GENERIC_TESTS or name in _ALSO_IN_DBT)
