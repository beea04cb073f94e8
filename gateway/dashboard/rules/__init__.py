"""The pages of limits, alerts and holds. Each module has `PAGES` and `ACTIONS`, as in `pages/`."""
