"""Fault runs: a cluster at work is hurt on purpose, and its promises are checked afterwards."""
