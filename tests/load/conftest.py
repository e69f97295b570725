import pytest


@pytest.fixture
def rules_not_kept(monkeypatch):
    """Files load as in the first release, which kept no rules, so that every replay reads them by today's."""
    monkeypatch.setattr("eltkit.load.batch.note_version", lambda *_: None)
