"""The graph of feeds and models."""

from collections.abc import Iterable, Mapping
from graphlib import CycleError, TopologicalSorter

from eltkit.errors import ProjectError, SourceLocation
from eltkit.project.node import Node


class Graph:
    """The dependency graph of feeds and models. A node `waits` for its parents, and for whatever its tests read."""

    def __init__(self, nodes: Mapping[str, Node]) -> None:
        self.nodes = nodes
        self.parents = {name: node.parents for name, node in nodes.items()}
        self.waits = {name: list(parents) for name, parents in self.parents.items()}
        self.children: dict[str, list[str]] = {name: [] for name in nodes}
        for name, parents in self.parents.items():
            for parent in parents:
                self.children[parent].append(name)
        self.sort()

    def sort(self) -> None:
        try:
            self.order = list(TopologicalSorter(self.waits).static_order())
            self._position: dict[str, int] | None = {name: at for at, name in enumerate(self.order)}
        except CycleError as error:
            cycle = error.args[1][::-1]
            problem = f"a cycle: {' -> '.join(cycle)}. Remove one of these references."
            raise ProjectError(problem, place_of_ref(self.nodes[cycle[0]], cycle[1])) from None

    def wait(self, name: str, others: Iterable[str]) -> bool:
        """Put `name` after the others, unless one of them comes after it. Then call `sort`."""
        others = [other for other in others if other != name and other not in self.waits[name]]
        if not self._position or any(self._position[other] > self._position[name] for other in others):
            if name in reach(others, self.waits):
                return False
            self._position = None
        self.waits[name] += others
        return True

    def with_ancestors(self, names: Iterable[str]) -> set[str]:
        return reach(names, self.parents)

    def with_descendants(self, names: Iterable[str]) -> set[str]:
        return reach(names, self.children)

    def in_order(self, names: set[str]) -> list[Node]:
        return [self.nodes[name] for name in self.order if name in names]

    def linked_groups(self, names: set[str]) -> list[list[Node]]:
        """`names`, split into the groups that `ref` links, through other nodes too, each in graph order."""
        neighbours = {name: [*self.parents[name], *self.children[name]] for name in self.nodes}
        leader: dict[str, str] = {}
        groups: dict[str, list[Node]] = {}
        for node in self.in_order(names):
            if node.name not in leader:
                leader |= dict.fromkeys(reach([node.name], neighbours), node.name)
            groups.setdefault(leader[node.name], []).append(node)
        return list(groups.values())


def reach(names: Iterable[str], edges: Mapping[str, Iterable[str]], depth: int | None = None) -> set[str]:
    reached = edge = set(names)
    while depth != 0 and (edge := {other for name in edge for other in edges[name]} - reached):
        reached |= edge
        depth = depth and depth - 1
    return reached


def place_of_ref(node: Node, parent: str) -> SourceLocation:
    lines = template.text.replace('"', "'").split("\n") if (template := getattr(node, "template", None)) else []
    line = next((number for number, text in enumerate(lines, 1) if f"'{parent}'" in text), None)
    return SourceLocation(node.place.path, node.place.line or line)
