"""All that a fault run leaves for the checker. Times are seconds since 1970.

Postgres, the receivers and the client share this machine's clock, so their times compare.
"""

from typing import Literal

from msgspec import Struct

from tickwheel.domain.holds import ALL_TASKS
from tickwheel.domain.models import After, DeadLetter, JobStatus, Overlap, Run

# The task that is on hold again and again.
HELD_TASK = "held"
# The limit under which jobs start one at a time, so that their priorities show.
RANKED = "ranked"

# It holds the GIL, blocks the event loop, or sits in a thread until it is killed.
Hog = Literal["busy", "blocking", "stuck"]


class Work(Struct, frozen=True, omit_defaults=True):
    """A job's payload, which tells the receiver what to do."""

    serial: int  # names the request that created the job
    edition: int = 0  # grows with each edit of the payload
    seconds: float = 0.0
    failures: int = 0  # attempts up to this number fail
    poison: bool = False  # kills its worker
    hog: Hog | None = None  # how its first attempt spends `seconds`


class Receipt(Struct, frozen=True, array_like=True):
    """A line of a receiver's own log, written as an attempt arrives."""

    fire_id: str
    fence: int
    attempt: int
    at: float
    work: Work


class Times(Struct, frozen=True):
    """When a schedule fires, in milliseconds: at `first`, then each `step` up to `last`."""

    first: int
    step: int | None = None
    last: int | None = None


class Change(Struct, frozen=True):
    """An acknowledged request. It took effect at some moment between `sent` and `answered`."""

    action: Literal["create", "edit", "reschedule", "pause", "resume", "cancel"]
    sent: float
    answered: float
    times: Times | None = None
    edition: int = 0


class Order(Struct):
    """What the client asked of one job. Its first change is the creation."""

    job_id: str
    work: Work
    changes: list[Change]
    max_retries: int
    overlap: Overlap = "allow"
    limit: str | None = None
    key: str | None = None
    priority: int = 0
    after: After | None = None


class JobState(Struct, rename="camel"):
    """The part of the API's job that is checked."""

    job_id: str
    status: JobStatus
    payload: Work
    type: str


class Cap(Struct, frozen=True, omit_defaults=True, rename="camel"):
    concurrency: int | None = None
    rate: int | None = None
    per: float | None = None
    per_key: "Cap | None" = None


class Held(Struct, frozen=True):
    """A hold. It stood from `answered` to `kept`, and may have from `sent` to `lifted`."""

    task: str
    sent: float
    answered: float
    kept: float
    lifted: float

    def covers(self, task: str) -> bool:
        return self.task in (ALL_TASKS, task)


class Fault(Struct, frozen=True):
    kind: str
    target: str
    began: float
    ended: float
    pids: list[int]  # the executors that it may have stopped or cut off


class Exit(Struct, frozen=True):
    """A process that ended unasked, or that ended badly when it was asked to."""

    name: str
    pid: int
    status: int


class Phase(Struct, frozen=True):
    scenario: str
    began: float
    ended: float


class Evidence(Struct):
    # What the run did and saw.
    orders: list[Order] = []
    limits: dict[str, Cap] = {}
    holds: list[Held] = []
    receipts: list[Receipt] = []
    faults: list[Fault] = []
    stalls: list[Fault] = []  # of the process that carries all links: faults that nobody planned
    phases: list[Phase] = []
    exits: list[Exit] = []
    errors: list[str] = []  # tracebacks in logs, and answers that the API must not give
    # What the API says afterwards.
    jobs: list[JobState] = []
    runs: list[Run] = []
    dead_letters: list[DeadLetter] = []
