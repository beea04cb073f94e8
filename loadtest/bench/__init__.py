"""The benchmark: `python -m loadtest.bench --help`."""
