"""The progress and logs of runs."""
