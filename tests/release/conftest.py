import os
from contextlib import closing

import pytest

from tests.release.copies import TODAY, Copy, install
from tests.release.releases import RELEASES

# Its checks are in modules that are no tests, where a failed `assert` would not show its values.
pytest.register_assert_rewrite("tests.release.database")


@pytest.fixture(scope="session")
def installs(tmp_path_factory):
    """A folder that all processes of one test run share."""
    own = tmp_path_factory.getbasetemp()
    return own.parent if "PYTEST_XDIST_WORKER" in os.environ else own


@pytest.fixture(scope="session", params=RELEASES, ids=lambda release: release.version)
def release(request):
    return request.param


@pytest.fixture
def released(release, installs, idle, tmp_path):
    """It asks for `idle` so that its processes end before their schema is dropped."""
    with closing(Copy(install(release, installs), tmp_path)) as copy:
        yield copy


@pytest.fixture
def today(idle, tmp_path):
    with closing(Copy(TODAY, tmp_path)) as copy:
        yield copy


@pytest.fixture
async def blank(idle):
    """An installation with an empty schema, for a release to fill."""
    await idle.sql(f'DROP SCHEMA "{idle.namespace}" CASCADE')
    await idle.sql(f'CREATE SCHEMA "{idle.namespace}"')
    return idle
