"""The graph of feeds and models."""

from collections.abc import Iterable, Mapping
from graphlib import CycleError, TopologicalSorter

from eltkit.errors import ProjectError
from eltkit.project.node import Node


class Graph:
    def __init__(self, nodes: Mapping[str, Node]) -> None:
        self.nodes = nodes
        self.parents = {name: node.parents for name, node in nodes.items()}
        self.children: dict[str, list[str]] = {name: [] for name in nodes}
        for name, parents in self.parents.items():
            for parent in parents:
                self.children[parent].append(name)
        try:
            self.order = list(TopologicalSorter(self.parents).static_order())
        except CycleError as error:
            cycle = error.args[1][::-1]
            problem = f"a cycle: {' -> '.join(cycle)}. Remove one of these references."
            raise ProjectError(problem, nodes[cycle[0]].place) from None

    def with_ancestors(self, names: Iterable[str]) -> set[str]:
        return _reach(names, self.parents)

    def with_descendants(self, names: Iterable[str]) -> set[str]:
        return _reach(names, self.children)

    def in_order(self, names: set[str]) -> list[Node]:
        return [self.nodes[name] for name in self.order if name in names]

    def linked_groups(self, names: set[str]) -> list[list[Node]]:
        """`names`, split into the groups that `ref` links, through other nodes too, each in graph order."""
        neighbours = {name: [*self.parents[name], *self.children[name]] for name in self.nodes}
        leader: dict[str, str] = {}
        groups: dict[str, list[Node]] = {}
        for node in self.in_order(names):
            if node.name not in leader:
                leader |= dict.fromkeys(_reach([node.name], neighbours), node.name)
            groups.setdefault(leader[node.name], []).append(node)
        return list(groups.values())


def _reach(names: Iterable[str], edges: Mapping[str, Iterable[str]]) -> set[str]:
    reached = edge = set(names)
    while edge := {other for name in edge for other in edges[name]} - reached:
        reached |= edge
    return reached
