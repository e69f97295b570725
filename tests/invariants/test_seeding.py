"""A failure of a seeded test can be seen again, on the code that is meant to mend it too."""

import sys
from types import ModuleType

from hypothesis import given, seed, settings

from tests.invariants import drawn_project as drawn
from tests.invariants.test_stateful import picks


def draws():
    found = []

    @seed(1)
    @settings(max_examples=100, database=None, deadline=None)
    @given(picks, picks, drawn.rows)
    def draw(first, second, rows):
        found.append((first, second, rows))

    draw()
    return found


def test_a_seed_draws_the_same_whatever_code_has_been_imported(tmp_path_factory, monkeypatch):
    before = draws()
    path = tmp_path_factory.mktemp("code") / "limits.py"
    path.write_text(f"LIMITS = {list(range(100, 1000))}\n")
    module = ModuleType("limits")
    module.__file__ = str(path)
    monkeypatch.setitem(sys.modules, "limits", module)
    assert draws() == before
