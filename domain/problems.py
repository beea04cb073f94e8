"""What can be wrong with a request. Each class is one HTTP status; `code` is stable."""

from typing import ClassVar

from .text.printable import printable


class Problem(Exception):
    """A refusal whose `detail` names the cause and the mend, and is safe to show the caller."""

    status: ClassVar[int] = 500
    code: str = "internal_error"

    def __init__(
        self, detail: str, *, code: str | None = None, retry_after: int | None = None
    ) -> None:
        super().__init__(detail)
        self.detail = detail
        self.code = code or self.code
        self.retry_after = retry_after


class Unreadable(Problem):
    status = 400
    code = "unreadable"


class Unauthorized(Problem):
    status = 401
    code = "unauthorized"


class Forbidden(Problem):
    status = 403
    code = "forbidden"


class NotFound(Problem):
    status = 404
    code = "not_found"


class Conflict(Problem):
    status = 409
    code = "conflict"


class VersionMismatch(Problem):
    status = 412
    code = "version_mismatch"


class TooLarge(Problem):
    status = 413
    code = "too_large"


class Invalid(Problem):
    status = 422
    code = "invalid"


class OverQuota(Problem):
    status = 429
    code = "over_quota"


class Unavailable(Problem):
    """Postgres or NATS is away, or too busy to answer. Trying again later is right."""

    status = 503
    code = "unavailable"

    def __init__(self, detail: str) -> None:
        super().__init__(detail, retry_after=1)


def quoted(text: object, longest: int = 60) -> str:
    """A user's text, made short and printable for use in a message."""
    shown = str(text)
    if len(shown) > longest:
        shown = shown[:longest] + "…"
    return f"`{printable(shown)}`"
