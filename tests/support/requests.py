"""What the tests of the API share."""

LATER = {"type": "mail", "schedule": {"runAt": "2099-01-01T00:00:00Z"}}


def problem(reply, status):
    """The body of a reply that must be a problem with this status."""
    assert reply.status == status, reply.body
    assert reply.headers["Content-Type"] == "application/problem+json"
    assert reply.json["status"] == status
    return reply.json
