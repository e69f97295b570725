"""Short texts that are worked on together."""

import threading

from eltkit.readers.lots import Lots


def test_each_text_gets_its_own_result_and_no_thread_stays():
    before, lots = set(threading.enumerate()), Lots()
    texts = [b"x" * size for size in range(1, 200)]
    results = [lots.add(text, len(text) // 90, lambda lot: list(map(len, lot))) for text in texts]
    assert [result() for result in results] == list(range(1, 200))
    started = set(threading.enumerate()) - before
    for thread in started:
        thread.join(10)
    assert not any(thread.is_alive() for thread in started)
