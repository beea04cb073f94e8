"""A job's definition: checked, complete and canonical, so that equal jobs compare equal."""

from datetime import timedelta

from msgspec import Struct

from ..models import CatchUp, Overlap
from ..schedule import Schedule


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
    max_retries: int
    backoff_initial: timedelta
    backoff_factor: float
    backoff_max: timedelta
    timeout: timedelta
    overlap: Overlap
    catch_up: CatchUp
    deadline: timedelta | None
    limit_name: str | None
