"""Finding the records of JSON or YAML without holding the whole document, and writing some of them out again."""

from collections.abc import Collection, Iterator
from itertools import count
from typing import Any, Protocol

from eltkit.errors import DataError
from eltkit.project.paths import ANYWHERE, EACH, index_of
from eltkit.readers.base import NEXT_RECORD
from eltkit.readers.nested.records import Ancestor, Broken, Flat, Records, Search, as_json, closeness, no_records
from eltkit.readers.nested.table import Tree

OBJECT, LIST, OTHER = "{", "[", ""
_KEY = "#key"
_BATCH = 4096
_BATCH_SIZE = 4 << 20


class PullParser(Protocol):
    """A parser that stands before a value. The iterators stop before each inner value, which must then be taken."""

    @property
    def line(self) -> int: ...

    @property
    def offset(self) -> int: ...

    def documents(self) -> Iterator[None]: ...

    def kind(self) -> str: ...

    def members(self) -> Iterator[str]: ...

    def items(self) -> Iterator[None]: ...

    def value(self) -> Any: ...

    def skip(self) -> None: ...

    def run(self, first: int, in_list: bool, search: Search) -> tuple[list[int], list[Any]] | Flat:
        """The next record and, if that is quick, some after it, with their positions. `first` records came before."""


class Walk:
    """One pass through a parser's documents, which yields the records at the search's path in batches."""

    def __init__(self, parser: PullParser, search: Search) -> None:
        self.parser, self.search, self.steps = parser, search, search.steps
        self.held, self.count, self.held_from = Records(), 0, 0
        self.numbers = count()
        self.reached = 0
        self.others: list[str] = []

    def __iter__(self) -> Iterator[Records | Flat]:
        if ANYWHERE in self.steps:
            raise DataError("records can start with // only in XML. Give the whole path.")
        any_document = False
        for _ in self.parser.documents():
            any_document = True
            yield from self._visit(())
        if not any_document:
            raise DataError("the file is empty.")
        required = len(self.steps) - 1 if self.search.may_lack_records else len(self.steps)
        if self.reached < required:
            raise no_records(self.steps, self.reached, self.others)
        yield self.held

    def _ancestor(self, key: str) -> Ancestor:
        return Ancestor(next(self.numbers), key, [(_KEY, key)] if key and self.search.keeps(_KEY) else [])

    def _visit(self, above: tuple[Ancestor, ...], key: str = "") -> Iterator[Records | Flat]:
        """`key` is the value's name, if a `*` has taken it from an object."""
        parser, kind, depth = self.parser, self.parser.kind(), len(above)
        if depth > self.reached:
            self.reached, self.others = depth, []
        if depth == len(self.steps):
            if kind == LIST:
                for _ in parser.items():
                    yield from self._take(above, in_list=True)
            else:
                yield from self._take(above, in_list=False)
        elif kind == OBJECT:
            yield from self._visit_object((*above, self._ancestor(key)))
        elif kind == LIST:
            step = self.steps[depth]
            index, is_step = index_of(step), step == EACH or index_of(step) is not None
            at = -1
            for at, _ in enumerate(parser.items()):
                if index in (None, at):
                    yield from self._visit((*above, self._ancestor(key))) if is_step else self._visit(above, key)
                else:
                    parser.skip()
            # An empty list on the way means no records today, not a wrong path.
            self.reached = len(self.steps) if at < 0 else self.reached
        elif parser.value() is not None:
            raise DataError(
                f'this is no object or list written in place, so it has no "{self.steps[depth]}".', parser.line
            )

    def _visit_object(self, above: tuple[Ancestor, ...]) -> Iterator[Records | Flat]:
        parser, step = self.parser, self.steps[len(above) - 1]
        for key in parser.members():
            if step == EACH and len(above) == len(self.steps) and parser.kind() == OBJECT:
                self.reached = len(above)
                yield from self._take(above, in_list=False, key=key)
            elif step == EACH or closeness(step, key):
                yield from self._visit(above, key if step == EACH else "")
            else:
                if len(above) - 1 == self.reached and len(self.others) < 100:
                    self.others.append(key)
                if self.search.keeps(key):
                    above[-1].pairs.append((key, parser.value()))
                else:
                    parser.skip()

    def _take(self, above: tuple[Ancestor, ...], *, in_list: bool, key: str | None = None) -> Iterator[Records | Flat]:
        if in_list or not above:
            found = self.parser.run(self.count, in_list, self.search)
        else:
            found = [self.count * NEXT_RECORD + self.parser.line], [self.parser.value()]
        if isinstance(found, Flat):
            self.count += len(found.positions)
            yield from (self.held, found)
            self.held = Records()
            return
        positions, values = found
        if values == [None] and not in_list:
            return
        self.count += len(positions)
        self.held.positions += positions
        self.held.values += values if key is None else [((_KEY, key), *values[0])]
        self.held.above += [above] * len(positions)
        if len(self.held.positions) >= _BATCH or self.parser.offset > self.held_from + _BATCH_SIZE:
            yield self.held
            self.held, self.held_from = Records(), self.parser.offset


def documents_of(tree: Tree, lines: Collection[int]) -> Iterator[Any]:
    """For each record at `lines`, a document that holds just that record, and what its paths need from outside it."""
    for above, _, value in tree.chosen(lines):
        value = [value] if above or type(value) is list else value
        key = ""
        for step, ancestor in zip(reversed(tree.steps), reversed(above), strict=True):
            index = index_of(step)
            if key:
                value = ((key, value),)
            elif step == EACH or index is not None:
                value = [*[None] * (index or 0), value]
            else:
                value = (*(pair for pair in ancestor.pairs if pair[0] != _KEY), (step, value))
            key = ancestor.key
        yield value


def as_line(document: Any) -> str:
    try:
        return document.text if isinstance(document, Broken) else as_json(document)
    except ValueError as error:
        raise DataError(f"a record can't be set aside: {error}.") from None
