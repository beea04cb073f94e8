"""Keeps users' text from acting on a terminal or from starting a line in a log."""


def printable(text: str) -> str:
    """Escapes what cannot be printed as Python would, but leaves backslashes and quotes alone."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
