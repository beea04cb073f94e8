import time

import pytest
from standardwebhooks import Webhook, WebhookVerificationError

from tickwheel.domain.webhook.signing import new_secret, sign

BODY = '{"name": "Zoë"}'.encode()


def headers_signed_with(*secrets):
    now = int(time.time())
    signature = sign(secrets, "fire-1", now, BODY)
    return {"webhook-id": "fire-1", "webhook-timestamp": str(now), "webhook-signature": signature}


def test_either_secret_of_a_rotation_verifies():
    old, new = new_secret(), new_secret()
    headers = headers_signed_with(new, old)
    assert Webhook(old).verify(BODY, headers) == {"name": "Zoë"}
    assert Webhook(new).verify(BODY, headers) == {"name": "Zoë"}


def test_another_secret_or_body_does_not_verify():
    secret = new_secret()
    with pytest.raises(WebhookVerificationError):
        Webhook(new_secret()).verify(BODY, headers_signed_with(secret))
    with pytest.raises(WebhookVerificationError):
        Webhook(secret).verify(BODY + b" ", headers_signed_with(secret))
