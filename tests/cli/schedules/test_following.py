"""`after` in a schedules file."""

import json

import pytest
import yaml

from tests.support.installation import FAILURE, SUCCESS

PIPELINE = """\
set: shop
jobs:
  notice: {type: notice, after: merge}
  clean-up: {type: clean, after: {jobs: [merge], when: failed}}
  merge:
    type: merge
    after:
      - 1.10
      - b
  1.10: {type: export, payload: 1}
  b: {type: export}
"""


@pytest.fixture
def apply(run, tmp_path):
    """Gives the actions by name, or the output of a refusal."""

    async def apply(text, *options, status=0):
        (tmp_path / "s.yaml").write_text(text if isinstance(text, str) else yaml.safe_dump(text))
        result = await run("apply", "s.yaml", "--json", *options, status=status)
        if status:
            return result.output
        return {change["name"]: change["action"] for change in json.loads(result.stdout)["changes"]}

    return apply


async def succeed(attempt):
    return SUCCESS


async def finished(tw, *names):
    return [(await tw.finished({"jobId": name}))["status"] for name in names]


async def follows(tw, name):
    ids = (await tw.get(f"/v1/jobs/{name}"))["after"]["jobs"]
    return [(await tw.get(f"/v1/jobs/{job_id}"))["name"] for job_id in ids]


async def test_a_pipeline_in_any_order_is_applied_once_and_again_behind_a_change(tw, apply):
    assert len(await apply(PIPELINE)) == 5
    assert await follows(tw, "merge") == ["1.10", "b"]
    assert await apply(PIPELINE) == {}
    assert await apply(PIPELINE.replace("type: merge", "type: join")) == {"merge": "update"}
    assert await apply(PIPELINE) == {"merge": "update"}

    await tw.executor(dict.fromkeys(("export", "merge", "notice", "clean"), succeed))
    assert await finished(tw, "notice", "clean-up") == ["SUCCEEDED", "CANCELLED"]
    assert await apply(PIPELINE) == {}

    changed = PIPELINE.replace("payload: 1", "payload: 2")
    assert await apply(changed) == dict.fromkeys(("1.10", "merge", "notice", "clean-up"), "create")
    assert await finished(tw, "notice", "clean-up") == ["SUCCEEDED", "CANCELLED"]
    assert await apply(changed) == {}


async def test_a_pipeline_that_failed_is_left_as_it_is(tw, apply):
    async def fail(attempt):
        return FAILURE

    await tw.executor({"export": fail, "clean": succeed})
    text = PIPELINE.replace("type: export", "type: export, maxRetries: 0")
    await apply(text)
    assert await finished(tw, "notice", "clean-up") == ["FAILED", "SUCCEEDED"]
    assert await apply(text) == {}


async def test_what_cannot_be_followed_is_a_mistake_with_its_line(tw, apply):
    await tw.create(type="a", name="nightly", schedule={"every": "1d"})
    for old, new, mistake in [
        ("- b", "- c", "s.yaml:9: `after`: there is no job `c`"),
        ("- b", "- nightly", "s.yaml:9: `after.jobs[1]`: the job `nightly` is recurring"),
        ("b: {", "b: {schedule: {every: 1d}, ", "s.yaml:9: `after.jobs[1]`: the job `b` is recur"),
        ("- b", "- merge", "s.yaml:7: `after` makes a cycle, so none of these could start: `merge"),
        ("b: {", "b: {after: notice, ", "`notice` follows `merge` follows `b` follows `notice`"),
        ("after: merge", "after: []", "s.yaml:3: `after.jobs` has 0 items"),
        ("after: merge", "after: ", "s.yaml:3: `after` has no value"),
    ]:
        assert mistake in await apply(PIPELINE.replace(old, new), "--dry-run", status=2)


async def test_an_unfinished_follower_is_never_pointed_elsewhere(tw, apply):
    await apply(PIPELINE)
    for old, new in [
        ("      - b\n", ""),
        ("when: failed", "when: finished"),
        (", after: merge", ""),
    ]:
        assert "`after` cannot be edited" in await apply(PIPELINE.replace(old, new), status=2)
    await tw.delete("/v1/jobs/b")
    assert "s.yaml:7: `b` would be created anew" in await apply(PIPELINE, status=2)

    await tw.delete("/v1/jobs/merge")
    await finished(tw, "notice", "clean-up")
    assert set(await apply(PIPELINE)) == {"b", "merge", "notice", "clean-up"}


async def test_a_follower_stays_as_it_is_when_what_it_follows_has_moved_on(tw, apply, run):
    await tw.executor({"quick": succeed})
    names = ["kept", "reused", "gone"]
    for name in names:
        await tw.finished(await tw.create(type="quick", name=name))
    unnamed = await tw.create(type="never")
    job = {"type": "last", "after": [*names, unnamed["jobId"]]}
    await apply({"set": "s", "jobs": {"last": job}})
    await tw.create(type="never", name="reused")
    await tw.sql("DELETE FROM jobs WHERE name = 'gone'")

    assert await apply({"set": "s", "jobs": {"last": job}}) == {}
    assert await apply({"set": "s", "jobs": {"last": job | {"priority": 1}}}) == {"last": "update"}
    assert await apply((await run("export", "--set", "s")).stdout) == {}
    exported = (await run("export")).stdout
    assert await apply(exported) == {}
    ids = (await tw.get("/v1/jobs/last"))["after"]["jobs"]
    assert yaml.safe_load(exported)["jobs"][0]["after"] == {"jobs": ["kept", *ids[1:]]}


async def test_an_export_makes_the_same_pipeline_elsewhere(tw, apply, run, tmp_path):
    await apply(PIPELINE)
    exported = (await run("export")).stdout
    assert await apply(exported) == {}
    other = await tw.tenant("other")
    await run("apply", "s.yaml", key=other.key)
    assert (await run("export", key=other.key)).stdout == exported


async def test_the_followers_of_an_entry_whose_time_is_over_are_left_out_too(tw, apply):
    old = PIPELINE.replace("b: {", "b: {schedule: {runAt: 2020-01-01T00:00Z}, ")
    assert await apply(old) == {"1.10": "create"}


async def test_pruning_sets_no_follower_off(tw, apply):
    kept = {"kept": {"type": "a"}}
    pair = {"b": {"type": "quick", "after": {"jobs": "a", "when": "finished"}}, "a": {"type": "a"}}
    await tw.executor({"quick": succeed})
    await apply({"set": "s", "jobs": kept | pair})
    assert list(await apply({"set": "s", "jobs": kept}, "--prune")) == ["b", "a"]
    assert await tw.runs({"jobId": "b"}) == []


async def test_the_order_holds_across_batches(tw, apply):
    chain = [{"name": f"n{n}", "type": "link", "after": f"n{n + 1}"} for n in range(1100)]
    jobs = [
        {"name": "end", "type": "end", "after": "n0"},
        *chain,
        {"name": "n1100", "type": "link"},
    ]
    assert len(await apply({"jobs": jobs})) == 1102
    assert await follows(tw, "n100") == ["n101"]
    assert await apply({"jobs": jobs}) == {}
