import html
import re

from tests.gateway.dashboard.looking import LATER


async def test_jobs_are_searched_filtered_and_paged(tw, visitor):
    async def names(**query):
        return re.findall(r">(job-\d+)</a>", (await visitor.get("/ui/jobs", **query)).html)

    jobs = await tw.create_many(
        [LATER | {"name": f"job-{n:02}", "labels": {"odd": str(n % 2)}} for n in range(60)]
    )
    await tw.post("/v1/jobs/job-07/pause")
    assert await names(namePrefix="job-1", label="odd:1") == [f"job-1{n}" for n in "13579"]
    assert await names(status="PAUSED", type="") == ["job-07"]
    first = await visitor.get("/ui/jobs", type="report")
    following = html.unescape(re.search(r'rel="next" href="([^"]+)"', first.html)[1])
    assert "type=report" in following
    assert (await visitor.get(following)).text.count("job-") == 10
    by_id = await visitor.get("/ui/jobs", namePrefix=jobs[3]["jobId"].upper())
    assert by_id.headers["Location"] == f"/ui/jobs/{jobs[3]['jobId']}"
