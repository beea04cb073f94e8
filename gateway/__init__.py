"""The job service and its HTTP and NATS adapters."""
