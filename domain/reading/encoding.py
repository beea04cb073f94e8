"""Turns the bytes of a body or a file into text."""

import json


def as_text(data: bytes, errors: str = "strict") -> str:
    """From UTF-8, UTF-16 or UTF-32, less any byte order mark."""
    return data.decode(json.detect_encoding(data), errors)
