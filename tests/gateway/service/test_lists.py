"""Every mix of filters, paged, against the same filter applied to the whole list."""

import itertools
import random

import pytest

from tests.support.installation import FAILURE, eventually
from tests.support.pages import take_small_steps
from tests.support.tasks import Task, time_of
from tickwheel.store.jobs import history, lists


@pytest.fixture(params=["rare labels", "common labels"])
async def filled(tw, request, monkeypatch):
    if request.param == "common labels":
        for module in (lists, history):
            monkeypatch.setattr(module, "FEW_JOBS", 3)
        take_small_steps(monkeypatch)
    dice = random.Random(7)
    held = Task(held=True)
    await tw.executor({"ok": Task(), "bad": Task(FAILURE), "held": held}, concurrency=99, lease=60)
    jobs = []
    for batch in range(4):
        jobs += await tw.create_many(
            [
                {
                    "name": f"{dice.choice(['ab', 'a_', 'b'])}-{batch}-{n}",
                    "type": dice.choice(["ok", "bad", "held", "nobody"]),
                    "labels": {key: dice.choice("12") for key in "xy"},
                    "maxRetries": 0,
                    "paused": dice.random() < 0.2,
                }
                for n in range(15)
            ]
        )

    async def settled():
        tasks = await tw.all("/v1/tasks")
        return not any(
            (task["backlog"] and task["workers"]) or (task["running"] and task["name"] != "held")
            for task in tasks
        )

    await eventually(settled)
    for job in dice.sample(jobs, 10):
        await tw.delete(f"/v1/jobs/{job['jobId']}")


def mixes(**choices):
    """No filter, each one, and each pair."""
    for count in range(3):
        for names in itertools.combinations(choices, count):
            for values in itertools.product(*(choices[name] for name in names)):
                yield dict(zip(names, values, strict=True))


def has_labels(job, labels):
    return set(labels) <= {f"{key}:{value}" for key, value in job["labels"].items()}


async def test_job_filters(tw, filled):
    jobs = await tw.all("/v1/jobs")
    assert [job["jobId"] for job in jobs] == sorted((job["jobId"] for job in jobs), reverse=True)
    rules = {
        "status": lambda job, value: job["status"] == value,
        "type": lambda job, value: job["type"] == value,
        "label": has_labels,
        "lastRunStatus": lambda job, value: (job["lastRun"] or {}).get("status") == value,
        "startTime": lambda job, value: time_of(job["createdAt"]) >= time_of(value),
        "endTime": lambda job, value: time_of(job["createdAt"]) < time_of(value),
        "namePrefix": lambda job, value: job["name"].startswith(value),
    }

    for filters in mixes(
        status=["SCHEDULED", "RUNNING", "PAUSED", "FAILED", "CANCELLED"],
        type=["bad", "held"],
        label=[["x:1"], ["x:1", "y:2"]],
        lastRunStatus=["FAILED"],
        startTime=[jobs[40]["createdAt"]],
        endTime=[jobs[10]["createdAt"]],
        namePrefix=["a_"],
    ):
        expected = [job for job in jobs if all(rules[k](job, v) for k, v in filters.items())]
        if "namePrefix" in filters:
            expected.sort(key=lambda job: job["name"])
        assert expected or len(filters) > 1
        assert await tw.all("/v1/jobs", limit=7, **filters) == expected, filters


async def test_run_filters(tw, filled):
    jobs = {job["jobId"]: job for job in await tw.all("/v1/jobs")}
    runs = await tw.all("/v1/runs")
    ends = [run["finishedAt"] for run in runs if run["finishedAt"]]
    assert ends == sorted(ends, key=time_of, reverse=True)
    rules = {
        "status": lambda run, value: run["status"] == value,
        "type": lambda run, value: run["type"] == value,
        "label": lambda run, value: has_labels(jobs[run["jobId"]], value),
        "errorCode": lambda run, value: run["errorCode"] == value,
        "startTime": lambda run, v: run["finishedAt"] and time_of(run["finishedAt"]) >= time_of(v),
        "endTime": lambda run, v: run["finishedAt"] and time_of(run["finishedAt"]) < time_of(v),
    }

    for filters in mixes(
        status=["RUNNING", "SUCCEEDED", "FAILED"],
        type=["bad", "held"],
        label=[["x:1"], ["x:1", "y:2"]],
        errorCode=["broken"],
        startTime=[ends[-3]],
        endTime=[ends[0]],
    ):
        expected = [run for run in runs if all(rules[k](run, v) for k, v in filters.items())]
        assert expected or len(filters) > 1
        assert await tw.all("/v1/runs", limit=4, **filters) == expected, filters
