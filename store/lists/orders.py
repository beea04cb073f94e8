"""The orders that a list of jobs can have, and a place in each."""

from typing import Any, NamedTuple

from ...domain.timing.times import EARLIEST
from ..statements import Parameters, statements_of

SQL = statements_of(__file__)

FIRST_ID = "00000000-0000-0000-0000-000000000000"
LAST_ID = "ffffffff-ffff-ffff-ffff-ffffffffffff"

# A value for each column of an order's key. A job need not be there.
Place = tuple[Any, ...]


class Order(NamedTuple):
    types: dict[str, str]  # of the columns of its key, which ends with `job_id`
    start: Place
    key_of_job: str  # gives the other columns for `job`, or no row if it has no place
    descending: bool = False

    @property
    def key(self) -> str:
        return ", ".join(self.types)

    @property
    def is_by_time(self) -> bool:
        return "due_at" in self.types

    def sorting(self) -> str:
        way = " DESC" if self.descending else ""
        return ", ".join(column + way for column in self.types)

    def values(self, p: Parameters, place: Place) -> list[str]:
        return [p(*pair) for pair in zip(place, self.types.values(), strict=True)]

    def follows(self, other: str) -> str:
        return f"({self.key}) {'<' if self.descending else '>'} ({other})"


NEWEST = Order({"job_id": "uuid"}, (LAST_ID,), "SELECT", descending=True)
BY_NAME = Order(
    {"name": "text", "job_id": "uuid"}, ("", FIRST_ID), "SELECT job.name WHERE job.name IS NOT NULL"
)
_JOB = {"job_id": "job.id", "status": "job.status"}
_NEXT_OF_HEAD = SQL["next_of_head"].filled(**_JOB).text
_FIRST_FIRE = SQL["first_fire"].filled(**_JOB, if_paused="false").text
# Jobs that are due together go as `fires_by_time` has them, so a million need no sorting.
BY_DUE_TIME = Order(
    {"due_at": "timestamptz", "lane": "text", "bucket": "smallint", "job_id": "uuid"},
    (EARLIEST, "", 0, FIRST_ID),
    f"({_NEXT_OF_HEAD}) UNION ALL ({_FIRST_FIRE}) LIMIT 1",
)
# A recurring job's `nextRunAt` lies ahead even while an earlier fire of it waits. Here that counts.
BY_FIRST_FIRE = BY_DUE_TIME._replace(key_of_job=_FIRST_FIRE)
# The same for jobs with a due fire, which a paused one can have too.
BY_WAIT = BY_DUE_TIME._replace(key_of_job=SQL["first_fire"].filled(**_JOB, if_paused="true").text)
