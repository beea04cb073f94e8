import codecs
import json

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tickwheel.domain import requests
from tickwheel.domain.problems import Invalid, Unreadable
from tickwheel.domain.reading.decoding import decode, decode_fields, decode_query
from tickwheel.domain.reading.fields import read_struct
from tickwheel.domain.requests import BatchRequest, CancelByLabelQuery, JobQuery, JobRequest
from tickwheel.domain.schedule import ScheduleRequest


def job(**fields):
    return decode(json.dumps(fields).encode(), JobRequest)


@pytest.mark.parametrize("field", [b"payload", b"parameters"])
def test_a_payload_is_kept_byte_for_byte(field):
    payload = '{ "id":9223372036854775809 ,\r\n"x": 1.10, "nul":"\\u0000", "é":1e999}'.encode()
    assert bytes(decode(b'{"%s":  %s }' % (field, payload), JobRequest).payload) == payload


def test_a_null_payload_differs_from_none_given():
    assert bytes(job(payload=None).payload) == b"null"
    assert bytes(job().payload) == b""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le"])
def test_unicode_encodings_are_read(encoding):
    body = '\r\n{"labels": {"city": "Zürich"}}\r\n'.encode(encoding)
    assert decode(body, JobRequest).labels == {"city": "Zürich"}


@pytest.mark.parametrize(
    ("second", "first"),
    [
        ({"type": "cron", "expression": "0 2 * * *"}, ScheduleRequest(cron="0 2 * * *")),
        (
            {"type": "CRON", "cron": "@daily", "timezone": "UTC"},
            ScheduleRequest(cron="@daily", timezone="UTC"),
        ),
        (
            {"type": "once", "executeAt": "2030-01-01T00:00Z"},
            ScheduleRequest(run_at="2030-01-01T00:00Z"),
        ),
        ({"type": "immediate"}, ScheduleRequest()),
    ],
)
def test_the_second_spelling_reads_as_the_first(second, first):
    assert job(taskId="mail", parameters=[1], schedule=second) == JobRequest(
        type="mail", payload=msgspec.Raw(b"[1]"), schedule=first
    )


def test_enum_case_and_whole_floats_do_not_matter():
    assert job(overlap="SKIP", catchUp=" All", maxRetries=3.0) == job(
        overlap="skip", catchUp="all", maxRetries=3
    )


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"maxRetry": 1}, "unknown field `maxRetry`: did you mean `maxRetries`?"),
        ({"max_retries": 1}, "did you mean `maxRetries`?"),
        ({"url": "x"}, "did you mean `target`?"),
        ({"userId": "u"}, "unknown field `userId`: remove it, since the API key"),
        ({"cron": "* * * * *"}, "put it inside `schedule`"),
        ({"status": "PAUSED"}, "Tickwheel sets it"),
        ({"zzz": 1}, "the known ones are `type`, `target`"),
        ({"schedule": {"timeZone": "UTC"}}, "`schedule.timeZone`: did you mean `timezone`?"),
        ({"type": "a", "taskId": "a"}, "`type` and `taskId` are two names"),
        ({"parameters": 1, "payload": 1}, "`parameters` and `payload` are two names"),
        ({"schedule": {"cron": "a", "expression": "a"}}, "two names"),
        ({"schedule": {"type": "cron"}}, "`schedule.expression` is missing"),
        ({"schedule": {"type": "cron", "expresion": "a"}}, "did you mean `expression`?"),
        ({"schedule": {"type": "immediate", "delay": 5}}, "`schedule.delay` does not go with"),
        ({"schedule": {"type": 7}}, "`schedule.type` must be `cron`, `once` or `immediate`"),
        ({"schedule": "@daily"}, "`schedule` must be an object with some of `runAt`"),
        ({"maxRetries": "3"}, '`maxRetries` must be a whole number from 0 to 10,000, not `"3"`'),
        ({"maxRetries": True}, "`maxRetries` must be a whole number"),
        ({"maxRetries": 1.5}, "`maxRetries` must be a whole number"),
        ({"maxRetries": -1}, "from 0 to 10,000"),
        ({"overlap": "never"}, "`overlap` must be one of `allow`, "),
        ({"labels": {"v": 2}}, "`labels.v` must be a string, not `2`"),
        ({"backoff": {"factor": 0.5}}, "`backoff.factor` must be a number from 1 to 100"),
    ],
)
def test_an_error_names_the_field_and_the_mend(fields, message):
    with pytest.raises(Invalid) as refused:
        job(**fields)
    assert message in refused.value.detail


def test_an_error_in_a_batch_has_the_index():
    with pytest.raises(Invalid, match=r"`jobs\[1\].maxRetry`"):
        decode(b'{"jobs": [{}, {"maxRetry": 1}]}', BatchRequest)


