import pytest

from tests.release.copies import address_of

pytestmark = pytest.mark.parametrize("client", ["Client", "AsyncClient"])


@pytest.fixture
def target(receiver):
    receiver.respond = lambda request: 410 if request.path == "/gone" else 200
    return receiver.url


async def test_every_method_of_the_released_client_works(released, tw, target, client):
    not_called = await released.run("client_tour", client, target, env=address_of(tw))
    assert not_called.split() == []


async def test_a_program_for_the_released_client_works_with_todays(today, tw, target, client):
    await today.run("client_tour", client, target, env=address_of(tw))
