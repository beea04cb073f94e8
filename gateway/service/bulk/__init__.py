"""Requests that may change any number of rows, and so work in steps."""