def test_a_batch_has_at_most_a_thousand_jobs():
    assert len(decode(json.dumps({"jobs": [{}] * 1000}).encode(), BatchRequest).jobs) == 1000
    with pytest.raises(Invalid, match="1,001 items: send at most 1,000"):
        decode(json.dumps({"jobs": [{}] * 1001}).encode(), BatchRequest)


@pytest.mark.parametrize("body", [b"", b" \n", codecs.BOM_UTF8, b"{}"])
def test_an_empty_body_has_no_fields(body):
    with pytest.raises(Invalid, match="`jobs` is missing"):
        decode(body, BatchRequest)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (b'{"payload": "caf\xe9"}', "not UTF-8 (see byte 16)"),
        (b'{"type": "a",\n }', "line 2, column 2 (trailing comma"),
        (b"{'type': 'a'}", "straight double quotes"),
        (b'{"type": "a" // why\n}', "no comments"),
        (b'{"type": "a"', "ends too soon"),
        (b'{"payload": NaN}', "line 1"),
        (b"{}{}", "trailing characters"),
    ],
)
def test_what_is_not_json_is_unreadable(body, message):
    with pytest.raises(Unreadable) as refused:
        decode(body, JobRequest)
    assert message in refused.value.detail


@pytest.mark.parametrize("body", [b"[]", b"null", b'"x"', b"7"])
def test_a_body_must_be_an_object(body):
    with pytest.raises(Invalid, match="must be a JSON object"):
        decode(body, JobRequest)


@pytest.mark.parametrize("around", [b'{"payload":%s}', b'{"schedule":{"cron":%s}}'])
def test_no_depth_of_nesting_overflows_the_stack(around):
    for depth in [*range(850, 1050), 100_000]:
        with pytest.raises(Invalid):
            decode((around % (b"[" * depth + b"]" * depth))[:-1] + b',"x":1}', JobRequest)


def test_a_query_is_read_by_type():
    query = b"status=paused&limit=7&label=a:b&label=c%3Ad&taskId=mail&endTime=&cursor="
    assert decode_query(query, JobQuery) == JobQuery(
        status="PAUSED", limit=7, label=["a:b", "c:d"], type="mail"
    )
    assert decode_query(b"label=a:b&abort=True", CancelByLabelQuery).abort is True


@pytest.mark.parametrize(
    ("query", "kind", "message"),
    [
        (b"labels=a:b", JobQuery, "unknown parameter `labels`: did you mean `label`?"),
        (b"staus=", JobQuery, "did you mean `status`?"),
        (b"limit=1001", JobQuery, "`limit` must be a whole number from 1 to 1,000"),
        (b"limit=ten", JobQuery, "`limit` must be a whole number"),
        (b"status=PAUSED&status=FAILED", JobQuery, "takes one value"),
        (b"", CancelByLabelQuery, "`label` is missing"),
        (b"label=", CancelByLabelQuery, "`label` is missing"),
        (b"label=a:b&abort", CancelByLabelQuery, "`abort` must be true or false"),
    ],
)
def test_a_bad_query_is_explained(query, kind, message):
    with pytest.raises(Invalid) as refused:
        decode_query(query, kind)
    assert message in refused.value.detail


def test_a_query_must_be_utf8():
    with pytest.raises(Unreadable):
        decode_query(b"label=a:%ff", JobQuery)


KINDS = [
    kind
    for kind in vars(requests).values()
    if isinstance(kind, type) and issubclass(kind, requests.Request) and kind.__struct_fields__
]
SCALARS = st.one_of(
    st.none(),
    st.booleans(),
    st.integers(),
    st.floats(allow_nan=False, allow_infinity=False),
    st.sampled_from([0, 1, 1000, 1001, 10**400, "skip", "failed", "PAUSED", "cron", "5s"]),
)
KEYS = st.sampled_from(["type", "cron", "count", "delay", "factor", "label", "payload"])
VALUES = st.recursive(
    SCALARS, lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=2)
)


@pytest.mark.parametrize("kind", KINDS)
@settings(derandomize=True, deadline=None, max_examples=80)
@given(data=st.data())
def test_the_slow_path_accepts_all_that_the_fast_one_does_and_never_crashes(kind, data):
    names = st.sampled_from(kind.__struct_encode_fields__)
    body = json.dumps(data.draw(st.dictionaries(names, VALUES, max_size=2))).encode()
    try:
        fast = msgspec.json.decode(body, type=kind)
    except msgspec.ValidationError:
        fast = None
    try:
        slow = read_struct(decode_fields(body), kind)
    except Invalid:
        assert fast is None
    else:
        assert slow == (fast or msgspec.json.decode(msgspec.json.encode(slow), type=kind))
