"""Makes a list of a few jobs go the ways that it would with a million."""

from tickwheel.store.jobs import lists
from tickwheel.store.lists import walks


def take_small_steps(monkeypatch, *, seconds=0, lanes=walks.FEW_LANES):
    """With no `seconds`, a page is one step."""
    monkeypatch.setattr(walks, "FEW_IDS", 2)
    monkeypatch.setattr(walks, "FEW_LANES", lanes)
    monkeypatch.setattr(walks, "SCANNED", 9)
    monkeypatch.setattr(lists, "MOST_CANDIDATES", 5)
    monkeypatch.setattr(lists, "PAGE_SECONDS", seconds)
