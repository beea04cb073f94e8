"""What the API is asked. A field that is UNSET was not given."""

from typing import Annotated

from msgspec import UNSET, Meta, Raw, Struct, UnsetType

from .models import AlertKind, CatchUp, JobOrder, JobStatus, Overlap, RunStatus, When
from .schedule import ScheduleRequest
from .timing.durations import Duration

MAX_BATCH = 1000
MAX_AFTER = 1000
LONGEST_WAIT_SECONDS = 60

Count = Annotated[int, Meta(ge=1, le=1_000_000)]
Time = Annotated[str, Meta(description="RFC 3339", examples=["2027-03-01T09:00:00Z"])]
Labels = Annotated[list[str], Meta(description="`key:value`; all must match", max_length=16)]
DryRun = Annotated[bool, Meta(description="Only count them")]


class Request(Struct, rename="camel", kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    """Gives every request its camelCase field names, and refuses unknown ones."""


class Nothing(Request):
    """The query or body of a route that takes none."""


class BackoffRequest(Request):
    """Retry n waits `initial * factor ** (n - 1)`, at most `max`, give or take 20%."""

    initial: Duration = "5s"
    factor: Annotated[float, Meta(ge=1, le=100)] = 3.0
    max: Duration = "1h"


class AfterRequest(Request):
    """Makes a one-off wait until other one-offs have all finished. It cannot be edited."""

    jobs: Annotated[
        list[str],
        Meta(
            min_length=1,
            max_length=MAX_AFTER,
            description="Ids or names of jobs that exist, or come earlier in the batch",
        ),
    ]
    when: Annotated[
        When, Meta(description="It runs if each `succeeded`, if one `failed`, or once `finished`")
    ] = "succeeded"


class JobRequest(Request):
    """A job to create or replace, or the fields of one to edit."""

    type: str | UnsetType | None = UNSET
    target: str | UnsetType | None = UNSET
    method: str | UnsetType | None = UNSET
    headers: dict[str, str] | UnsetType | None = UNSET
    # Empty means not given: JSON text is never empty.
    payload: Raw = Raw()
    schedule: ScheduleRequest | UnsetType | None = UNSET
    name: str | UnsetType | None = UNSET
    labels: dict[str, str] | UnsetType | None = UNSET
    max_retries: Annotated[int, Meta(ge=0, le=10_000)] | UnsetType | None = UNSET
    backoff: BackoffRequest | UnsetType | None = UNSET
    timeout: Duration | UnsetType | None = UNSET
    overlap: Overlap | UnsetType | None = UNSET
    catch_up: CatchUp | UnsetType | None = UNSET
    deadline: Duration | UnsetType | None = UNSET
    limit_name: str | UnsetType | None = UNSET
    paused: bool | UnsetType = UNSET
    limit_key: str | int | UnsetType | None = UNSET
    priority: Annotated[int, Meta(ge=-100, le=100)] | UnsetType | None = UNSET
    after: AfterRequest | UnsetType | None = UNSET
    body: str | UnsetType | None = UNSET
    signing_secret: str | UnsetType | None = UNSET


class BatchRequest(Request):
    jobs: Annotated[list[JobRequest], Meta(max_length=MAX_BATCH)]


class ApplyRequest(Request):
    """Recurring jobs with names, each of which gets the label `tickwheel.set`."""

    set_name: str
    jobs: Annotated[list[JobRequest], Meta(max_length=MAX_BATCH)]
    force: Annotated[bool, Meta(description="Also put what has been applied before")] = False
    take_over: Annotated[bool, Meta(description="Move jobs here from other sets")] = False
    waited: (
        Annotated[
            Duration,
            Meta(description="The time since the first try. What was asked for meanwhile is kept"),
        ]
        | None
    ) = None


class WaitQuery(Request):
    wait: (
        Annotated[Duration, Meta(description="Wait this long, 60s at most, for it to finish")]
        | None
    ) = None


class PageQuery(Request):
    limit: Annotated[int, Meta(ge=1, le=1000)] = 50
    cursor: str | None = None


class NamedQuery(Request):
    """The list is in the order of its names, and whole unless `limit` is given."""

    limit: Annotated[int, Meta(ge=1, le=1000)] | None = None
    cursor: str | None = None


class JobQuery(PageQuery):
    """The times bound `createdAt`: start included, end excluded."""

    status: JobStatus | None = None
    start_time: Time | None = None
    end_time: Time | None = None
    type: str | None = None
    label: Labels = []
    last_run_status: RunStatus | None = None
    name_prefix: Annotated[str, Meta(description="Lists by name instead of by age")] | None = None
    name_contains: (
        Annotated[str, Meta(description="Any part of the name, in any letter case. Lists by name")]
        | None
    ) = None
    waiting: Annotated[bool, Meta(description="Whether the job's `waiting` is set")] | None = None
    failing: Annotated[bool, Meta(description="As the job's `failing`")] | None = None
    limit_name: str | None = None
    order: Annotated[JobOrder, Meta(description="Jobs that lack the field are left out")] | None = (
        None
    )


class RunQuery(PageQuery):
    """The times bound `finishedAt`: start included, end excluded."""

    status: RunStatus | None = None
    start_time: Time | None = None
    end_time: Time | None = None
    type: str | None = None
    label: Labels = []
    error_code: str | None = None


class DeadLetterFilter(Request):
    """The times bound `failedAt`: start included, end excluded."""

    job_id: str | None = None
    start_time: Time | None = None
    end_time: Time | None = None
    type: str | None = None
    label: Labels = []
    error_code: str | None = None


class DeadLetterQuery(DeadLetterFilter):
    """The times bound `failedAt`: start included, end excluded."""

    limit: Annotated[int, Meta(ge=1, le=1000)] = 50
    cursor: str | None = None


class CancelQuery(Request):
    abort: Annotated[bool, Meta(description="Also stop the attempts that are running")] = False
    erase: Annotated[
        bool, Meta(description="Abort, and remove all that is held of them, finished or not")
    ] = False
    dry_run: DryRun = False


class CancelByLabelQuery(CancelQuery, kw_only=True):
    label: Annotated[Labels, Meta(min_length=1)]


class LabelQuery(Request):
    label: Annotated[Labels, Meta(min_length=1)]


class PauseRequest(Request):
    """No other field can be changed by label."""

    paused: bool


class DiscardQuery(DeadLetterFilter):
    """Give one of: `fireId`, which may be repeated, filters, and `all`."""

    fire_id: Annotated[list[str], Meta(max_length=MAX_BATCH)] = []
    all: bool = False
    dry_run: DryRun = False


class StatsQuery(Request):
    window: Annotated[Duration, Meta(description="How far to look back, from 1m to 1d")] = "1h"


class BackfillRequest(Request):
    start_time: Time
    end_time: Time
    force: bool = False
    dry_run: bool = False


class ReplayRequest(Request):
    """Give one of `fireIds`, `filter` and `all`."""

    fire_ids: Annotated[list[str], Meta(max_length=50_000)] | None = None
    filter: DeadLetterFilter | None = None
    all: bool = False
    rate: Annotated[float, Meta(ge=0.001, le=1e6, description="Fires a second")] = 100.0
    dry_run: bool = False


class PreviewRequest(Request):
    schedule: ScheduleRequest
    after: Time | None = None
    count: Annotated[int, Meta(ge=1, le=1000)] = 5


class PerKeyRequest(Request):
    """The same caps, for each `limitKey` apart. The jobs without a key share one."""

    concurrency: Count | None = None
    rate: Count | None = None
    per: Duration | None = None


class LimitRequest(Request):
    """At most `concurrency` attempts at once, and at most `rate` starts in any `per` (1s)."""

    concurrency: Count | None = None
    rate: Count | None = None
    per: Duration | None = None
    per_key: PerKeyRequest | None = None


class HoldRequest(Request):
    """A hold has no settings, so the body is `{}` or empty."""


class AlertRequest(Request):
    target: str
    on: Annotated[list[AlertKind], Meta(min_length=1)] | None = None
    labels: dict[str, str] = {}
    late_after: Duration = "1m"
    cooldown: Duration = "5m"
