"""Working on the items of a stream in advance, on several threads."""

from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

import pyarrow as pa

T = TypeVar("T")
R = TypeVar("R")

# More threads than this only wait for the one that reads the file.
_MOST_THREADS = 6


def prefetch(work: Callable[[T], R], items: Iterator[T], ahead: int) -> Iterator[R]:
    """Like `map`, with up to `ahead` items begun in advance. An error from `items` comes in its turn."""
    threads = min(pa.cpu_count(), _MOST_THREADS)
    pool, started = ThreadPoolExecutor(threads), deque[Future[R]]()
    try:
        while True:
            try:
                started.append(pool.submit(work, next(items)))
            except Exception as end:
                while started:
                    yield started.popleft().result()
                if isinstance(end, StopIteration):
                    return
                raise
            if len(started) > ahead:
                yield started.popleft().result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
