"""Tenants, their keys and their dashboard sign-ins."""
