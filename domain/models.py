"""What the API answers. One set of models serves HTTP, NATS, the clients and OpenAPI.

An answer may come from another release, so reading one refuses no unknown field or value. A field
that is added needs a default, because answers that were stored or sent before it lack it.
"""

from datetime import datetime
from typing import TYPE_CHECKING, Annotated, Generic, Literal, TypeAlias, TypeVar, get_args

from msgspec import Meta, Raw, Struct

from .problems import MOST_MISTAKES
from .schedule import Schedule

T = TypeVar("T")

WEBHOOK = "webhook"
MASK = "********"

JobStatus = Literal["SCHEDULED", "CLAIMED", "RUNNING", "PAUSED", "SUCCEEDED", "FAILED", "CANCELLED"]
JobOrder = Literal["createdAt", "name", "nextRunAt"]
FINISHED = ("SUCCEEDED", "FAILED", "CANCELLED")
RunStatus = Literal["RUNNING", "SUCCEEDED", "FAILED", "TIMED_OUT", "CANCELLED", "SKIPPED"]
RUN_ENDINGS = ("SUCCEEDED", "FAILED", "TIMED_OUT", "CANCELLED", "SKIPPED")
Overlap = Literal["allow", "skip", "queue"]
CatchUp = Literal["latest", "all", "none"]
WaitingFor = Literal["worker", "capacity", "limit", "previousRun", "retry"]
WaitingReason = Literal["worker", "capacity", "limit", "previousRun", "retry", "hold", "jobs"]
When = Literal["succeeded", "failed", "finished"]
AlertKind = Literal["failed", "recovered", "late", "skipped"]
Action = Literal[
    "created", "edited", "paused", "resumed", "triggered", "backfilled", "replayed", "cancelled"
]
Application = Literal["created", "updated", "unchanged", "kept", "over"]
FieldPath = Annotated[
    str | None, Meta(description="The field to blame, if any", examples=["jobs[3].schedule.cron"])
]

if TYPE_CHECKING:
    Open: TypeAlias = Annotated[T, "or a value that a later release adds"]
else:

    class Open:
        """`Open[X]` is the Literal `X` to type checkers and in OpenAPI, and reads any string."""

        def __class_getitem__(cls, known):
            return Annotated[str, Meta(extra_json_schema={"enum": sorted(get_args(known))})]


class Model(Struct, rename="camel", kw_only=True):
    """Gives every answer its camelCase field names."""


class Backoff(Model):
    """Retry n waits `initial * factor ** (n - 1)`, at most `max`, give or take 20%."""

    initial: str
    factor: float
    max: str


class Progress(Model):
    """What a task last said of how far it is."""

    fraction: Annotated[float | None, Meta(description="From 0 to 1")]
    message: str | None


class Run(Model):
    """One attempt at a fire, or the reason why none was made."""

    run_id: str
    fire_id: str
    job_id: str
    type: str
    status: Open[RunStatus]
    attempt: int
    scheduled_for: datetime
    started_at: datetime | None
    finished_at: datetime | None
    worker_id: str | None
    fence_token: int | None
    result: Raw
    result_truncated: Annotated[bool, Meta(description="`result` is only a part of the whole")]
    error: str | None
    error_code: str | None
    count: Annotated[int, Meta(description="How many occurrences this row stands for")]
    trace_id: str
    overdue: Annotated[bool, Meta(description="It still runs, after its timeout or abort")] = False
    job_name: str | None = None
    progress: Progress | None = None
    log: Annotated[
        str | None,
        Meta(description="The last 16 KiB of its log. Lists and batches of jobs leave it out"),
    ] = None
    log_bytes: Annotated[int, Meta(description="How much it has logged in all, as UTF-8")] = 0


class Waiting(Model):
    """Why a job's fire has not started."""

    reason: Open[WaitingReason]
    detail: str


class After(Model):
    """The one-offs that a job follows, by id."""

    jobs: list[str]
    when: Open[When]


class Job(Model):
    """A task, its payload and a schedule."""

    job_id: str
    name: str | None
    type: str
    target: str | None
    method: str | None
    headers: Annotated[dict[str, str], Meta(description="Values read back as `********`")]
    payload: Raw
    schedule: Schedule
    labels: dict[str, str]
    max_retries: int
    backoff: Backoff
    timeout: str
    overlap: Open[Overlap]
    catch_up: Open[CatchUp]
    deadline: str | None
    limit_name: str | None
    paused: bool
    status: Open[JobStatus]
    next_run_at: datetime | None
    attempts: Annotated[int, Meta(description="Attempts made at the latest fire that started")]
    last_run: Run | None
    last_failure: Run | None
    waiting_for: Annotated[
        Open[WaitingFor] | None, Meta(description="Why a due fire has not started")
    ]
    version: int
    created_at: datetime
    updated_at: datetime
    warnings: Annotated[
        list[str],
        Meta(description="Likely mistakes in a write, and what is wrong with the stored job"),
    ]
    unreadable: Annotated[
        list[str],
        Meta(description="Fields whose stored value cannot be read, and may show as empty"),
    ] = []
    overdue: Annotated[bool, Meta(description="An attempt runs on after its timeout or abort")] = (
        False
    )
    limit_key: str | None = None
    priority: int = 0
    waiting: Waiting | None = None
    after: After | None = None
    body: Annotated[str | None, Meta(description="Sent as it is, in place of `payload`")] = None
    signing_secret: Annotated[str | None, Meta(description="Reads back as `********`")] = None
    failing: Annotated[bool, Meta(description="The latest attempt failed or timed out")] = False


class Page(Model, Generic[T]):
    """Part of a list. Pass `nextCursor` as `cursor` for the rest."""

    items: list[T]
    next_cursor: str | None


