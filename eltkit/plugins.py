"""Readers, inboxes and targets, found through entry points and imported on first use."""

from functools import cache
from typing import TYPE_CHECKING, Any

from eltkit.errors import Place, ProjectError, suggest

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint


@cache
def available(kind: str) -> "dict[str, EntryPoint]":
    """The installed plugins of a kind (`readers`, `inboxes` or `targets`), by name."""
    from importlib.metadata import entry_points

    return {point.name: point for point in entry_points(group=f"eltkit.{kind}")}


def require(kind: str, name: str, place: Place | None = None) -> None:
    if name not in available(kind):
        raise ProjectError(f'"{name}" is not among the installed {kind}.{suggest(name, available(kind))}', place)


@cache
def load(kind: str, name: str) -> Any:
    require(kind, name)
    return available(kind)[name].load()
