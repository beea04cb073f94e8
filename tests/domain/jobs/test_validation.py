import json
from datetime import timedelta

import pytest
from msgspec.structs import replace

from tickwheel.domain.jobs.validation import define
from tickwheel.domain.problems import Invalid, TooLarge
from tickwheel.domain.reading.decoding import decode
from tickwheel.domain.requests import JobRequest
from tickwheel.domain.schedule import Schedule

URL = "https://example.com/hook"


def request(**fields):
    return decode(json.dumps(fields).encode(), JobRequest)


@pytest.fixture
def base():
    return define(
        request(
            target=URL,
            method="put",
            headers={"X-Token": "secret"},
            payload={"a": 1},
            name="nightly",
            labels={"team": "billing"},
            schedule={"cron": "0 2 * * *"},
            maxRetries=2,
            deadline="5m",
        )
    )


def test_a_target_alone_makes_a_webhook_with_the_defaults():
    job = define(request(target=URL))
    assert (job.task, job.method, job.host, job.payload) == (
        "webhook",
        "POST",
        "example.com",
        b"null",
    )
    assert (job.schedule, job.overlap, job.catch_up) == (Schedule(), "allow", "latest")
    assert (job.max_retries, job.timeout) == (10, timedelta(seconds=30))
    assert (job.backoff_initial, job.backoff_factor, job.backoff_max) == (
        timedelta(seconds=5),
        3,
        timedelta(hours=1),
    )


def test_a_task_gets_an_hour_and_no_request():
    job = define(request(type="mail"))
    assert (job.timeout, job.target, job.method) == (timedelta(hours=1), None, None)


def test_equal_jobs_compare_equal_however_they_are_written():
    nulls = dict.fromkeys(["maxRetries", "backoff", "overlap", "labels", "headers", "schedule"])
    assert define(request(target=URL)) == define(
        request(type="Webhook", target=f" {URL} ", method="post", timeout="PT30S", **nulls)
    )


def test_a_patch_replaces_only_the_fields_given(base):
    assert define(request(maxRetries=0), base, patch=True) == replace(base, max_retries=0)


def test_null_in_a_patch_restores_the_default(base):
    nulls = dict.fromkeys(["name", "labels", "deadline", "payload", "maxRetries", "method"])
    assert define(request(**nulls), base, patch=True) == replace(
        base, name=None, labels={}, deadline=None, payload=b"null", max_retries=10, method="POST"
    )


def test_a_patch_of_the_type_drops_what_no_longer_applies(base):
    task = define(request(type="mail"), base, patch=True)
    assert task == replace(base, task="mail", target=None, host=None, method=None, headers={})
    again = define(request(type="webhook", target=URL), task, patch=True)
    assert again == replace(base, method="POST", headers={})


def test_a_put_keeps_nothing_but_masked_headers(base):
    assert define(request(target=URL, headers={"x-token": "********"}), base) == define(
        request(target=URL, headers={"x-token": "secret"})
    )
    assert define(request(target=URL), base).headers == {}


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({}, "a job needs a `target`"),
        ({"type": "webhook"}, "a webhook needs a `target`"),
        ({"type": "mail", "target": URL}, "`target` is for webhooks"),
        ({"type": "mail", "method": "GET"}, "`method` is for webhooks"),
        ({"type": "mail", "headers": {"a": "b"}}, "`headers` is for webhooks"),
        ({"type": "mail", "timeout": 0}, "`timeout` must be longer than zero"),
        ({"type": "mail", "deadline": "0s"}, "`deadline` must be longer than zero"),
        ({"type": "mail", "backoff": {"initial": "2h"}}, "raise `backoff.max`"),
        ({"type": "mail", "limitName": "a b"}, "`limitName`"),
        ({"target": URL, "method": "CONNECT"}, "`method` must be one of"),
        ({"target": URL, "headers": {"A": "********"}}, "none is stored"),
    ],
)
def test_an_impossible_job_is_refused(fields, message):
    with pytest.raises(Invalid) as refused:
        define(request(**fields))
    assert message in refused.value.detail


def test_a_payload_may_have_256_kib():
    text = "x" * (256 * 1024 - 2)
    assert len(define(request(type="mail", payload=text)).payload) == 256 * 1024
    with pytest.raises(TooLarge):
        define(request(type="mail", payload=text + "x"))
