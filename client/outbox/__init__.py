"""Jobs that exist exactly if a transaction of the application's own database commits.

A row of the outbox is one whole request with its idempotency key, both fixed at the call. Whoever
sends it, and however often, the server therefore sees the same request. All else, such as leases,
only saves work. Django and SQLAlchemy are imported when one of their objects is given.
"""
