"""A job's definition: checked, complete and canonical, so that equal jobs compare equal.

A field that is marked `Plain` is declared here alone: `options.py` reads the marks, and checks,
answers, columns, flags, schedules files and pages follow from them.
"""

from datetime import timedelta
from typing import Annotated

from msgspec import Struct

from ..models import After, CatchUp, Overlap
from ..schedule import Schedule
from .option_kinds import DURATION, KEY, NAME, Kind, Plain, whole_number


class Definition(Struct, frozen=True, kw_only=True):
    name: str | None
    task: str
    target: str | None
    host: str | None  # of `target`: lower-case ASCII, with the port if one was given
    method: str | None
    headers: dict[str, str]
    payload: bytes
    schedule: Schedule
    labels: dict[str, str]
    backoff_initial: timedelta
    backoff_factor: float
    backoff_max: timedelta
    after: After | None = None
    # A `body` is held in `payload`, as a JSON string, so that it is stored, weighed and carried as
    # any payload is.
    payload_is_body: bool = False
    signing_secret: str | None = None

    max_retries: Annotated[
        int, Plain(whole_number(0, 10_000), "Retries", "Further attempts after the first")
    ] = 10
    timeout: Annotated[
        timedelta,
        Plain(DURATION, "Timeout", "For one attempt", webhook_default=timedelta(seconds=30)),
    ] = timedelta(hours=1)
    overlap: Annotated[
        Overlap,
        Plain(
            Kind(Overlap), "Overlap", "What a fire does while an earlier one runs or awaits a retry"
        ),
    ] = "allow"
    catch_up: Annotated[
        CatchUp,
        Plain(
            Kind(CatchUp),
            "Catch up",
            "Which occurrences run if they are over 60 s late",
            recurring_only=True,
        ),
    ] = "latest"
    deadline: Annotated[
        timedelta | None,
        Plain(
            DURATION, "Deadline", "Skips a fire whose first attempt cannot start within this long"
        ),
    ] = None
    limit_name: Annotated[
        str | None, Plain(NAME, "Limit", "A limit that the job shares with others")
    ] = None
    limit_key: Annotated[
        str | None,
        Plain(KEY, "Limit key", "Whose share of its limit the job uses, such as a customer's id"),
    ] = None
    priority: Annotated[
        int,
        Plain(
            whole_number(-100, 100),
            "Priority",
            "From -100 to 100. Of a tenant's due fires, the higher start first",
        ),
    ] = 0

    @property
    def follows(self) -> list[str]:
        return self.after.jobs if self.after else []
