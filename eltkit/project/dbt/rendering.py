"""The state of one rendering of a template, and of the command that it is a part of."""

import os
from abc import abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from eltkit.project.dbt.objects import QueryResult, Relation
from eltkit.project.dbt.scope import Scope
from eltkit.project.sources import Source


@dataclass(frozen=True)
class Description:
    """dbt's `graph`, and its nodes by eltkit's names and ids for them."""

    graph: Mapping[str, Any]
    nodes: Mapping[str, Any]


@dataclass(frozen=True)
class Invocation:
    """One run of a command, as templates see it. `say` receives what they log, and whether it is a warning.

    `command` is dbt's name for it. `selected` has the nodes that it is to build. `results` gives what has become of
    them so far, in the form of run_results.json.
    """

    id: str = field(default_factory=lambda: os.urandom(16).hex())
    started: datetime = field(default_factory=lambda: datetime.now(UTC))
    full_refresh: bool = False
    dry_run: bool = False
    say: Callable[[str, bool], None] = lambda text, warning: None
    command: str = "build"
    selected: Collection[str] = ()
    results: Callable[[], Sequence[Mapping[str, Any]]] = tuple


def _as_written(name: str) -> Relation:
    return Relation(None, name, text=f"{{{{ ref({name!r}) }}}}")


@dataclass(eq=False)
class Rendering(Mapping[str, Any]):
    """What a template is rendered with, and a record of what it has asked for.

    By default a relation is rendered as the Jinja that names it, so that a hook which is put together from relations
    while the project is read can be rendered later. Without `query`, `execute` is false. `package` is the one that the
    model or test belongs to. `describe` is given once the project has been read, and `node` stands for `model` before.
    `settings` is None while they are not known, and then `config.get` gives an empty text, as it does in dbt.
    """

    scope: Scope
    name: str = ""
    this: Relation | None = None
    ref: Callable[[str], Relation] = _as_written
    source: Callable[[Source], Relation] = Source.as_written
    query: Callable[[str], QueryResult] | None = None
    incremental: bool = False
    settings: Mapping[str, Any] | None = field(default_factory=dict)
    invocation: Invocation = field(default_factory=Invocation)
    overrides: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    package: str | None = None
    node: Mapping[str, Any] | None = None
    describe: Callable[[], Description] | None = None
    configured: list[dict[str, Any]] = field(default_factory=list)
    refs: list[str] = field(default_factory=list)
    sources: list[Source] = field(default_factory=list)
    missing: list[str] = field(default_factory=list)
    used: set[str] = field(default_factory=set)
    results: dict[str, Any] = field(default_factory=dict)
    # An error that waits until the template is run. It is the likely cause of any that follows.
    put_off: str | None = None
    # What macros have added with `context.update`.
    added: dict[str, Any] = field(default_factory=dict)

    @property
    def own_package(self) -> str:
        return self.package or self.scope.name

    @property
    def awaits_engine(self) -> bool:
        """Whether the template has asked for something that only the engine could give, and there is none."""
        return self.query is None and "execute" in self.used

    @property
    def advice(self) -> str:
        return self.scope.advice

    @abstractmethod
    def macro(self, package: str, name: str) -> Any:
        """A package's macro, or what a unit test or the project puts in its place. Raises KeyError if there is none."""
