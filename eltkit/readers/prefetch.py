"""Working on the next chunks of a file while the last is being used."""

from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

import pyarrow as pa

T = TypeVar("T")
R = TypeVar("R")

# More threads than this only wait for the one that reads the file.
_MOST_THREADS = 6
# Enough to keep them busy while the engine works on what came before.
_AHEAD = 8


def ahead(work: Callable[[T], R], items: Iterator[T]) -> Iterator[R]:
    """Like `map`, on several threads and only a little in advance. An error from `items` comes in its turn."""
    threads = min(pa.cpu_count(), _MOST_THREADS)
    pool, started = ThreadPoolExecutor(threads), deque[Future[R]]()
    try:
        while True:
            try:
                item = next(items)
            except Exception as end:
                while started:
                    yield started.popleft().result()
                if isinstance(end, StopIteration):
                    return
                raise
            started.append(pool.submit(work, item))
            if len(started) > _AHEAD:
                yield started.popleft().result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
