import tracemalloc

import pytest

from tickwheel.domain.problems import Problem
from tickwheel.domain.reading.decoding import decode
from tickwheel.domain.requests import AlertRequest, BatchRequest, JobRequest, ReplayRequest

EMPTIES = b"{}," * 500_000 + b"{}"
KEYS = b",".join(b'"%x":""' % number for number in range(210_000))
CROWDED = {
    "jobs": (BatchRequest, b'{"jobs":[%b]}' % EMPTIES, 422),
    "cut short": (BatchRequest, b'{"jobs":[%b' % EMPTIES, 400),
    "given twice": (BatchRequest, b'{"jobs":[%b],"jobs":[]}' % EMPTIES, 413),
    "bare list": (BatchRequest, b"[%b]" % EMPTIES, 413),
    "headers": (BatchRequest, b'{"jobs":[1,{"headers":{%b}}]}' % KEYS, 413),
    "labels": (JobRequest, b'{"labels":{%b}}' % KEYS, 413),
    "fields": (JobRequest, b"{%b}" % KEYS, 413),
    "ids": (ReplayRequest, b'{"fireIds":[%b]}' % EMPTIES, 413),
    "kinds": (AlertRequest, b'{"on":[%b]}' % EMPTIES, 413),
}


@pytest.mark.parametrize("case", CROWDED)
def test_a_crowded_body_is_refused_without_an_object_for_each_value(case):
    kind, body, status = CROWDED[case]
    tracemalloc.start()
    try:
        with pytest.raises(Problem) as refused:
            decode(body, kind)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert refused.value.status == status
    assert peak < 4 * len(body)


@pytest.mark.parametrize("name", [b"payload", b"parameters"])
def test_payloads_may_have_any_number_of_values(name):
    job = b'{"type":"a","%b":[%b0]}' % (name, b"0," * 300)
    assert len(decode(b'{"jobs":[%b]}' % b",".join([job] * 1000), BatchRequest).jobs) == 1000
