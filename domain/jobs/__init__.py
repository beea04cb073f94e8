"""What a job is, and the checks that a request for one must pass."""
