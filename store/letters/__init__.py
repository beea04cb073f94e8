"""Finding and counting dead letters, and the state of their replays and discards."""
