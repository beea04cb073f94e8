"""Each module has the `PAGES` that it shows and the `ACTIONS` that it takes, by their paths."""
