"""Child processes: what all have in common, and the pool for tasks with `process=True`."""
