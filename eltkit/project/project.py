"""A whole project, read and cross-checked."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from eltkit.errors import Place, ProjectError, suggest
from eltkit.project.feeds import RULES, Feed, read_feeds
from eltkit.project.graph import Graph
from eltkit.project.models import Model, Scope, read_model
from eltkit.project.names import TableName
from eltkit.project.node import Node
from eltkit.project.profiles import ENGINE_TYPE, PROFILES, Profile, read_profile
from eltkit.project.selectors import select
from eltkit.project.sources import read_sources


@dataclass(frozen=True)
class Project:
    root: Path
    profile: Profile
    feeds: Mapping[str, Feed]
    models: Mapping[str, Model]
    graph: Graph
    scope: Scope

    def table(self, node: Node) -> TableName:
        """The node's table in the engine."""
        return node.table_in(self.profile.schema)

    def referenced(self, name: str) -> Node:
        """The node that a `references` rule means."""
        return _referenced(name, self.graph.nodes, self.profile.schema, None)


def read_project(folder: str | Path, target: str | None = None, vars: Mapping[str, Any] | None = None) -> Project:
    root = Path(folder).resolve()
    if not any((root / part).exists() for part in (RULES, "models", PROFILES)):
        raise ProjectError(f"{root} has no {RULES}, models folder or {PROFILES}. Start a project with: eltkit init")
    profile = read_profile(root, target)
    feeds = read_feeds(root)
    files = sorted(path for path in (root / "models").rglob("[!.]*") if path.is_file())
    model_files = [path for path in files if path.suffix.lower() == ".sql"]
    filling: dict[str, list[str]] = {}
    for feed in feeds:
        filling.setdefault(feed.table_in(profile.schema).id, []).append(feed.name)
    scope = Scope(
        nodes=[feed.name for feed in feeds] + [path.stem for path in model_files],
        feeds=filling,
        sources=read_sources((path for path in files if path.suffix.lower() in (".yml", ".yaml")), root),
        vars=vars or {},
    )
    models = [read_model(path, root, scope) for path in model_files]
    nodes = _by_name([*feeds, *models], profile.schema)
    feeds = [_with_parents(feed, nodes, profile.schema) for feed in feeds]
    graph = Graph(nodes | {feed.name: feed for feed in feeds})
    for feed in feeds:
        select(graph, feed.next, feed.place)
    for node in nodes.values():
        _check_targets(node, profile)
    return Project(root, profile, {f.name: f for f in feeds}, {m.name: m for m in models}, graph, scope)


def _by_name(nodes: list[Node], schema: str) -> dict[str, Node]:
    names: dict[str, Node] = {}
    tables: dict[str, Node] = {}
    for node in nodes:
        if (other := names.setdefault(node.name.lower(), node)) is not node:
            raise ProjectError(f'the name "{node.name}" is taken by {other.place}.', node.place)
        other = tables.setdefault(node.table_in(schema).id, node)
        alike = isinstance(node, Feed) and other.strategy == node.strategy and not node.strategy.deletes
        if other is not node and not alike:
            advice = "Only feeds with the same mode and key, which delete nothing, can share a table."
            raise ProjectError(f"the table {node.table} is also filled by {other.place}. {advice}", node.place)
    return {node.name: node for node in nodes}


def _referenced(name: str, nodes: Mapping[str, Node], schema: str, place: Place | None) -> Node:
    spellings = ((node, (node.name, node.table, str(node.table_in(schema)))) for node in nodes.values())
    found = nodes.get(name) or next((n for n, known in spellings if name.lower() in map(str.lower, known)), None)
    if not found:
        raise ProjectError(f'references names "{name}", which is no feed or model.{suggest(name, nodes)}', place)
    return found


def _with_parents(feed: Feed, nodes: Mapping[str, Node], schema: str) -> Feed:
    """A feed loads after the tables that its `references` rules name."""
    rules = feed.layout.controlfile.rules("references") if feed.layout.controlfile else []
    parents = [_referenced(rule.args[0], nodes, schema, field.place).name for field, rule in rules]
    return replace(feed, parents=tuple(name for name in dict.fromkeys(parents) if name != feed.name))


def _check_targets(node: Node, profile: Profile) -> None:
    for name in node.targets:
        if profile.output(name, node.place).type == ENGINE_TYPE:
            raise ProjectError(f'targets names "{name}", which is an engine, not a target.', node.place)
