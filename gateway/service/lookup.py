"""Finds what a request names. A job goes by its id or by its name."""

from ...domain.callers import Call
from ...domain.ids import as_uuid
from ...domain.jobs.checks import check_name
from ...domain.jobs.job import StoredJob
from ...domain.jobs.refusals import check_version, no_such
from ...domain.problems import Invalid
from ...store.jobs.stored import lock_jobs, resolve
from ...store.session import Session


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
