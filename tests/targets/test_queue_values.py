"""The values in a queue's messages. What needs a broker is in tests/inboxes/test_queue.py."""

import json
from contextlib import nullcontext


def test_values_in_lists_and_structs_arrive_as_they_are(project, monkeypatch):
    bodies = []

    class Broker:
        def __init__(self, *_):
            self.close = lambda: None

        def sending(self):
            return nullcontext(lambda destination, body, headers: bodies.append(json.loads(body)))

    monkeypatch.setattr("eltkit.targets.queue.Broker", Broker)
    project.output("out", {"type": "stomp", "host": "127.0.0.1"})
    struct = "{'t': '01:02:03+05:30'::timetz, 'i': interval '1 month', 'b': '01'::bit, 'f': 0.1::float, 'n': 1}"
    project.model("m", f"select [{struct}] as v, ['nan'::double, 0.5] as w, 1.50 as d", materialized="table")
    assert project.run(target="out").ok
    assert bodies == [
        {"v": [{"t": "01:02:03+05:30", "i": "1 month", "b": "01", "f": 0.1, "n": 1}], "w": ["nan", 0.5], "d": "1.50"}
    ]
