"""Waiting for what a run has logged."""

from tests.support.installation import eventually


async def latest_run(api, job, logged):
    """The job's latest run, once its log has this text."""

    async def probe():
        runs = await api.runs(job)
        return runs and logged in (runs[-1]["log"] or "") and runs[-1]

    return await eventually(probe)
