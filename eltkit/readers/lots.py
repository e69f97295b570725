"""Working on the texts of many short files at once, on another thread.

Each call into Arrow has a price whatever its size, and gives up Python's lock. So for files of a few hundred lines,
one set of calls for twenty files is both cheaper and the only way to keep a second core busy.
"""

from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cache, partial
from typing import Any, TypeVar

R = TypeVar("R")

# A longer text gains nothing by company.
LONGEST_TEXT = 1 << 19
_LOT_BYTES, _LOT_TEXTS = 1 << 21, 64
_LOTS_AHEAD = 2


@dataclass
class _Lot:
    """Texts of one kind. `results` is set once the work on them has begun."""

    kind: Hashable
    work: Callable[[Sequence[bytes]], Sequence[Any] | None]
    texts: list[bytes] = field(default_factory=list)
    results: Callable[[], Sequence[Any] | None] | None = None


class Lots:
    """Gathers the texts that readers hand in. A lot is begun once it is full, or else done when a result is wanted."""

    def __init__(self) -> None:
        self._open: _Lot | None = None
        # The bytes that have been handed in so far.
        self.size = 0

    def has_room(self, waiting: int, size_before: int) -> bool:
        """Whether to gather more, with that many texts unread, of which the first came at that `size`."""
        return waiting < _LOTS_AHEAD * _LOT_TEXTS and self.size - size_before < _LOTS_AHEAD * _LOT_BYTES

    def add(
        self, text: bytes, kind: Hashable, work: Callable[[Sequence[bytes]], Sequence[R] | None]
    ) -> Callable[[], R | None]:
        """Hand in a text, and get a function for its result.

        `work` takes any texts of this `kind`, and gives a result for each, or None if they must be taken one by one.
        """
        if self._open and self._open.kind != kind:
            self._begin(self._open)
        lot = self._open = self._open or _Lot(kind, work)
        at = len(lot.texts)
        lot.texts.append(text)
        self.size += len(text)
        if len(lot.texts) >= _LOT_TEXTS or sum(map(len, lot.texts)) >= _LOT_BYTES:
            self._begin(lot)

        def result() -> R | None:
            if not lot.results:
                lot.results, self._open = cache(partial(lot.work, lot.texts)), None
            results = lot.results()
            return results[at] if results else None

        return result

    def _begin(self, lot: _Lot) -> None:
        """The thread ends with its work. A run keeps its files to the end, and with them whatever this holds."""
        pool = ThreadPoolExecutor(1)
        lot.results, self._open = pool.submit(lot.work, lot.texts).result, None
        pool.shutdown(wait=False)
