import nats
import pytest

from tests.release.surface.comparison import broken_promises, surface_of


async def test_all_that_the_release_offered_is_still_there(release, released, today, blank):
    then = await surface_of(released, blank)
    now = await surface_of(today, blank)
    if broken := broken_promises(then, now, strict_client=release.strict_client):
        pytest.fail("\n".join(broken), pytrace=False)

    # What a node lists, it must also serve. Asked without a key, it changes nothing.
    await blank.start_node(roles="gateway")
    blank.key = "wrong"
    for route in named(then, "the route "):
        method, path = route.replace("{}", "x").split()
        assert (await blank.request(method, path)).status in (200, 401), route
    async with await nats.connect(blank.nats_url) as client:
        for subject in named(then, "the subject "):
            reply = await client.request(blank.namespace + subject, b"{}", timeout=30)
            assert reply.headers["Nats-Service-Error-Code"] == "401", subject


def named(surface, start):
    names = [offer.removeprefix(start) for offer in surface["offers"] if offer.startswith(start)]
    assert names
    return names
