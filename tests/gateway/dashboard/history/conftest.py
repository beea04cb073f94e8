import pytest

from tickwheel.store.history import search


@pytest.fixture
def small_steps(monkeypatch):
    """A search takes one step, of 100 entries."""
    monkeypatch.setattr(search, "SEARCH_SECONDS", 0)
    monkeypatch.setattr(search, "FIRST_STEP", 100)
