"""Placing a graph's boxes in columns, left to right, with few crossings and no line through a box."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from graphlib import TopologicalSorter
from itertools import pairwise
from statistics import fmean

from eltkit.project.graph import reach

BOX_HEIGHT = 40
LONGEST_LABEL = 34
_ROW, _LANE, _GAP, _MARGIN, _LETTER = 52, 10, 56, 16, 7.3
_SWEEPS, _MOST_JOINED = 4, 8
# A box, or the lane that a box's lines take through a later column: its id and that column.
_Slot = tuple[str, int]


@dataclass(frozen=True)
class Box:
    """A node's rectangle in the drawing, in pixels."""

    id: str
    x: int
    y: int
    width: int


@dataclass(frozen=True)
class Line:
    """An edge from a parent to a child, as an SVG path."""

    parent: str
    child: str
    path: str


@dataclass
class Drawing:
    """A graph that has been laid out, with its size in pixels."""

    boxes: list[Box] = field(default_factory=list)
    lines: list[Line] = field(default_factory=list)
    width: int = 0
    height: int = 0


def label(id: str) -> str:
    """The text in a node's box. Names often differ only at one end, so a long one loses its middle."""
    name, half = id.removeprefix("source:").removeprefix("target:"), LONGEST_LABEL // 2
    return name if len(name) <= LONGEST_LABEL else f"{name[: half - 1]}…{name[-half:]}"


def draw(parents: Mapping[str, Sequence[str]], repeated: Sequence[str] = ()) -> Drawing:
    """Lay out a graph, with its connected components one under another.

    Each component has its own box for each node of `repeated` that it leads to. Where many nodes lead to such a box,
    only the nearest get a whole line. The others get a stub.
    """
    drawing, stubs = Drawing(height=_MARGIN), []
    for part in _components({id: others for id, others in parents.items() if id not in repeated}):
        column, ends = _columns(part), {}
        for id in repeated:
            if own := sorted((other for other in parents[id] if other in part), key=column.__getitem__):
                ends[id] = own[-_MOST_JOINED:]
                stubs += [(other, id) for other in own[:-_MOST_JOINED]]
        _Component(part | ends).add_to(drawing)
    boxes = {box.id: box for box in drawing.boxes}
    for box, id in ((boxes[other], id) for other, id in stubs):
        drawing.lines.append(Line(box.id, id, f"M{box.x + box.width} {box.y + BOX_HEIGHT // 2}h14m-4 -4l4 4l-4 4"))
    return drawing


def _components(parents: Mapping[str, Sequence[str]]) -> list[dict[str, Sequence[str]]]:
    neighbours = {id: list(others) for id, others in parents.items()}
    for id, others in parents.items():
        for parent in others:
            neighbours[parent].append(id)
    parts, placed = [], set[str]()
    for id in sorted(parents):
        if id not in placed:
            placed |= (part := reach([id], neighbours))
            parts.append({name: parents[name] for name in sorted(part)})
    return sorted(parts, key=len, reverse=True)


class _Component:
    """The layered layout of one connected component."""

    def __init__(self, parents: Mapping[str, Sequence[str]]) -> None:
        self.parents, self.column = parents, _columns(parents)
        self.left: dict[_Slot, list[_Slot]] = defaultdict(list)
        self.right: dict[_Slot, list[_Slot]] = defaultdict(list)
        for child, parent in ((child, parent) for child, others in parents.items() for parent in others):
            for before, after in pairwise(self._route(parent, child)):
                if before not in self.left[after]:
                    self.left[after].append(before)
                    self.right[before].append(after)
        self.slots: list[list[_Slot]] = [[] for _ in range(max(self.column.values()) + 1)]
        for slot in dict.fromkeys([*self.column.items(), *self.left]):
            self.slots[slot[1]].append(slot)
        self.y: dict[_Slot, float] = {}
        for slots in self.slots:
            self._stack(slots, dict.fromkeys(slots, 0.0))
        for _ in range(_SWEEPS):
            self._sweep(self.slots[-2::-1], self.right)
            self._sweep(self.slots[1:], self.left)

    def _route(self, parent: str, child: str) -> list[_Slot]:
        return [*((parent, at) for at in range(self.column[parent], self.column[child])), (child, self.column[child])]

    def _size(self, slot: _Slot) -> int:
        return _ROW if self.column[slot[0]] == slot[1] else _LANE

    def _sweep(self, columns: list[list[_Slot]], neighbours: Mapping[_Slot, list[_Slot]]) -> None:
        for slots in columns:
            wanted = {slot: fmean([self.y[other] for other in neighbours.get(slot) or [slot]]) for slot in slots}
            slots.sort(key=wanted.__getitem__)
            self._stack(slots, wanted)

    def _stack(self, slots: list[_Slot], wanted: Mapping[_Slot, float]) -> None:
        """Place slots as near to `wanted` as their order and sizes allow. Overlapping slots move as one block."""
        offsets, filled = [], 0.0
        blocks: list[tuple[float, int]] = []
        for slot in slots:
            offsets.append(filled + self._size(slot) / 2)
            filled += self._size(slot)
            total, count = wanted[slot] - offsets[-1], 1
            while blocks and blocks[-1][0] / blocks[-1][1] > total / count:
                earlier = blocks.pop()
                total, count = total + earlier[0], count + earlier[1]
            blocks.append((total, count))
        shifts = (total / count for total, count in blocks for _ in range(count))
        self.y |= {slot: offset + shift for slot, offset, shift in zip(slots, offsets, shifts, strict=True)}

    def add_to(self, drawing: Drawing) -> None:
        shift = drawing.height - min(y - self._size(slot) / 2 for slot, y in self.y.items())
        y = {slot: round(value + shift) for slot, value in self.y.items()}
        edges, x = [], _MARGIN
        for slots in self.slots:
            names = [id for id, at in slots if self.column[id] == at]
            width = round(max([15, *(len(label(id)) for id in names)]) * _LETTER) + 36
            drawing.boxes += [Box(id, x, y[id, self.column[id]] - BOX_HEIGHT // 2, width) for id in names]
            edges.append((x, x + width))
            x += width + _GAP
        for child, parent in ((child, parent) for child, others in self.parents.items() for parent in others):
            route = self._route(parent, child)
            path = f"M{edges[route[0][1]][1]} {y[route[0]]}"
            for before, after in pairwise(route):
                start, end = edges[after[1]]
                middle = start - _GAP // 2
                path += f"C{middle} {y[before]} {middle} {y[after]} {start} {y[after]}" + (
                    f"H{end}" if after != route[-1] else ""
                )
            drawing.lines.append(Line(parent, child, path))
        drawing.width = max(drawing.width, x - _GAP + _MARGIN)
        drawing.height = round(max(y[slot] + self._size(slot) / 2 for slot in y)) + _MARGIN


def _columns(parents: Mapping[str, Sequence[str]]) -> dict[str, int]:
    column: dict[str, int] = {}
    for id in TopologicalSorter(parents).static_order():
        column[id] = max((column[parent] + 1 for parent in parents[id]), default=0)
    # A box with no parents stands just before its first reader, which keeps its lines short.
    first_reader: dict[str, int] = {}
    for id, parent in ((id, parent) for id, others in parents.items() for parent in others if not parents[parent]):
        first_reader[parent] = min(first_reader.get(parent, column[id]), column[id])
    return column | {id: at - 1 for id, at in first_reader.items()}
