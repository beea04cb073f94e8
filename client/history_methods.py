"""A client's methods for runs, events, dead letters and figures."""

from collections.abc import Iterable
from typing import Unpack

from ..domain.models import Counted, DeadLetter, Event, Page, Replayed, RunStatus, Stats, TaskInfo
from .answers import Run
from .arguments import Duration, Filters, JobRef, filter_fields, given, job_ref
from .calls import IN_STEPS, Call, Listing, Whole
from .errors import TickwheelError
from .job_methods import job_path, key_or_new
from .methods import Paged, Single


class HistoryMethods:
    @Paged
    def runs(
        self,
        job: JobRef | None = None,
        *,
        status: RunStatus | None = None,
        error_code: str | None = None,
        limit: int | None = None,
        **filters: Unpack[Filters],
    ) -> Listing[Run]:
        """The runs of one job or of all, running ones first. The times bound `finished_at`."""
        query = filter_fields(filters, status=status, error_code=error_code)
        return Listing("/v1/runs" if job is None else job_path(job, "/runs"), Run, query, limit)

    @Paged
    def events(self, job: JobRef, *, limit: int | None = None) -> Listing[Event]:
        """What was done to a job, by which key and when, newest first."""
        return Listing(job_path(job, "/events"), Event, {}, limit)

    @Paged
    def dead_letters(
        self,
        job: JobRef | None = None,
        *,
        error_code: str | None = None,
        limit: int | None = None,
        **filters: Unpack[Filters],
    ) -> Listing[DeadLetter]:
        """Fires that failed for good, newest first. The times bound `failed_at`."""
        job_id = None if job is None else job_ref(job)
        query = filter_fields(filters, job_id=job_id, error_code=error_code)
        return Listing("/v1/dead-letters", DeadLetter, query, limit)

    @Single
    def replay(
        self,
        fire_ids: Iterable[str] | None = None,
        *,
        job: JobRef | None = None,
        error_code: str | None = None,
        all: bool = False,
        rate: float | None = None,
        dry_run: bool = False,
        idempotency_key: str | None = None,
        **filters: Unpack[Filters],
    ) -> Call[Replayed]:
        """Run dead letters again, `rate` (100) a second: `fire_ids`, those that match, or `all`."""
        if fire_ids is not None:
            fire_ids = [fire_ids] if isinstance(fire_ids, str) else list(fire_ids)
        job_id = None if job is None else job_ref(job)
        # An empty filter would match every dead letter, and that takes `all`.
        wanted = filter_fields(filters, job_id=job_id, error_code=error_code) or None
        body = given(fire_ids=fire_ids, filter=wanted, all=all, rate=rate, dry_run=dry_run)
        key = key_or_new(idempotency_key)
        return Call("POST", "/v1/dead-letters/replay", Replayed, body, idempotency_key=key)

    @Single
    def discard(
        self,
        fire_ids: Iterable[str] | None = None,
        *,
        job: JobRef | None = None,
        error_code: str | None = None,
        all: bool = False,
        dry_run: bool = False,
        **filters: Unpack[Filters],
    ) -> Call[Counted]:
        """Remove dead letters for good: up to 1,000 `fire_ids`, those that match, or `all`."""
        # A list takes an empty filter for none. Here an unset variable would widen what is lost.
        for name, value in {"error_code": error_code, **filters}.items():
            if isinstance(value, str) and not value.strip():
                detail = f"the filter `{name}` is empty: give it a value, or leave it out"
                raise TickwheelError(detail, "invalid")
        job_id = None if job is None else job_ref(job)
        query = filter_fields(
            filters, job_id=job_id, error_code=error_code, all=all, dry_run=dry_run
        )
        if fire_ids is not None:
            query["fireId"] = [fire_ids] if isinstance(fire_ids, str) else list(fire_ids)
            # It would not show in the URL, which would leave the filters or `all` to decide.
            if not any(query["fireId"]):
                raise TickwheelError("`fire_ids` is empty: give at least one", "invalid")
        return Call("DELETE", "/v1/dead-letters", Counted, query=query, extra_time=IN_STEPS)

    @Single
    def tasks(self) -> Call[list[TaskInfo]]:
        """Tasks, with their live workers and backlog."""
        return Call("GET", "/v1/tasks", Whole(Page[TaskInfo]))

    @Single
    def stats(self, window: Duration | None = None) -> Call[Stats]:
        """Rates and lateness over the last `window` (an hour), and the nodes."""
        return Call("GET", "/v1/stats", Stats, query=given(window=window))
