"""The way to the dead letters that a filter matches: one index, and the keys to look up in it."""

from collections.abc import Sequence
from datetime import datetime
from typing import Literal, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from ..jobs.lists import FEW_JOBS, rarest_label
from ..jobs.selection import ever_named
from ..lists.orders import LAST_ID
from ..session import Session, rows_as
from ..statements import Parameters, statements_of

SQL = statements_of(__file__)

FEW_NAMESAKES = 5000
FEW_CAUSES = 100


class LetterFilter(Struct, frozen=True, kw_only=True, omit_defaults=True):
    fire_ids: Sequence[str] | None = None
    job_id: str | None = None
    job_name: str | None = None  # which a job has, or has had
    cause: str | None = None
    task: str | None = None
    error_code: str | None = None
    labels: Sequence[str] = ()
    start: datetime | None = None
    end: datetime | None = None

    @property
    def takes_whole_causes(self) -> bool:
        of_jobs = self.job_id or self.job_name or self.labels
        return self.fire_ids is None and not (of_jobs or self.start or self.end)


class Place(NamedTuple):
    """A dead letter's place in their order."""

    failed_at: datetime
    fire_id: str


class Stretch(NamedTuple):
    """A part of that order, and the direction in which it is read."""

    newest_first: bool = True
    after: Place | None = None
    up_to: Place | None = None  # included


class Way(NamedTuple):
    tenant: str
    wanted: LetterFilter
    column: Literal["fire_id", "job_id", "cause", "tenant"]
    keys: Sequence[str]

    def letters(
        self,
        p: Parameters,
        stretch: Stretch,
        most: int | None,
        *,
        also: Sequence[str] = (),
        in_order: bool = True,
    ) -> str:
        """The first that match, as the table `d`. Unless `in_order`, they come key by key."""
        return self._letters(p, stretch, most, [*self._tests(p), *also], in_order=in_order)

    async def window(self, session: Session, stretch: Stretch, size: int) -> Stretch:
        """Ends the stretch after `size` candidates, where those might match only now and then."""
        if len(self.keys) != 1 or not self._tests(Parameters()):
            return stretch
        return await self.shortened(session, stretch, size)

    async def shortened(self, session: Session, stretch: Stretch, size: int) -> Stretch:
        """Ends the stretch where it has no more than `size` candidates."""
        # Several keys have no index in common but the tenant's.
        way = self if len(self.keys) == 1 else self._replace(column="tenant", keys=[self.tenant])
        p = Parameters()
        rows = await session.fetch(
            f"""SELECT failed_at, fire_id::text FROM {way._letters(p, stretch, size + 1, [])}
            OFFSET {p(size - 1, "integer")}""",
            *p.values,
        )
        return stretch._replace(up_to=rows_as(Place, rows)[0]) if len(rows) > 1 else stretch

    def _letters(
        self,
        p: Parameters,
        stretch: Stretch,
        most: int | None,
        tests: Sequence[str],
        *,
        in_order: bool = True,
    ) -> str:
        wanted, bounds = self.wanted, [f"{self.column} = way.key"]
        onward, back, direction = ("<", ">=", "DESC") if stretch.newest_first else (">", "<=", "")
        for place, sign in ((stretch.after, onward), (stretch.up_to, back)):
            if place:
                at = f"{p(place.failed_at, 'timestamptz')}, {p(place.fire_id, 'uuid')}"
                bounds.append(f"(failed_at, fire_id) {sign} ({at})")
        if wanted.start:
            bounds.append(f"failed_at >= {p(wanted.start, 'timestamptz')}")
        if wanted.end:
            bounds.append(f"failed_at < {p(wanted.end, 'timestamptz')}")
        if self.column != "tenant":
            tests = [f"tenant = {p(self.tenant, 'text')}", *tests]
        if tests:
            bounds.append(f"coalesce({' AND '.join(tests)})")
        keys = p(self.keys, "text[]" if self.column == "tenant" else "uuid[]")
        order = f"ORDER BY failed_at {direction}, fire_id {direction}"
        limit = f"LIMIT {p(most, 'integer')}"
        return f"""(SELECT d.* FROM unnest({keys}) AS way (key), LATERAL (
                SELECT * FROM dead_letters d WHERE {" AND ".join(bounds)} {order} {limit}) d
            {order if in_order and len(self.keys) > 1 else ""} {limit}) d"""

    def _tests(self, p: Parameters) -> list[str]:
        """What the keys leave open."""
        wanted, tests = self.wanted, []
        if wanted.job_id and self.column != "job_id":
            tests.append(f"job_id = {p(wanted.job_id, 'uuid')}")
        if wanted.cause and self.column != "cause":
            tests.append(f"cause = {p(wanted.cause, 'uuid')}")
        if wanted.task:
            tests.append(f"task = {p(wanted.task, 'text')}")
        if wanted.error_code:
            tests.append(f"error_code = {p(wanted.error_code, 'text')}")
        if wanted.labels:
            tests.append(
                f"""(SELECT count(*) FROM job_labels WHERE tenant = d.tenant AND job_id = d.job_id
                    AND label = ANY ({p(wanted.labels, "text[]")}))
                    = {p(len(set(wanted.labels)), "integer")}"""
            )
        if wanted.job_name:
            name = p(wanted.job_name, "text")
            tests.append(
                f"""((SELECT name = {name} FROM jobs WHERE id = d.job_id) OR EXISTS (
                    SELECT FROM former_names WHERE job_id = d.job_id AND coalesce(name = {name})
                    OFFSET 0))"""
            )
        return tests


async def way_to(session: Session, tenant: str, wanted: LetterFilter) -> Way:
    if wanted.fire_ids is not None:
        return Way(tenant, wanted, "fire_id", sorted(set(wanted.fire_ids)))
    if wanted.job_id:
        return Way(tenant, wanted, "job_id", [wanted.job_id])
    if wanted.job_name:
        named = await ever_named(session, tenant, wanted.job_name, LAST_ID, FEW_NAMESAKES)
        if len(named) < FEW_NAMESAKES:
            return Way(tenant, replace(wanted, job_name=None), "job_id", named)
    label, jobs = await rarest_label(session, tenant, wanted.labels)
    if label and jobs < FEW_JOBS:
        job_ids = await session.column(SQL["labelled"], tenant=tenant, label=label)
        others = [other for other in wanted.labels if other != label]
        return Way(tenant, replace(wanted, labels=others), "job_id", job_ids)
    if wanted.cause:
        return Way(tenant, wanted, "cause", [wanted.cause])
    if (wanted.task or wanted.error_code) and not (wanted.labels or wanted.job_name):
        causes = await session.column(
            SQL["causes_of"],
            tenant=tenant,
            task=wanted.task,
            error_code=wanted.error_code,
            most=FEW_CAUSES,
        )
        if len(causes) < FEW_CAUSES:
            return Way(tenant, wanted, "cause", sorted(set(causes)))
    return Way(tenant, wanted, "tenant", [tenant])
