import pytest
from hypothesis.internal.conjecture import providers
from hypothesis.internal.constants_ast import Constants


@pytest.fixture(autouse=True)
def draws_follow_the_seed_alone(monkeypatch):
    """Hypothesis mixes in the literals of whatever project code has been imported, and has no setting against it.

    A seed would then draw other events after any edit of eltkit, or after other tests had run in the same process.
    """
    monkeypatch.setattr(providers, "_get_local_constants", Constants)
    providers.CONSTANTS_CACHE.cache.clear()
