import json

import pytest

from tickwheel.domain.jobs.sets import define_member, digest_of
from tickwheel.domain.reading.decoding import decode
from tickwheel.domain.requests import JobRequest

JOB = {"name": "s.t", "type": "t", "schedule": {"cron": "0 0 * * *"}}


def digest(**fields):
    return digest_of(define_member(decode(json.dumps(JOB | fields).encode(), JobRequest), "s"))


def test_stored_digests_stay_valid():
    """With other digests, an old worker would revert its schedules. Never update these."""
    whole = {
        "schedule": {"every": "1d", "timezone": "Europe/Berlin", "jitter": 5}
        | {"startAt": "2027-01-01T09:00", "endAt": "2099-01-01T00:00Z"},
        "payload": {"b": [1.5, "é"], "a": None},
        "labels": {"k": "v"},
        "backoff": {"initial": 1, "factor": 2, "max": 60},
        "maxRetries": 1,
        "timeout": 5,
        "overlap": "skip",
        "catchUp": "all",
        "deadline": 9,
        "limitName": "l",
        "limitKey": 7,
        "priority": 3,
    }
    special = {"cron": "*/20 5 1-3 L,2 JAN FRI#2"}
    digests = [digest(), digest(**whole), digest(schedule=special)]
    assert [each.hex() for each in digests] == [
        "a5b1c119919117c7e70ca17fce17ce0f",
        "9ed1df95ecabf3f3425b9b53008169e5",
        "9c406d0f9633df91f93e063a931aa6ad",
    ]


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ({}, {"maxRetries": 10, "timeout": "60m", "backoff": {"factor": 3}, "payload": None}),
        ({}, {"schedule": {"cron": "@daily", "timezone": "UTC"}}),
        ({"schedule": {"cron": "0 8 * * mon-wed"}}, {"schedule": {"cron": "0 0  8 * * 1,2,3"}}),
        ({"schedule": {"every": "60m"}}, {"schedule": {"every": 3600}}),
        ({"payload": {"a": 1, "b": 2}}, {"payload": {"b": 2, "a": 1}}),
        ({"labels": {"a": "1", "b": "2"}}, {"labels": {"b": "2", "a": "1"}}),
    ],
)
def test_equal_spellings_have_one_digest(one, other):
    assert digest(**one) == digest(**other)


def test_any_real_difference_gives_another_digest():
    changes = [
        *({"payload": value} for value in (None, 1, "1", 1.0, True, [1, 2], [2, 1], {}, [])),
        {"schedule": {"cron": "0 0 * * *", "timezone": "Europe/Berlin"}},
        *({"schedule": {"every": every}} for every in ("1d", "24h")),
        *({"priority": 1}, {"maxRetries": 1}, {"labels": {"a": "b"}}, {"type": "u"}),
    ]
    assert len({digest(**change) for change in changes}) == len(changes)
