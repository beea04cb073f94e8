"""How jobs, fires and traces are named."""

import hashlib
import os
import random
import re
import zlib
from datetime import UTC, datetime, timedelta

BUCKETS = 256

_UUID = re.compile(r"[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}")
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
_MILLISECOND = timedelta(milliseconds=1)


class JobIds:
    """Makes UUIDv7 ids that grow strictly, so the order of ids is the order of creation."""

    def __init__(self) -> None:
        self._last = 0
        self._noise = ""  # drawn ahead, to spare each request a system call

    def take(self, now: datetime, count: int) -> tuple[datetime, list[str]]:
        """New ids, and the creation time that they carry."""
        # The 12 bits below the millisecond count; a batch never spills into the next millisecond.
        first = max(((now - _EPOCH) // _MILLISECOND) << 12, self._last + 1)
        if (first + count) >> 12 != first >> 12:
            first = ((first >> 12) + 1) << 12
        self._last = first + count
        stamp = f"{first >> 12:012x}"
        start = f"{stamp[:8]}-{stamp[8:]}-7"
        if len(self._noise) < 16 * count:
            self._noise = os.urandom(8 * max(count, 64)).hex()
        noise, self._noise = self._noise[: 16 * count], self._noise[16 * count :]
        ids = [
            f"{start}{(first + n) & 0xFFF:03x}-8{noise[16 * n : 16 * n + 3]}"
            f"-{noise[16 * n + 4 : 16 * n + 16]}"
            for n in range(count)
        ]
        return _EPOCH + (first >> 12) * _MILLISECOND, ids


def first_job_id_at(time: datetime) -> str:
    """A bound: every job created at `time` or later has at least this id."""
    milliseconds = max(0, -((_EPOCH - time) // _MILLISECOND))
    return _dashed(f"{milliseconds:012x}".ljust(32, "0"))


def creation_time(job_id: str) -> datetime:
    return _EPOCH + int(job_id[:8] + job_id[9:13], 16) * _MILLISECOND


def as_uuid(text: str) -> str | None:
    """The canonical form, if `text` is a UUID."""
    return text.strip().lower() if _UUID.fullmatch(text.strip()) else None


def microseconds(time: datetime) -> int:
    return (time - _EPOCH) // _MICROSECOND


def from_microseconds(count: int) -> datetime:
    return _EPOCH + count * _MICROSECOND


def bucket_of(job_id: str) -> int:
    """Up to 256 jobs made in one millisecond share a bucket, as their rows share pages."""
    return zlib.crc32(job_id[:16].encode()) % BUCKETS


def bucket_of_tenant(tenant: str) -> int:
    """One owner claims all of a tenant's fires, and so can put them in order."""
    return zlib.crc32(tenant.encode()) % BUCKETS


def fire_id_of(job_id: str, scheduled_for: datetime) -> str:
    """A UUIDv8. Receivers deduplicate by it, so this derivation can never change."""
    digest = hashlib.sha256(f"{job_id}:{microseconds(scheduled_for)}".encode()).hexdigest()
    return _dashed(f"{digest[:12]}8{digest[13:16]}8{digest[17:32]}")


def trace_id_of(fire_id: str) -> str:
    """Hashed again, because a UUID's fixed bits would bias samplers that read the trace id."""
    return hashlib.sha256(fire_id.encode()).hexdigest()[:32]


def trigger_time(now: datetime) -> datetime:
    """Occurrences are whole milliseconds, so an odd microsecond never shares their fire id."""
    return now.replace(microsecond=now.microsecond | 1)


def process_id(host: str, pid: int | None = None) -> str:
    """Names a node or a worker. It differs for each start, even on one host with one pid."""
    plain = "".join(c if c.isascii() and c.isalnum() else "-" for c in host.split(".")[0])
    return f"{plain[:40]}-{pid or os.getpid()}-{random.SystemRandom().getrandbits(24):06x}"


def _dashed(digits: str) -> str:
    return f"{digits[:8]}-{digits[8:12]}-{digits[12:16]}-{digits[16:20]}-{digits[20:]}"
