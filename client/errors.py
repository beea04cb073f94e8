"""What a client raises."""


class TickwheelError(Exception):
    """A call that was refused or got no answer. Act on `code`; `detail` is for people.

    `status` is the HTTP status, if there was an answer. After `unreachable` or `unavailable` a
    write may have been committed: repeating it with `idempotency_key`, if that is set, is safe.
    """

    def __init__(
        self,
        detail: str,
        code: str = "internal_error",
        status: int | None = None,
        retry_after: float | None = None,
    ) -> None:
        super().__init__(detail)
        self.detail = detail
        self.code = code
        self.status = status
        self.retry_after = retry_after
        self.idempotency_key: str | None = None
