"""Reads all that the API shows of a database in which nothing moves."""

from tests.release.database.stock import PAYLOAD

LISTS = ["/v1/jobs", "/v1/runs", "/v1/dead-letters", "/v1/limits", "/v1/alerts", "/v1/tasks"]
FILTERS = ["label=team:billing", "status=PAUSED", "lastRunStatus=FAILED", "namePrefix=pa"]


async def is_still(tw):
    """Whether time has done what it does by itself: executors have lapsed, fires are due."""
    if any(task["workers"] for task in await tw.all("/v1/tasks")):
        return False
    return not await tw.sql("SELECT FROM fires WHERE due_at - now() BETWEEN '0s' AND '1min'")


async def all_that_shows(api):
    shown = {path: await api.all(path) for path in LISTS + [f"/v1/jobs?{f}" for f in FILTERS]}
    for job in shown["/v1/jobs"]:
        path = f"/v1/jobs/{job['name'] or job['jobId']}"
        reply = await api.request("GET", path)
        shown[path] = [reply.json, reply.headers["ETag"], PAYLOAD in reply.body]
        for part in ("runs", "events"):
            shown[f"{path}/{part}"] = await api.all(f"{path}/{part}")
    stats = await api.get("/v1/stats")
    assert stats["succeeded"]
    # The window moves with the clock, and the nodes are others.
    stats["series"] = [point for point in stats["series"] if point["started"]]
    del stats["rate"], stats["nodes"]
    return shown | {"/v1/stats": stats}