class Batch(Model):
    """The jobs of a batch, in the order given."""

    items: list[Job]


class AppliedJob(Model):
    name: str
    outcome: Annotated[
        Open[Application],
        Meta(
            description="`kept`: the job differs, was cancelled or is gone, and stays so, since"
            " this definition is an earlier one. `over`: its schedule has no occurrence left"
        ),
    ]
    warnings: list[str] = []


class Applied(Model):
    """What became of each job, in the order given."""

    items: list[AppliedJob]


class Event(Model):
    """Something that was done to a job."""

    event_id: int
    action: Open[Action]
    by: Annotated[str, Meta(description="The id of the API key")]
    at: datetime
    detail: str | None


class Cancelled(Model):
    count: int


class Counted(Model):
    count: Annotated[int, Meta(description="How many the request has changed or removed")]


class Triggered(Model):
    job_id: str
    fire_id: str
    scheduled_for: datetime


class Backfilled(Model):
    count: Annotated[int, Meta(description="Occurrences that will run")]
    already_succeeded: int
    already_waiting: Annotated[int, Meta(description="Occurrences that are waiting or running")]
    occurrences: Annotated[list[datetime], Meta(description="The first 1,000 that will run")]
    dry_run: bool


class DeadLetter(Model):
    """A fire that failed for good."""

    fire_id: str
    job_id: str
    job_name: str | None
    type: str
    scheduled_for: datetime
    failed_at: datetime
    attempts: int
    error: str | None
    error_code: str | None


class Replayed(Model):
    count: int
    more: Annotated[bool, Meta(description="Over 50,000 matched: ask again for the rest")]
    dry_run: bool


class Preview(Model):
    next: list[datetime]
    warnings: Annotated[list[str], Meta(description="Likely mistakes in the schedule")] = []


class PerKey(Model):
    """What a limit allows each `limitKey`."""

    concurrency: int | None
    rate: int | None
    per: str | None


class Limit(Model):
    """A cap that jobs share across the cluster."""

    name: str
    concurrency: int | None
    rate: int | None
    per: str | None
    running: int
    per_key: PerKey | None = None
    waiting: Annotated[int, Meta(description="Due fires that the limit holds back")] = 0


class Hold(Model):
    """While it exists, none of the tenant's fires of its task starts."""

    task: Annotated[str, Meta(description="`*` for all")]
    created_at: datetime
    warnings: Annotated[list[str], Meta(description="Likely mistakes in a write")] = []


class Alert(Model):
    name: str
    target: str
    on: list[Open[AlertKind]]
    labels: dict[str, str]
    late_after: str
    cooldown: str


class WorkerInfo(Model):
    worker_id: str
    concurrency: int
    started_at: datetime


class LimitedBacklog(Model):
    """The part of a task's backlog that is under a limit, which lets only some of it start."""

    name: Annotated[str, Meta(description="The limit's")]
    backlog: int
    ready: Annotated[int, Meta(description="Those that the limit would let start now")]
    oldest_due_at: datetime
    per_key: Annotated[bool, Meta(description="Whether what binds is each key's own cap")]
    allows: Annotated[int, Meta(description="That cap: attempts at once, or starts in `per`")]
    per: str | None


class TaskInfo(Model):
    """A task, with its live workers and this tenant's fires."""

    name: str
    workers: list[WorkerInfo]
    backlog: Annotated[int, Meta(description="Fires that are due and have not started")]
    running: int
    oldest_due_at: datetime | None
    overdue: Annotated[
        int, Meta(description="Attempts that run on after their timeout or abort")
    ] = 0
    ready: Annotated[int, Meta(description="Those of the backlog that only lack a slot")] = 0
    limited: Annotated[
        list[LimitedBacklog], Meta(description="Under the five limits that hold back the most")
    ] = []
    oldest_free_due_at: Annotated[
        datetime | None, Meta(description="Of the backlog that is under no such limit or hold")
    ] = None


class Lateness(Model):
    """Seconds from due time to the start of first attempts, to within 3%."""

    p50: float | None
    p99: float | None


class StatsPoint(Model):
    at: datetime
    started: int
    succeeded: int
    failed: Annotated[int, Meta(description="Attempts that failed or timed out")]
    skipped: int
    backlog: Annotated[int, Meta(description="The largest backlog sampled in this step")]
    lateness: Lateness


class NodeInfo(Model):
    node_id: str
    roles: list[str]
    buckets: Annotated[
        int, Meta(description="Jobs are split into buckets; this node schedules so many of them")
    ]
    started_at: datetime
    troubles: Annotated[
        list[str], Meta(description="Why this node cannot deliver or record due fires")
    ] = []


class Stats(Model):
    """A tenant's figures over the last `window`."""

    window: str
    step: str
    started: int
    succeeded: int
    failed: int
    skipped: int
    rate: Annotated[float, Meta(description="Attempts started per second, over the whole window")]
    lateness: Lateness
    backlog: int
    running: int
    series: list[StatsPoint]
    nodes: list[NodeInfo]
    current_rate: Annotated[
        float | None, Meta(description="Attempts started per second, in the last full ten seconds")
    ] = None


class Health(Model):
    alive: bool


class Mistake(Model):
    """One thing that is wrong with a request."""

    field: FieldPath
    code: str
    detail: str


class ProblemDetails(Model):
    """Why a request was refused (RFC 9457). Of several mistakes, it stands for the first."""

    type: str
    title: str
    status: int
    code: Annotated[str, Meta(description="Stable, for programs to act on")]
    detail: Annotated[str, Meta(description="What was wrong and what to do, for people")]
    field: FieldPath = None
    errors: Annotated[
        list[Mistake], Meta(description=f"This mistake and the others, {MOST_MISTAKES} at most")
    ] = []
