"""The releases whose users today's code must not let down. A new release is one more line."""

from typing import NamedTuple


class Release(NamedTuple):
    version: str
    commit: str
    # Its client refuses an answer that has an enum value or a schedule key that it does not know.
    strict_client: bool = False


RELEASES = [
    Release("0.1.0", "0c9d8e3ce26219c900041ae30105ec7eab406132", strict_client=True),
]
