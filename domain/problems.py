"""What can be wrong with a request. Each class is one HTTP status; `code` is stable."""

from collections.abc import Callable
from typing import Any, ClassVar, Self, TypeVar

from .text.printable import printable

T = TypeVar("T")

MOST_MISTAKES = 50


class Problem(Exception):
    """A refusal whose `detail` says what was wrong and what to do, and is safe to show the caller.

    `field` is the path of the field to blame, such as `schedule.cron` or `jobs[3].timeout`.
    `value` is what that field holds, for when only that can tell which job of a batch is meant.
    """

    status: ClassVar[int] = 500
    code: str = "internal_error"

    def __init__(
        self,
        detail: str,
        *,
        code: str | None = None,
        retry_after: int | None = None,
        field: str | None = None,
        value: str | None = None,
    ) -> None:
        super().__init__(detail)
        self.detail = detail
        self.code = code or self.code
        self.retry_after = retry_after
        self.field = field
        self.value = value
        self.others: list[Problem] = []

    @property
    def errors(self) -> list["Problem"]:
        """This mistake, then the others of the same request."""
        return [self, *self.others]

    def within(self, path: str) -> Self:
        """Makes the fields, which were those of the value at `path`, lead there."""
        for error in self.errors:
            inner = error.field or ""
            error.field = path + inner if inner[:1] in ("", "[") else f"{path}.{inner}"
        return self

    def in_job(self, number: int) -> Self:
        """For a problem with one job, which is part of a batch."""
        for error in self.errors:
            error.detail = f"`jobs[{number}]`: {error.detail}"
            error.args = (error.detail,)
        return self.within(f"jobs[{number}]")


class Mistakes(list[Problem]):
    """Gathers a request's mistakes. The first stands for them all, with the rest as `others`."""

    __slots__ = ()

    def add(self, problem: Problem) -> None:
        """Raises once there are so many that looking for more is a waste."""
        self.extend(problem.errors)
        problem.others = []
        if len(self) >= MOST_MISTAKES:
            self.refuse()

    def of(self, check: Callable[..., T], *arguments: Any) -> T | None:
        """What `check` returns, or None if it finds a mistake."""
        try:
            return check(*arguments)
        except Problem as problem:
            self.add(problem)
            return None

    def blame(self, field: str) -> bool:
        """Whether one of them is in that field, or in a part of it."""
        return any((problem.field or "").partition(".")[0] == field for problem in self)

    def refuse(self) -> None:
        """Raises if there are any."""
        if self:
            self[0].others = self[1:MOST_MISTAKES]
            raise self[0] from None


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


def as_key(text: str) -> str:
    """A user's key, made short and printable for use in the path of a field."""
    return quoted(text)[1:-1]
