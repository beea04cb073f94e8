"""Reads JSON bodies and query strings into requests."""
