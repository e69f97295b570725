"""What a command's `--select` and `--exclude` come to."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from eltkit.errors import EltkitError, ProjectError
from eltkit.project.data_tests import DataTest
from eltkit.project.named_selectors import read_selectors
from eltkit.project.project import Project
from eltkit.project.selectors import Selector, kind_of

Selectors = str | Iterable[str] | None


@dataclass(frozen=True)
class Selection:
    """`chosen` runs in any case. `next` holds what each feed that may run adds to that, once it has succeeded.

    Those are nodes. `items` has sources and tests too, and `excluded` the tests that are left out by themselves.
    `loose_tests` were picked without any node that they read.
    """

    chosen: set[str]
    excluded: set[str]
    next: Mapping[str, set[str]]
    items: set[str]
    loose_tests: set[str]

    @property
    def possible(self) -> set[str]:
        return self.chosen.union(*self.next.values())


def words(selectors: Selectors) -> list[str]:
    return [selectors] if isinstance(selectors, str) else list(selectors or ())


def with_selector(project: Project, select: Selectors, exclude: Selectors, selector: str | None) -> Selectors:
    """What to select, given `--selector`. With no choice at all, it is the default of selectors.yml, if it has one."""
    if selector and select:
        raise ProjectError(f"give --select or --selector. To combine them: --select selector:{selector},NAME")
    if not (selector or select or exclude):
        selector = next((name for name, named in read_selectors(project.scope).items() if named.is_default), None)
    return [f"selector:{selector}"] if selector else select


def choose(project: Project, wanted: Selectors, unwanted: Selectors, engine_path: Path | None = None) -> Selection:
    """`state:` selectors compare with the engine at `engine_path`, by default the project's."""
    states = cache(lambda: _states(project, engine_path))
    selector = Selector(project, lambda kind: [name for name, found in states().items() if kind in ("modified", found)])
    nodes, wanted, unwanted = project.graph.nodes.keys(), words(wanted), words(unwanted)
    # dbt leaves out every test that reads an excluded node. Elsewhere, a table that is built keeps its guards.
    excluded = selector.select(unwanted, with_tests=project.scope.like_dbt)
    dropped = selector.select(unwanted)
    selector.left_out.clear()
    items = (selector.select(wanted) if wanted else set(selector.items)) - dropped
    excluded |= selector.left_out - items
    chosen = items & nodes
    following: dict[str, set[str]] = {}
    while feeds := chosen.union(*following.values()) & project.feeds.keys() - following.keys():
        following |= {name: (selector.select(project.feeds[name].next) & nodes) - excluded - {name} for name in feeds}
    # The others come only because they read a chosen node, and wait for the one that they guard.
    picked = {test.id for test in project.tests if test.id in items and chosen.isdisjoint(test.parents)}
    loose = (
        {test.id for gate in nodes - chosen for test in project.tests_by_node.get(gate, ()) if test.id in picked}
        if wanted
        else set()
    )
    return Selection(chosen, excluded, following, items, loose)


def only_kind(project: Project, selection: Selection, kind: str) -> tuple[Selection, set[str]]:
    """Narrow a selection to the seeds or the snapshots. Also returns those of them that can't be published yet.

    A test that reads some other model, which may not be built, is left to the next run, and its table waits for it.
    """
    chosen = {name for name in selection.chosen if kind_of(project.graph.nodes[name]) == kind}
    beyond = project.graph.nodes.keys() - project.graph.with_ancestors(chosen)
    later = {test.id for test in project.tests if not beyond.isdisjoint(test.parents)} - selection.excluded
    waiting = {name for name in chosen if any(test.id in later for test in project.tests_by_node.get(name, ()))}
    return Selection(chosen, selection.excluded | later | waiting, {}, chosen, set()), waiting


def _states(project: Project, engine_path: Path | None) -> dict[str, str]:
    """Each model that is `new`, or `modified` since the engine last built it."""
    from eltkit.build.data_testing import Suite
    from eltkit.build.model_sql import Renderer
    from eltkit.build.previews import reading_engine
    from eltkit.build.staleness import Staleness, incremental_fingerprint, test_fingerprints

    staleness, states = Staleness(project), {}
    with reading_engine(project, "state:modified", path=engine_path) as engine:
        # An ephemeral model is part of the SQL of those that read it.
        for model in (model for model in project.models.values() if model.materialized != "ephemeral"):
            table = project.table(model)
            built, renderer = engine.state(table).build, Renderer(project, engine)
            tests = [test for test in project.tests_by_node.get(model.name, ()) if isinstance(test, DataTest)]
            try:
                sql, config = staleness.definition(model, rendered := renderer.model(model))
                modified = not (
                    sql.matches(built.sql)
                    and config.matches(built.config)
                    and incremental_fingerprint(renderer, model, rendered) == built.incremental_sql
                    and set(built.rendered_tests).issuperset(Suite(renderer, model.name, tests).fingerprints())
                )
            except EltkitError:
                modified = True
            if not built.sql or not engine.kind(table):
                states[model.name] = "new"
            elif modified:
                states[model.name] = "modified"
            elif set(test_fingerprints(project, model)).difference(() if built.failed else built.tests):
                # CI must run a new test, and one that has not passed.
                states[model.name] = "modified"
    return states
