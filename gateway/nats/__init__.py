"""The API over NATS request/reply."""
