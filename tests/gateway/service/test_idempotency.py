"""What 0.1.0 stored under an idempotency key still matches the same request."""

import pytest

from tickwheel.domain.callers import Call, Caller
from tickwheel.domain.reading.decoding import decode
from tickwheel.domain.requests import JobRequest
from tickwheel.gateway.service.idempotency import keyed

FULL = b"""{"limitName":"l","deadline":5,"catchUp":"all","overlap":"skip","timeout":"1m",
"backoff":{"max":"2h"},"maxRetries":1,"labels":{"b":"1","a":"2"},"name":"n",
"schedule":{"jitter":"1s","count":2,"%s":"@daily","timezone":"UTC"},"payload":{"a": 1},
"headers":{"A":"b"},"method":"PUT","target":"https://example.com","type":null,"paused":true}"""
OF_FULL = "650956615b51f1aa1fecafa1a5afce4e260ceaf2c4a7873e0e21f0760e0880ba"


@pytest.mark.parametrize(
    ("body", "released"),
    [
        (b'{"type":"mail"}', "69843ec3cbbf1f48fe94ad92bae7e10ce54a301c1838514f41add62f65320ebb"),
        (FULL % b"cron", OF_FULL),
        (FULL % b"expression", OF_FULL),
    ],
    ids=["least", "in one pass", "field by field"],
)
def test_a_request_keeps_its_fingerprint(body, released):
    call = Call(Caller(tenant="acme", key_id="k"), "key")
    assert keyed(call, "Job", [decode(body, JobRequest)]).fingerprint.hex() == released
