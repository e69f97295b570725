"""Selectors: `name`, `+name` with its ancestors, `name+` with its descendants."""

from collections.abc import Iterable

from eltkit.errors import Place, ProjectError, suggest
from eltkit.project.graph import Graph


def select(graph: Graph, selectors: Iterable[str], place: Place | None = None) -> set[str]:
    """The names that any of the selectors picks. One that picks nothing is an error."""
    chosen: set[str] = set()
    for selector in (word for text in selectors for word in ([text] if text in graph.nodes else text.split())):
        name = selector.strip("+")
        if name not in graph.nodes:
            raise ProjectError(
                f'the selector "{selector}" matches no feed or model.{suggest(name, graph.nodes)}', place
            )
        chosen.add(name)
        if selector.startswith("+"):
            chosen |= graph.with_ancestors([name])
        if selector.endswith("+"):
            chosen |= graph.with_descendants([name])
    return chosen
