"""The two clients of the HTTP API. Each method is defined once, in a `*_methods` module."""

from .blocking_client import Client

__all__ = ["Client"]
