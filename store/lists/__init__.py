"""Finds the jobs of a list, in bounded steps. `jobs/lists.py` reads them."""
