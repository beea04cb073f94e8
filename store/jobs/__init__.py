"""Jobs, and what is kept about them: history, dead letters and idempotency keys."""
