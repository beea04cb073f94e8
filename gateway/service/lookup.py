"""Finds what a request names. A job goes by its id or by its name."""

from ...domain.callers import Call, Versions
from ...domain.ids import as_uuid
from ...domain.jobs.job import StoredJob
from ...domain.jobs.validation import check_name
from ...domain.problems import Invalid, NotFound, VersionMismatch, quoted
from ...store.jobs.stored import lock_jobs, resolve
from ...store.session import Session


def no_such(kind: str, ref: str) -> NotFound:
    return NotFound(f"there is no {kind} {quoted(ref)}")


def existing_name(kind: str, name: str) -> str:
    """What cannot be a name is simply not found."""
    try:
        return check_name(name, "name")
    except Invalid:
        raise no_such(kind, name) from None


async def job_id_of(session: Session, call: Call, ref: str) -> str:
    """An id is not checked: whoever reads the job does that, with its tenant."""
    ref = as_uuid(ref) or existing_name("job", ref)
    (job_id,) = await resolve(session, call.caller.tenant, [ref])
    if job_id is None:
        raise no_such("job", ref)
    return job_id


async def locked_job(session: Session, call: Call, ref: str) -> StoredJob:
    jobs = await lock_jobs(session, call.caller.tenant, [await job_id_of(session, call, ref)])
    if not jobs:
        raise no_such("job", ref)
    check_version(call, jobs[0])
    return jobs[0]


def check_version(call: Call, job: StoredJob | None) -> None:
    check_conditions(call, "job", exists=job is not None, version=job.version if job else None)


def check_conditions(call: Call, kind: str, *, exists: bool, version: int | None = None) -> None:
    """`If-Match` and `If-None-Match`. Only `*` matches what has no version."""

    def matches(versions: Versions) -> bool:
        return exists and (versions == "*" or version in versions)

    found = f"is at version {version}" if version else "exists" if exists else "does not exist"
    if call.if_match is not None and not matches(call.if_match):
        raise VersionMismatch(f"the {kind} {found}, not what `If-Match` expects: read it again")
    if call.if_none_match is not None and matches(call.if_none_match):
        raise VersionMismatch(
            f"the {kind} {found}, which `If-None-Match` rules out: to change it, leave that out"
        )
