"""What a client raises."""

from collections.abc import Sequence

from ..domain.models import Mistake


class TickwheelError(Exception):
    """A call that was refused or got no answer. Act on `code`; `detail` is for people.

    `status` is the HTTP status, if there was an answer. After `unreachable` or `unavailable` a
    write may have been committed: repeating it with `idempotency_key`, if that is set, is safe.

    `errors` has all the request's mistakes. `detail`, `code` and `field` are those of the first.
    """

    def __init__(
        self,
        detail: str,
        code: str = "internal_error",
        status: int | None = None,
        retry_after: float | None = None,
        field: str | None = None,
        errors: Sequence[Mistake] = (),
    ) -> None:
        super().__init__(detail)
        self.detail = detail
        self.code = code
        self.status = status
        self.retry_after = retry_after
        self.field = field
        self.errors = list(errors) or [Mistake(field, code, detail)]
        self.idempotency_key: str | None = None
