"""Postgres: every statement, and the connections that they run on."""
